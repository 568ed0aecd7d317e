"""From polygons to triangles."""

import collections
from collections.abc import Iterable, Sequence

import mapbox_earcut
import numpy as np

from composite_jax.data.shape import check_indices
from composite_jax.errors import InputError


def counted_polygons(lines: Sequence[str]) -> Iterable[Sequence[int]] | np.ndarray:
    """Polygons from lines that hold a count, that many indices, and perhaps more."""
    if lines and all(line.startswith("3 ") for line in lines):
        return np.loadtxt(lines, np.int64, usecols=(1, 2, 3), ndmin=2)
    polygons = []
    for count, *rest in map(str.split, lines):
        if len(rest) < int(count):
            raise InputError(f"is cut short or damaged: a face has {len(rest)} of its {count} corners")
        polygons.append([int(index) for index in rest[: int(count)]])
    return polygons


def triangulate(points: np.ndarray, polygons: Iterable[Sequence[int]] | np.ndarray) -> np.ndarray:
    """`[F, 3]`. Convex polygons become fans; a fan would add area to a concave one, so its ears are clipped."""
    if isinstance(polygons, np.ndarray):
        groups = [polygons]
    else:
        by_size = collections.defaultdict(list)
        for polygon in polygons:
            by_size[len(polygon)].append(polygon)
        groups = [np.array(group, np.int64) for group in by_size.values()]
    triangles = [_of_one_size(points, group) for group in groups if group.shape[1] >= 3]
    return np.concatenate([np.zeros((0, 3), np.int64), *triangles])


def _of_one_size(points: np.ndarray, polygons: np.ndarray) -> np.ndarray:
    size = polygons.shape[1]
    if size == 3 or not len(polygons):
        return polygons.reshape(-1, 3)
    check_indices(polygons, len(points))
    spokes = points[polygons] - points[polygons[:, :1]]
    blades = np.cross(spokes[:, 1:-1], spokes[:, 2:])
    normals = blades.sum(1)
    folded = (np.einsum("pbx,px->pb", blades, normals) < 0).any(1)
    fan = [(0, corner, corner + 1) for corner in range(1, size - 1)]
    triangles = [polygons[~folded][:, fan].reshape(-1, 3)]
    for polygon, outline, normal in zip(polygons[folded], spokes[folded], normals[folded], strict=True):
        flat = np.ascontiguousarray(np.delete(outline, np.abs(normal).argmax(), 1), np.float64)
        triangles.append(polygon[mapbox_earcut.triangulate_float64(flat, np.array([size], np.uint32))].reshape(-1, 3))
    return np.concatenate(triangles)
