"""NumPy's NPY and NPZ."""

import zipfile
from pathlib import Path

import numpy as np

from composite_jax.data.files.columns import MOST_POINTS, name_columns, shape_from_columns
from composite_jax.data.files.polygons import triangulate
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError

_POINT_KEYS = ("points", "vertices", "verts", "xyz", "pos", "positions", "coords", "pc")
_MOST_COLUMNS = 16


def read_numpy(path: Path) -> Shape:
    if not zipfile.is_zipfile(path):
        return _from_table(_load_npy(path))
    with np.load(path) as stored:
        if sum(member.file_size for member in stored.zip.infolist()) > 24 * MOST_POINTS:
            raise InputError(f"unpacks to more than {MOST_POINTS:,} points would take; thin it out first")
        names = {name.lower(): name for name in stored}
        if {"x", "y", "z"} <= set(names):
            return shape_from_columns(dict(stored))
        key = next((names[name] for name in _POINT_KEYS if name in names), stored.files[0] if len(names) == 1 else None)
        if key is None:
            raise InputError(f"has the arrays {', '.join(stored)}; name the coordinates 'points'")
        cloud = _from_table(stored[key])
        arrays = {name: stored[name] for name in stored if name != key}
    faces, normals = (
        next((arrays[names[n]] for n in keys if n in names), None) for keys in (("faces", "triangles"), ("normals",))
    )
    scalars = {
        n: v.ravel() for n, v in arrays.items() if v.squeeze().shape == (len(cloud.points),) and v.dtype.kind in "biuf"
    }
    if faces is not None and (faces.ndim != 2 or (faces % 1).any()):
        raise InputError(f"its faces must be whole numbers of shape [F, 3], not {list(faces.shape)}")
    return Shape(
        cloud.points,
        None if faces is None else triangulate(cloud.points, faces.astype(np.int64)),
        cloud.normals if normals is None else _from_table(normals).points,
        cloud.scalars | scalars,
    )


def _load_npy(path: Path) -> np.ndarray:
    try:
        return np.array(np.load(path, mmap_mode="r"))
    except ValueError as error:
        if "mmap length" in str(error):
            raise InputError("is cut short: it is shorter than its header says") from error
        raise InputError("is no plain array; object arrays and pickles are not loaded") from error


def _from_table(array: np.ndarray) -> Shape:
    if array.dtype.names:
        return shape_from_columns({name: array[name].ravel() for name in array.dtype.names})
    table = array[0] if array.ndim == 3 and len(array) == 1 else array
    if table.ndim != 2 or min(table.shape) > _MOST_COLUMNS or table.dtype.kind not in "iuf":
        raise InputError(
            f"must hold one cloud, as numbers of shape [N, 3] or with a few more columns, not {list(array.shape)}"
        )
    return shape_from_columns(name_columns((table.T if table.shape[1] > _MOST_COLUMNS else table).astype(np.float64)))
