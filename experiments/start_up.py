"""Seconds and peak memory from the train command's start to the end of its first step, on random clouds.

    python -m experiments.start_up modelnet40 --shapes 9843

It starts three times: with empty caches, with the data prepared, and with the compiled programs as well.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from experiments import measuring

_SHAPES_PER_FILE = 2500


def write_pack(folder: Path, shapes: int) -> None:
    folder.mkdir()
    for index, rows in enumerate(np.array_split(np.arange(shapes), -(-shapes // _SHAPES_PER_FILE))):
        points = np.random.default_rng(index).standard_normal((len(rows), 1024, 3), np.float32)
        np.savez(folder / f"train{index}.npz", points=points, labels=rows % 40, class_names=np.arange(40).astype(str))


def first_step(config: str, scratch: Path) -> dict[str, float]:
    flags = [f"--config={config}", f"--config.data.path={scratch / 'pack'}", f"--workdir={scratch / 'run'}"]
    flags.append("--config.data.test_fraction=0")
    started, environment = time.perf_counter(), os.environ | {"COMPOSITE_JAX_CACHE": str(scratch / "cache")}
    command = [sys.executable, "-m", "composite_jax.main", *flags]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, bufsize=0) as process:
        assert process.stderr is not None
        messages = b""
        while not re.search(rb"Training:.*\| 1/", messages):
            messages += (new := process.stderr.read(4096))
            if not new:
                raise SystemExit(messages.decode())
        seconds = time.perf_counter() - started
        process.kill()
        usage = os.wait4(process.pid, 0)[2]
    shutil.rmtree(scratch / "run")
    return {"seconds": seconds, "peak_gb": measuring.gigabytes(usage.ru_maxrss)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config")
    parser.add_argument("--shapes", type=int, default=9843)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_pack(scratch / "pack", args.shapes)
        starts = {"unprepared": first_step(args.config, scratch)}
        shutil.rmtree(scratch / "cache" / "compiled")
        starts |= {start: first_step(args.config, scratch) for start in ("prepared", "compiled")}
    measuring.show(vars(args) | starts)


if __name__ == "__main__":
    main()
