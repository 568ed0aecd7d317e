"""Scores how `search` ranks shapes of a query's own class, as mean average precision (mAP).

    python -m experiments.similar_shapes test.npz [--workdir RUN]

The library is a pack's shapes, each turned at random. Each is a query once, and does not count as its own hit.
The verification is left out, since it only moves copies to the front.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import composite_jax as cj
from composite_jax.matching.surfaces import surface
from experiments import measuring


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pack")
    parser.add_argument("--workdir")
    args = parser.parse_args()

    pack, rng, precisions = dict(np.load(args.pack)), np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        for row, points in enumerate(pack["points"]):
            np.save(Path(folder, str(row)), Rotation.random(rng=rng).apply(points.astype(float)))
        library, labels = cj.Library(folder, args.workdir), pack["labels"]
        rows = np.array([int(file.stem) for file in library.files])
        for row, file in zip(rows, library.files, strict=True):
            shape = cj.read_shape(file)
            ranked = rows[np.argsort(library.unlikeness(shape, surface(shape), any_size=True))]
            right = labels[ranked[ranked != row]] == labels[row]
            precisions.append((right.cumsum() / np.arange(1, len(right) + 1))[right].mean())
    measuring.show({"map": np.mean(precisions), "standard_error": np.std(precisions) / np.sqrt(len(precisions))})


if __name__ == "__main__":
    main()
