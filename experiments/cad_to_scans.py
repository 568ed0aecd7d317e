"""Trains `custom` on CAD meshes, and asks it about scans of other parts from the same folders.

    python -m experiments.cad_to_scans PARTS SCANS.npz WORKDIR [--per-class 12]

PARTS has a folder of meshes for each class. SCANS.npz has `scans` `[S, N, 3]`, and in `files` the path in PARTS of each
one's mesh. Those meshes are not trained on.
"""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np

import composite_jax as cj
from experiments import measuring


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", type=Path)
    parser.add_argument("scans")
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--per-class", type=int)
    args = parser.parse_args()

    scans, data, rng = dict(np.load(args.scans)), args.workdir / "meshes", np.random.default_rng(0)
    scanned = [args.parts / name for name in scans["files"]]
    for folder in sorted(path for path in args.parts.iterdir() if path.is_dir()):
        (data / folder.name).mkdir(parents=True, exist_ok=True)
        files = sorted(set(folder.iterdir()) - set(scanned))
        for row in rng.permutation(len(files))[: args.per_class]:
            shutil.copy2(files[row], data / folder.name)
    config, started = cj.load_config("custom"), time.monotonic()
    config.data.path = str(data)
    model = cj.load(cj.train(config, args.workdir / "run").workdir)
    record = {"meshes": len(list(data.glob("*/*"))), "seconds": time.monotonic() - started}
    for name, shapes in {"on_meshes": scanned, "on_scans": scans["scans"]}.items():
        answers = np.array(model.class_names)[model.predict(shapes).argmax(1)]
        record[name] = float(np.mean(answers == [file.parent.name for file in scanned]))
    measuring.show(record)


if __name__ == "__main__":
    main()
