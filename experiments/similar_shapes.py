"""Scores how `search` ranks shapes of a query's own class, as mean average precision (mAP).

    python -m experiments.similar_shapes test.npz [--workdir RUN] [--queries 200]

The library is a pack's shapes, each turned at random. A query is one of them, and does not count as its own hit.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import composite_jax as cj
from experiments import measuring


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pack")
    parser.add_argument("--workdir")
    parser.add_argument("--queries", type=int, default=200)
    args = parser.parse_args()

    pack, rng, precisions = dict(np.load(args.pack)), np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        for row, points in enumerate(pack["points"]):
            np.save(Path(folder, str(row)), Rotation.random(rng=rng).apply(points.astype(float)))
        library, labels = cj.Library(folder, args.workdir), pack["labels"]
        for row in rng.permutation(len(labels))[: args.queries]:
            (hits,) = library.search(Path(folder, f"{row}.npy"), len(labels), any_size=True)
            right = np.array([labels[int(hit.file.stem)] == labels[row] for hit in hits if int(hit.file.stem) != row])
            precisions.append((right.cumsum() / np.arange(1, len(right) + 1))[right].mean())
    measuring.show({"map": np.mean(precisions), "standard_error": np.std(precisions) / np.sqrt(len(precisions))})


if __name__ == "__main__":
    main()
