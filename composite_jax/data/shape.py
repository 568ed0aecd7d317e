"""A mesh or a point cloud, and the one check that every source of shapes passes."""

import dataclasses
from collections.abc import Mapping
from typing import Any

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

    def take(self, rows: np.ndarray | slice) -> Shape:
        """Returns the cloud of the given rows."""
        normals, parts = (None if values is None else values[rows] for values in (self.normals, self.parts))
        return Shape(self.points[rows], None, normals, {name: v[rows] for name, v in self.scalars.items()}, parts)


def shape_from_array(array: ArrayLike) -> Shape:
    """Returns the cloud of an array `[N, 3]`, or `[N, 6]` with normals."""
    table = _numbers(array, "a cloud").astype(np.float64, copy=False)
    if table.ndim != 2 or table.shape[1] not in (3, 6):
        raise InputError(f"a cloud must have shape [N, 3] or [N, 6], not {list(table.shape)}")
    return Shape(table[:, :3], normals=table[:, 3:] if table.shape[1] == 6 else None)


def with_arrays(shape: Shape) -> Shape:
    """Returns the shape with each field as an array of numbers: float64 points, and int64 faces `[F, 3]` or None."""
    points = _numbers(shape.points, "its points").astype(np.float64, copy=False)
    if points.size == 0:
        raise InputError("holds no points")
    if points.ndim != 2 or points.shape[1] != 3:
        raise InputError(f"needs three coordinates per point, but has shape {list(points.shape)}")
    fields: dict[str, Any] = {"points": points, "faces": _triangles(shape.faces)}
    for field in ("normals", "parts", "face_parts", "face_origins"):
        values = getattr(shape, field)
        fields[field] = None if values is None else _numbers(values, f"its {field}")
    for field in ("scalars", "face_scalars"):
        named = getattr(shape, field)
        if not isinstance(named, Mapping | None):
            raise InputError(f"its {field} must be a dict of arrays by name")
        fields[field] = {name: _numbers(values, f"its {name}") for name, values in (named or {}).items()}
    return Shape(**fields)


def checked(shape: Shape, name: str) -> Shape:
    """Refuses what is no shape, and gives normals unit length.

    A cloud's points that are not finite, and a mesh's triangles that use such points, are dropped with a warning
    that begins with `name`.
    """
    shape = with_arrays(shape)
    _check_lengths(shape)
    shape = dataclasses.replace(shape, normals=_unit_normals(shape.normals))
    if shape.faces is not None:
        check_indices(shape.faces, len(shape.points))
        # Some writers of clouds give each point a face of its own.
        if not all((faces == faces[:, :1]).all() for faces in (shape.faces[:1], shape.faces)):
            return _checked_mesh(shape, shape.faces, name)
    return _checked_cloud(shape.take(slice(None)), name)


def _numbers(values: Any, what: str) -> np.ndarray:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "USc":
            raise TypeError(array.dtype)
        return array if array.dtype.kind in "biuf" else array.astype(np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{what} must be an array of numbers, with rows of one length") from error


def _triangles(faces: Any) -> np.ndarray | None:
    if faces is None or not (array := _numbers(faces, "its faces")).size:
        return None
    if array.ndim != 2 or array.shape[1] != 3:
        raise InputError(f"its faces must be triangles, of shape [F, 3], not {list(array.shape)}; triangulate them")
    if array.dtype.kind == "f" and not ((np.abs(array) < 2**53) & (array == np.round(array))).all():
        raise InputError("its faces must be whole numbers, the rows of their corners")
    return array.astype(np.int64, copy=False)


def _check_lengths(shape: Shape) -> None:
    points, faces = len(shape.points), 0 if shape.faces is None else len(shape.faces)
    per_face = [("face labels", shape.face_parts), ("face_origins", shape.face_origins), *shape.face_scalars.items()]
    fields = [
        ("normals", shape.normals, (points, 3), "points"),
        *((label, v, (points,), "points") for label, v in [("labels", shape.parts), *shape.scalars.items()]),
        *((label, v, (faces,), "triangles") for label, v in per_face),
    ]
    for label, values, wanted, owners in fields:
        if values is None or values.shape == wanted:
            continue
        if values.ndim and len(values) != wanted[0]:
            raise InputError(f"has {len(values)} values of {label} for {wanted[0]} {owners}")
        raise InputError(f"its {label} must have shape {list(wanted)}, not {list(values.shape)}")


def _checked_cloud(cloud: Shape, name: str) -> Shape:
    if not np.isfinite(cloud.points).all():
        finite = np.isfinite(cloud.points).all(1)
        if not finite.any():
            raise InputError("has no finite points")
        logger.warning("%s: dropped %d of %d points that are not finite.", name, (~finite).sum(), len(finite))
        cloud = cloud.take(finite)
    if (cloud.points[-1] == cloud.points[0]).all() and (cloud.points == cloud.points[0]).all():
        raise InputError("has no extent: all its points are equal")
    return cloud


def _checked_mesh(mesh: Shape, faces: np.ndarray, name: str) -> Shape:
    if not np.isfinite(mesh.points).all() and not (finite := np.isfinite(mesh.points[faces]).all((1, 2))).all():
        if not finite.any():
            raise InputError("has no surface: every face has a vertex that is not finite")
        logger.warning("%s: dropped %d of %d triangles that are not finite.", name, (~finite).sum(), len(finite))
        used, corners = np.unique(faces[finite], return_inverse=True)
        faces = corners.reshape(-1, 3)
        mesh = dataclasses.replace(
            mesh.take(used),
            faces=faces,
            face_scalars={label: values[finite] for label, values in mesh.face_scalars.items()},
            face_parts=None if mesh.face_parts is None else mesh.face_parts[finite],
            face_origins=np.flatnonzero(finite) if mesh.face_origins is None else mesh.face_origins[finite],
        )
    # In blocks, because the first nearly always settles it.
    if not any(_has_area(mesh.points[faces[start : start + 512]]) for start in range(0, len(faces), 512)):
        raise InputError("has no surface: its faces have no area")
    return mesh


def _unit_normals(normals: np.ndarray | None) -> np.ndarray | None:
    if normals is None:
        return None
    normals = np.asarray(normals, np.float64)
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    known = np.isfinite(lengths) & (lengths > 0)
    return np.divide(normals, lengths, out=np.zeros_like(normals), where=known) if known.any() else None


def check_indices(faces: np.ndarray, vertices: int) -> None:
    """Refuses faces that name a vertex which is not there."""
    if faces.min() < 0:
        raise InputError(f"a face has the negative index {faces.min()}")
    if faces.max() >= vertices:
        raise InputError(f"a face has index {faces.max()}, but there are only {vertices} vertices")


def _has_area(corners: np.ndarray) -> bool:
    sides = corners[:, 1:] - corners[:, :1]
    return np.abs(np.cross(sides[:, 0], sides[:, 1])).max() > 1e-12 * np.abs(sides).max() ** 2
