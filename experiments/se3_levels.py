"""Point counts and neighbour caps for the SE(3) networks, from the reference's grids on real shapes.

    python -m experiments.se3_levels classifier FOLDER_OF_MESHES
    python -m experiments.se3_levels segmenter PACK/train.npz

For each level it prints the median number of occupied cells, and how many neighbours lie within twice the cell size:
on the grid's centroids, and on that many farthest-point samples.
"""

import argparse
from pathlib import Path

import numpy as np

import composite_jax as cj
from composite_jax.data.preprocess import Preprocessor
from experiments import measuring

CELLS = {"classifier": (0.05, 0.05, 0.1, 0.2, 0.3, 0.4), "segmenter": (0.04, 0.05, 0.1, 0.2, 0.4)}


def cell_centroids(points: np.ndarray, size: float) -> np.ndarray:
    cells = np.unique((points - points.min(0)) // size, axis=0, return_inverse=True)[1].ravel()
    return np.stack([np.bincount(cells, axis) for axis in points.T], 1) / np.bincount(cells)[:, None]


def ball_sizes(points: np.ndarray, radius: float) -> np.ndarray:
    return (np.linalg.norm(points[:256, None] - points, axis=2) < radius).sum(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("network", choices=CELLS)
    parser.add_argument("path", type=Path)
    args = parser.parse_args()
    if args.path.is_dir():
        shapes, count = [cj.read_shape(file) for file in sorted(args.path.rglob("*.off"))], 4096
    else:
        shapes = [cj.Shape(points.astype(float)) for points in np.load(args.path)["points"][::8]]
        count = len(shapes[0].points)
    grids = clouds = [Preprocessor(count)(shape).values.points for shape in shapes]
    for size in CELLS[args.network]:
        grids = [cell_centroids(points, size) for points in grids]
        median = int(np.median([len(points) for points in grids]))
        record = {"cell": size, "shapes": len(shapes), "points": median}
        for name, levels in {"grid": grids, "sampled": [points[:median] for points in clouds]}.items():
            sizes = np.concatenate([ball_sizes(points, 2 * size) for points in levels])
            record[f"{name}_neighbours_50_95_99"] = np.percentile(sizes, [50, 95, 99]).tolist()
        measuring.show(record)


if __name__ == "__main__":
    main()
