"""A mesh or a point cloud, and the one check that every source of shapes passes."""

import dataclasses

import numpy as np
from numpy.typing import ArrayLike

from composite_jax.errors import InputError
from composite_jax.log import logger


@dataclasses.dataclass(frozen=True, eq=False)
class Shape:
    """A shape in its own units.

    Attributes:
        points: `[N, 3]` float64; a mesh's vertices.
        faces: `[F, 3]` rows of `points`, or None for a cloud.
        normals: `[N, 3]` of length 1, or 0 where unknown; or None.
        scalars: further values `[N]`, by name.
        parts: `[N]` segment labels, or None. A negative or NaN label means that the point is unlabelled.
        face_scalars: further values `[F]`, one for each triangle, by name.
        face_parts: `[F]` segment labels for a mesh that is labelled face by face, or None.
        face_origins: `[F]`, the number in the file of the polygon that each triangle came from, or None if they are
            the same.
    """

    points: np.ndarray
    faces: np.ndarray | None = None
    normals: np.ndarray | None = None
    scalars: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    parts: np.ndarray | None = None
    face_scalars: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    face_parts: np.ndarray | None = None
    face_origins: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Shape":
        """The cloud of the given rows."""
        normals, parts = (None if values is None else values[rows] for values in (self.normals, self.parts))
        return Shape(self.points[rows], None, normals, {name: v[rows] for name, v in self.scalars.items()}, parts)


def shape_from_array(array: ArrayLike) -> Shape:
    """From `[N, 3]`, or `[N, 6]` with normals."""
    try:
        table = np.asarray(array, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"a cloud must be an array of numbers ({error})") from error
    if table.ndim != 2 or table.shape[1] not in (3, 6):
        raise InputError(f"a cloud must have shape [N, 3] or [N, 6], not {list(table.shape)}")
    return Shape(table[:, :3], normals=table[:, 3:] if table.shape[1] == 6 else None)


def checked(shape: Shape, name: str) -> Shape:
    """Refuses what is no shape, drops a cloud's non-finite rows with a warning, and gives normals unit length."""
    points = np.asarray(shape.points, np.float64)
    if points.size == 0:
        raise InputError("holds no points")
    if points.ndim != 2 or points.shape[1] != 3:
        raise InputError(f"needs three coordinates per point, but has shape {list(points.shape)}")
    for label, values in {"normals": shape.normals, "labels": shape.parts, **shape.scalars}.items():
        if values is not None and len(values) != len(points):
            raise InputError(f"has {len(values)} values of {label} for {len(points)} points")
    faces = None if shape.faces is None or not len(shape.faces) else np.asarray(shape.faces, np.int64)
    shape = dataclasses.replace(shape, points=points, faces=faces, normals=_unit_normals(shape.normals))
    if faces is not None:
        _check_faces(points, faces)
        return shape
    if not np.isfinite(points).all():
        finite = np.isfinite(points).all(1)
        if not finite.any():
            raise InputError("has no finite points")
        logger.warning("%s: dropped %d of %d points that are not finite.", name, (~finite).sum(), len(finite))
        shape = shape.take(finite)
    if (shape.points[-1] == shape.points[0]).all() and (shape.points == shape.points[0]).all():
        raise InputError("has no extent: all its points are equal")
    return shape


def _unit_normals(normals: np.ndarray | None) -> np.ndarray | None:
    if normals is None:
        return None
    normals = np.asarray(normals, np.float64)
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    known = np.isfinite(lengths) & (lengths > 0)
    return np.divide(normals, lengths, out=np.zeros_like(normals), where=known) if known.any() else None


def check_indices(faces: np.ndarray, vertices: int) -> None:
    if faces.min() < 0:
        raise InputError(f"a face has the negative index {faces.min()}")
    if faces.max() >= vertices:
        raise InputError(f"a face has index {faces.max()}, but there are only {vertices} vertices")


def _check_faces(points: np.ndarray, faces: np.ndarray) -> None:
    check_indices(faces, len(points))
    if not (np.isfinite(points).all() or np.isfinite(points[faces]).all()):
        raise InputError("a face has a vertex that is not finite")
    # In blocks, because the first nearly always settles it.
    if not any(_has_area(points[faces[start : start + 512]]) for start in range(0, len(faces), 512)):
        raise InputError("has no surface: its faces have no area")


def _has_area(corners: np.ndarray) -> bool:
    sides = corners[:, 1:] - corners[:, :1]
    return np.abs(np.cross(sides[:, 0], sides[:, 1])).max() > 1e-12 * np.abs(sides).max() ** 2
