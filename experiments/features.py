"""Times sampling, neighbours, preprocessing and reading beside their usual libraries. One JSON line for each case.

    python -m experiments.features [PATTERN]

Each side of each case runs in a process of its own, so that its first call and its peak memory are its own. The
peers need `pip install fpsample scipy`. Where a peer has several algorithms, the fastest counts.
"""

import argparse
import functools
import json
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import composite_jax as cj
from composite_jax import geometry
from composite_jax.data.preprocess import Preprocessor
from composite_jax.data.shape import checked
from composite_jax.inference.transfer import likeliest_segments
from composite_jax.parallel.devices import map_clouds
from experiments import measuring

Task = Callable[[], Any]
Sides = tuple[Task, list[Task]]  # Ours, and the peer's ways.
KEPT = 1024


def surface_points(count: int, seed: int = 0) -> np.ndarray:
    """On a dented torus."""
    around, across = np.random.default_rng(seed).uniform(0, 2 * np.pi, (2, count))
    ring = 1 + (0.3 + 0.1 * np.sin(3 * around)) * np.cos(across)
    return np.stack([ring * np.cos(around), 0.7 * ring * np.sin(around), 0.3 * np.sin(across)], 1)


def _samplers(count: int, total: int) -> list[Callable[[np.ndarray], np.ndarray]]:
    import fpsample

    trees = [
        functools.partial(fpsample.bucket_fps_kdline_sampling, n_samples=count, h=h)
        for h in (3, 5, 7, 9)
        if 2**h < total / 4
    ]
    return trees + [functools.partial(fpsample.fps_sampling, n_samples=count)] * (total < 10_000)


def _tree(points: np.ndarray) -> Any:
    from scipy.spatial import KDTree

    return KDTree(points, balanced_tree=False)


def sampling(clouds: int, total: int, count: int) -> Sides:
    points = np.float32([surface_points(total, seed) for seed in range(clouds)])
    ours = jax.jit(functools.partial(map_clouds, lambda cloud: geometry.farthest_point_sample(cloud, count)))
    return lambda: ours(points), [lambda fn=fn: list(map(fn, points)) for fn in _samplers(count, total)]


def neighbours(clouds: int, total: int, k: int) -> Sides:
    points = np.float32([surface_points(total, seed) for seed in range(clouds)])
    ours = jax.jit(functools.partial(map_clouds, lambda cloud: geometry.knn(cloud[:KEPT], cloud, k)))
    return lambda: ours(points), [lambda w=w: [_tree(p).query(p[:KEPT], k, workers=w) for p in points] for w in (1, -1)]


def _peer_preprocessing(points: np.ndarray, sample: Callable[[np.ndarray], np.ndarray]) -> tuple:
    points = points - points.mean(0)
    kept = points[sample(points.astype(np.float32))] / np.sqrt(np.einsum("nx,nx->n", points, points).max())
    patches = kept[_tree(kept).query(kept, 16)[1]]
    patches -= patches.mean(1, keepdims=True)
    return kept, np.linalg.eigh(patches.mT @ patches)[1][..., 0]


def preprocessing(total: int) -> Sides:
    points, ours = surface_points(total), Preprocessor(KEPT, "estimated")
    peers = [functools.partial(_peer_preprocessing, points, fn) for fn in _samplers(min(KEPT, total), total)]
    return lambda: ours(checked(cj.Shape(points), "")), peers


def labelling(total: int) -> Sides:
    """From the points that a segmenter saw to every point of a scan."""
    points, chances = np.float32(surface_points(total)), np.random.default_rng(0).random((2 * KEPT, 8), np.float32)

    def peer() -> np.ndarray:
        distances, rows = _tree(points[: 2 * KEPT]).query(points, 3, workers=-1)
        return np.einsum("nk,nkc->nc", 1 / (distances**2 + 1e-8), chances[rows]).argmax(1)

    return lambda: likeliest_segments(points, points[: 2 * KEPT], chances), [peer]


def reading(file: Path) -> Sides:
    import trimesh

    return lambda: cj.read_shape(file), [lambda: trimesh.load(file, process=False)]


def mesh_to_input(file: Path) -> Sides:
    import trimesh

    def peer(sample: Callable[[np.ndarray], np.ndarray]) -> tuple:
        mesh = trimesh.load(file, process=False)
        points, faces = trimesh.sample.sample_surface(mesh, 4 * KEPT)
        rows = sample(np.float32(points))
        return points[rows], mesh.face_normals[faces[rows]]

    return lambda: Preprocessor(KEPT)(cj.read_shape(file)), [
        functools.partial(peer, fn) for fn in _samplers(KEPT, 4 * KEPT)
    ]


MESHES = {"5k": 4, "330k": 7}  # Faces, by an icosphere's subdivisions.
FORMATS = ("stl", "ply", "off", "obj", "xyz")


def write_meshes(folder: Path) -> None:
    import trimesh

    for size, subdivisions in MESHES.items():
        mesh = trimesh.creation.icosphere(subdivisions).apply_scale([1, 0.7, 0.4])
        for suffix in FORMATS:
            (trimesh.PointCloud(mesh.vertices) if suffix == "xyz" else mesh).export(folder / f"{size}.{suffix}")


def cases(folder: Path) -> dict[str, Callable[[], Sides]]:
    case = functools.partial
    return {
        **{
            f"sampling {b}x{n} to {m}": case(sampling, b, n, m)
            for b, n, m in [(37, 500, 250), (32, 1024, 512), (1, 100_000, KEPT)]
        },
        **{
            f"neighbours {b}x{n} k={k}": case(neighbours, b, n, k)
            for b, n, k in [(37, 500, 16), (32, 1024, 24), (1, 100_000, 16)]
        },
        **{f"preprocessing {n}": case(preprocessing, n) for n in (500, 5000, 100_000, 1_000_000)},
        **{f"labelling {n}": case(labelling, n) for n in (100_000, 1_000_000)},
        **{
            f"reading {size}.{suffix}": case(reading, folder / f"{size}.{suffix}")
            for suffix in FORMATS
            for size in MESHES
        },
        **{f"mesh to input {size}.off": case(mesh_to_input, folder / f"{size}.off") for size in MESHES},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the cases' names")
    parser.add_argument("--side", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        ours, peers = cases(Path(args.side[1]))[args.pattern]()
        times = [measuring.first_and_median_seconds(task, 7) for task in ([ours] if args.side[0] == "ours" else peers)]
        first, seconds = min(times, key=lambda pair: pair[1])
        measuring.show({"seconds": seconds, "first_seconds": first})
        return
    with tempfile.TemporaryDirectory() as folder:
        write_meshes(Path(folder))
        for name in filter(re.compile(args.pattern).search, cases(Path(folder))):
            sides = {}
            for side in ("ours", "peer"):
                output, peak = measuring.run(
                    [sys.executable, "-m", "experiments.features", name, "--side", side, folder]
                )
                sides[side] = json.loads(output) | {"peak_gb": peak}
            measuring.show({"case": name, "ratio": sides["peer"]["seconds"] / sides["ours"]["seconds"]} | sides)


if __name__ == "__main__":
    main()
