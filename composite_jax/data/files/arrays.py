"""NumPy's NPY and NPZ."""

import dataclasses
import zipfile
from pathlib import Path

import numpy as np

from composite_jax.data.files.angles import check_not_angle_names
from composite_jax.data.files.array_headers import ArrayHeader, npy_header, npz_headers
from composite_jax.data.files.columns import coordinate_names, shape_from_columns
from composite_jax.data.files.counts import surplus_error
from composite_jax.data.files.limits import check_points, check_unpacked
from composite_jax.data.files.opening import ShapeFile
from composite_jax.data.files.polygons import with_polygons
from composite_jax.data.files.unnamed import MOST_COLUMNS, name_columns
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError

_POINT_KEYS = ("points", "vertices", "verts", "xyz", "pos", "positions", "coords", "pc")
_NO_PLAIN_ARRAY = "is no plain array; object arrays and pickles are not loaded"


def read_numpy(file: ShapeFile) -> Shape:
    """Reads a cloud from one array, or a cloud or mesh from named arrays."""
    with file.path.open("rb") as stream:
        is_archive = stream.read(2) == b"PK"
    if not is_archive:
        return _from_table(_load_npy(file.path))
    if not zipfile.is_zipfile(file.path):
        raise InputError("is cut short or damaged: its list of arrays is missing")
    return _read_npz(file)


def _load_npy(path: Path) -> np.ndarray:
    with path.open("rb") as stream:
        try:
            header = npy_header(stream)
        except ValueError as error:
            raise InputError(_NO_PLAIN_ARRAY) from error
        surplus = path.stat().st_size - stream.tell() - header.stored_bytes
    if header.dtype.hasobject:
        raise InputError(_NO_PLAIN_ARRAY)
    if surplus < 0:
        raise InputError("is cut short: it is shorter than its header says")
    if surplus > 0:
        raise surplus_error(surplus, "bytes")
    check_points(max(header.shape, default=0))
    return np.load(path)


def _read_npz(file: ShapeFile) -> Shape:
    headers = npz_headers(file.path)
    by_lower_case = {name.lower(): name for name in headers}

    def named(*keys: str) -> str | None:
        return next((by_lower_case[key] for key in keys if key in by_lower_case), None)

    points = named(*_POINT_KEYS) or (next(iter(headers)) if len(headers) == 1 else None)
    faces, normals = named("faces", "triangles"), named("normals")
    in_columns = {"x", "y", "z"} <= set(by_lower_case) or (points is None and coordinate_names(list(headers)))
    if points is None and not in_columns:
        check_not_angle_names(headers)
        raise InputError(f"has the arrays {', '.join(headers)}; name the coordinates 'points'")
    tables = [name for name in (points, faces, normals) if name]
    if any(headers[name].dtype.hasobject for name in tables):
        raise InputError(_NO_PLAIN_ARRAY)
    lists = [name for name, header in headers.items() if _is_list_of_numbers(header) and name not in tables]
    check_points(max((size for name in tables + lists for size in headers[name].shape), default=0))
    check_unpacked(sum(headers[name].widened_bytes for name in tables + lists), file.disk_bytes)
    with np.load(file.path) as stored:
        arrays = {name: stored[name] for name in tables}
        values = {name: stored[name].ravel() for name in lists}

    if in_columns:
        axes = coordinate_names(lists)
        if axes is None or len({len(values[axis]) for axis in axes}) > 1:
            raise InputError("its arrays x, y and z must be lists of numbers of one length")
        cloud = shape_from_columns(_of_length(values, len(values[axes[0]])))
    else:
        cloud = _from_table(arrays[points or ""])
        cloud = dataclasses.replace(cloud, scalars=cloud.scalars | _of_length(values, len(cloud.points)))
    if normals:
        cloud = dataclasses.replace(cloud, normals=_from_table(arrays[normals]).points)
    return _with_faces(cloud, arrays[faces], values) if faces else cloud


def _is_list_of_numbers(header: ArrayHeader) -> bool:
    return header.dtype.kind in "biuf" and sum(size != 1 for size in header.shape) == 1


def _of_length(values: dict[str, np.ndarray], length: int) -> dict[str, np.ndarray]:
    return {name: column for name, column in values.items() if len(column) == length}


def _with_faces(cloud: Shape, faces: np.ndarray, values: dict[str, np.ndarray]) -> Shape:
    if faces.ndim != 2 or faces.dtype.kind not in "iuf" or (faces % 1).any() or len(faces) == 3 < faces.shape[1] - 1:
        raise InputError(f"its faces must be whole numbers of shape [F, 3], not {list(faces.shape)}")
    if faces.shape[1] > 3 and len(faces) > 3 and (faces[:, 0] == faces.shape[1] - 1).all():
        raise InputError("its faces begin with their number of corners; save only the indices, as [F, 3]")
    face_values = _of_length(values, len(faces))
    if len(faces) == len(cloud.points):
        # Only its name can tell that an array belongs to the faces.
        face_values = {name: column for name, column in face_values.items() if "face" in name.lower()}
    scalars = {name: column for name, column in cloud.scalars.items() if name not in face_values}
    return with_polygons(dataclasses.replace(cloud, scalars=scalars), faces, face_values)


def _from_table(array: np.ndarray) -> Shape:
    if array.dtype.names:
        return shape_from_columns(
            {name: array[name].ravel() for name in array.dtype.names if not array.dtype[name].ndim}
        )
    table = array[0] if array.ndim == 3 and len(array) == 1 else array
    if table.ndim != 2 or min(table.shape) > MOST_COLUMNS or table.dtype.kind not in "iuf":
        remedy = "; if it is one scan with a point for each pixel, reshape it" if table.ndim == 3 else ""
        raise InputError(
            "must hold one cloud, as numbers of shape [N, 3] or with a few more columns, "
            f"not {list(array.shape)}{remedy}"
        )
    return shape_from_columns(name_columns((table.T if table.shape[1] > MOST_COLUMNS else table).astype(np.float64)))
