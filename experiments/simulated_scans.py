"""Writes views of some meshes, as a scanner with parallel rays would see them.

    python -m experiments.simulated_scans PARTS SCANS.npz

Each has 1,500 points, noise of 0.2% of the radius and three strays, and lies in a pose of its own.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import composite_jax as cj
from composite_jax.matching.surfaces import Triangles


def simulated_scan(mesh: cj.Shape, rng: np.random.Generator, count: int = 1500, noise: float = 0.002) -> np.ndarray:
    """Returns `[count, 3]`, in the mesh's own pose."""
    turn, hits = Rotation.random(rng=rng).as_matrix(), np.zeros((0, 3))
    vertices = mesh.points @ turn
    low, high = vertices.min(0), vertices.max(0)
    radius, triangles = np.linalg.norm(vertices - (low + high) / 2, axis=1).max(), Triangles(vertices, mesh.faces)
    while len(hits) < count:
        starts = np.column_stack([rng.uniform(low[:2], high[:2], (4 * count, 2)), np.full(4 * count, low[2] - radius)])
        faces, met = triangles.cast(starts, np.array([0, 0, 1]))
        hits = np.concatenate([hits, met[faces >= 0]])
    points = rng.normal(hits[:count], noise * radius)
    points[:3] = rng.normal((low + high) / 2, 1.5 * radius, (3, 3))
    return points @ turn.T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", type=Path)
    parser.add_argument("output")
    parser.add_argument("--scans", type=int, default=150)
    args = parser.parse_args()

    rng, meshes = np.random.default_rng(1), sorted(args.parts.rglob("*.stl"))
    files = [meshes[row] for row in rng.permutation(len(meshes))[: args.scans]]
    turns = Rotation.random(len(files), rng=rng).as_matrix()
    scans = np.stack([simulated_scan(cj.read_shape(file), rng) for file in files]) @ turns
    poses = np.stack([np.block([[turn, np.zeros((3, 1))], [np.zeros((1, 3)), 1]]) for turn in turns])
    np.savez(args.output, scans=scans, poses=poses, files=[str(file.relative_to(args.parts)) for file in files])


if __name__ == "__main__":
    main()
