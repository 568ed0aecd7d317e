"""Time and peak memory of `predict`, process start included, on one file, many files and one large scan.

python -m experiments.predict_cost WORKDIR
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from experiments import measuring


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workdir")
    workdir, rng = parser.parse_args().workdir, np.random.default_rng(0)
    cache = tempfile.TemporaryDirectory()
    # The first case is repeated, since its first call fills the cache of compiled programs.
    for files, points in [(1, 2000), (1, 2000), (1000, 2000), (10_000, 2000), (1, 5_000_000), (1, 50_000_000)]:
        with tempfile.TemporaryDirectory() as folder:
            for index in range(files):
                np.save(Path(folder, str(index)), rng.standard_normal((points, 3), np.float32))
            started = time.perf_counter()
            command = [sys.executable, "-m", "composite_jax.main", "predict", f"--workdir={workdir}", folder]
            _, peak = measuring.run(command, COMPOSITE_JAX_CACHE=cache.name)
            measuring.show(
                {"files": files, "points": points, "seconds": time.perf_counter() - started, "peak_gb": peak}
            )


if __name__ == "__main__":
    main()
