"""From polygons and strips to triangles."""

import collections
import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import mapbox_earcut
import numpy as np

from composite_jax.data.shape import Shape, check_indices
from composite_jax.errors import InputError

Polygons = Sequence[Sequence[int]] | np.ndarray


class Triangles(NamedTuple):
    """`faces` `[F, 3]`, and `origins` `[F]`: the number of the polygon or strip that each came from."""

    faces: np.ndarray
    origins: np.ndarray


def counted_polygons(lines: Sequence[str]) -> Polygons:
    """Returns polygons from lines that hold a count, that many indices, and perhaps more."""
    with contextlib.suppress(ValueError):  # The line at fault is found below.
        if lines and all(line.startswith("3 ") for line in lines):
            return np.loadtxt(lines, np.int64, usecols=(1, 2, 3), ndmin=2)
    polygons = []
    for line in lines:
        count, *rest = line.split()
        try:
            corners, polygon = int(count), [int(index) for index in rest[: int(count)]]
        except ValueError:
            raise InputError(f"is cut short or damaged: {line[:60]!r} is no face") from None
        if len(polygon) != corners:
            raise InputError(f"is cut short or damaged: a face has {len(rest)} of its {count} corners")
        polygons.append(polygon)
    return polygons


def with_triangles(
    cloud: Shape, triangles: Triangles, count: int, values: Mapping[str, np.ndarray] | None = None
) -> Shape:
    """Returns the mesh of `cloud`'s points. The file has `count` faces, and `values` has arrays `[count]` by name."""
    faces, origins = triangles
    one_for_one = len(faces) == count and (origins == np.arange(count)).all()
    return dataclasses.replace(
        cloud,
        faces=faces,
        face_scalars={name: column[origins] for name, column in (values or {}).items() if len(faces)},
        face_origins=None if one_for_one or not len(faces) else origins,
    )


def with_polygons(cloud: Shape, polygons: Polygons, values: Mapping[str, np.ndarray] | None = None) -> Shape:
    """Returns the mesh of `cloud`'s points. `values` has arrays with one value for each polygon, by name."""
    if isinstance(polygons, np.ndarray) and len(polygons) and polygons.shape[1] == 3:  # The usual case, made quick.
        return dataclasses.replace(cloud, faces=polygons.astype(np.int64, copy=False), face_scalars=dict(values or {}))
    return with_triangles(cloud, triangulate(cloud.points, polygons), len(polygons), values)


def triangulate(points: np.ndarray, polygons: Polygons) -> Triangles:
    """Splits convex polygons into fans. A fan would add area to a concave one, so its ears are clipped."""
    if isinstance(polygons, np.ndarray):
        groups = [(polygons.astype(np.int64, copy=False), np.arange(len(polygons)))]
    else:
        by_size = collections.defaultdict(list)
        for number, polygon in enumerate(polygons):
            by_size[len(polygon)].append(number)
        groups = [(np.array([polygons[n] for n in group], np.int64), np.array(group)) for group in by_size.values()]
    return _joined([_of_one_size(points, group, numbers) for group, numbers in groups if group.shape[1] >= 3])


def unroll_strips(strips: Polygons) -> Triangles:
    """Returns the triangles of strips, in which each three successive indices are one, and -1 makes a new start."""
    pieces = []
    for number, indices in enumerate(strips):
        strip = np.asarray(indices, np.int64)
        faces = np.stack([strip[:-2], strip[1:-1], strip[2:]], 1)
        places = np.arange(len(faces))
        is_flipped = (places - np.maximum.accumulate(np.where(strip[:-2] == -1, places + 1, 0))) % 2 == 1
        faces[is_flipped] = faces[is_flipped][:, [1, 0, 2]]
        # Writers repeat an index to turn a corner.
        faces = faces[((faces != -1) & (faces != np.roll(faces, 1, 1))).all(1)]
        pieces.append(Triangles(faces, np.full(len(faces), number)))
    return _joined(pieces)


def _joined(pieces: list[Triangles]) -> Triangles:
    if not pieces:
        return Triangles(np.zeros((0, 3), np.int64), np.zeros(0, np.int64))
    if len(pieces) == 1:
        return pieces[0]
    return Triangles(*map(np.concatenate, zip(*pieces, strict=True)))


def _of_one_size(points: np.ndarray, polygons: np.ndarray, numbers: np.ndarray) -> Triangles:
    size = polygons.shape[1]
    if size == 3 or not len(polygons):
        return Triangles(polygons.reshape(-1, 3), numbers)
    check_indices(polygons, len(points))
    spokes = points[polygons] - points[polygons[:, :1]]
    blades = np.cross(spokes[:, 1:-1], spokes[:, 2:])
    normals = blades.sum(1)
    folded = (np.einsum("pbx,px->pb", blades, normals) < 0).any(1)
    fan = [(0, corner, corner + 1) for corner in range(1, size - 1)]
    pieces = [Triangles(polygons[~folded][:, fan].reshape(-1, 3), numbers[~folded].repeat(len(fan)))]
    for row in np.flatnonzero(folded):
        flat = np.ascontiguousarray(np.delete(spokes[row], np.abs(normals[row]).argmax(), 1), np.float64)
        ears = polygons[row][mapbox_earcut.triangulate_float64(flat, np.array([size], np.uint32))].reshape(-1, 3)
        pieces.append(Triangles(ears, np.full(len(ears), numbers[row])))
    return _joined(pieces)
