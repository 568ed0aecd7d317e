"""Reading one shape from a file."""

import dataclasses
import errno
import os
import stat
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from composite_jax.data.files import arrays, e57, gltf, las, obj, off, pcd, ply, step, stl, tables, threemf, vtk
from composite_jax.data.files.angles import check_not_degrees
from composite_jax.data.files.assemblies import shape_from_scene
from composite_jax.data.files.opening import ShapeFile, opened, without_gzip
from composite_jax.data.shape import Shape, checked, shape_from_array, with_arrays
from composite_jax.errors import InputError, UnavailableError, naming
from composite_jax.log import logger

READERS: dict[str, Callable[[ShapeFile], Shape]] = {
    ".off": off.read_off,
    ".stl": stl.read_stl,
    ".obj": obj.read_obj,
    ".ply": ply.read_ply,
    **dict.fromkeys((".xyz", ".xyzn", ".txt", ".csv", ".tsv", ".pts", ".asc"), tables.read_table),
    **dict.fromkeys((".npy", ".npz"), arrays.read_numpy),
    ".pcd": pcd.read_pcd,
    **dict.fromkeys((".las", ".laz"), las.read_las),
    ".e57": e57.read_e57,
    **dict.fromkeys((".vtk", ".vtp", ".vtu"), vtk.read_vtk),
    **dict.fromkeys((".step", ".stp"), step.read_step),
    ".3mf": threemf.read_3mf,
    **dict.fromkeys((".gltf", ".glb"), gltf.read_gltf),
}
_PLACEHOLDER = 1e30
_IGES_SUFFIXES = (".iges", ".igs")


def is_shape_name(path: Path) -> bool:
    """Returns whether the file's name is that of a readable format, gzipped or not."""
    return shape_suffix(path) in READERS


def shape_suffix(path: Path) -> str:
    """Returns the ending that gives the file's format, in lower case: `.obj` for `a.OBJ` and for `a.obj.gz`."""
    return without_gzip(path).suffix.lower()


def shape_stem(path: Path) -> str:
    """Returns the file's name without its ending, such as `.obj` or `.obj.gz`."""
    return without_gzip(path).stem


def read_shape(path: str | os.PathLike) -> Shape:
    """Reads a mesh or a cloud, or raises an `InputError` that names the file and the reason."""
    shape = read_rows(path)
    with naming(path):
        return checked(shape, str(path))


def read_rows(path: str | os.PathLike) -> Shape:
    """Reads every point of a file, in file order, without checking that they form a shape.

    Points that the file marks as invalid are NaN. An `UnavailableError` means that the file itself may be sound.
    """
    path = Path(path)
    with naming(path), np.errstate(all="ignore"):
        try:
            reader = _reader(path)
            with opened(path) as file:
                shape = _without_placeholders(reader(file))
            if shape.faces is None or not len(shape.faces):
                check_not_degrees(shape.points)
        except InputError:
            raise
        except Exception as error:  # Parsers meet a damaged file with whatever error comes first.
            logger.debug("Reading %s failed.", path, exc_info=True)
            raise _refusal(error, path) from error
    return shape


def each_shape(things: Any) -> Iterable[Any]:
    """Returns what `as_shape` takes, from one such thing, a list of them, or an array with a leading axis."""
    is_one = isinstance(things, str | bytes) or not isinstance(things, Iterable) or getattr(things, "ndim", 3) < 3
    return [things] if is_one else things


def as_shape(thing: object) -> Shape:
    """Returns every point of a path, a `Shape`, a trimesh object, or an array `[N, 3]` or `[N, 6]`, unchecked."""
    if isinstance(thing, str | os.PathLike):
        return read_rows(thing)
    if isinstance(thing, Shape):
        return with_arrays(thing)
    if any(kind.__module__.startswith("trimesh.") for kind in type(thing).__mro__) and not isinstance(
        thing, np.ndarray
    ):
        trimesh = sys.modules["trimesh"]
        if isinstance(thing, trimesh.Scene):
            return shape_from_scene(thing)
        if isinstance(thing, trimesh.Trimesh | trimesh.PointCloud):
            return with_arrays(Shape(thing.vertices, getattr(thing, "faces", None)))
    if isinstance(thing, list | tuple) or hasattr(thing, "__array__"):
        return shape_from_array(thing)  # type: ignore[arg-type]
    given = "None" if thing is None else f"a {type(thing).__name__}"
    raise InputError(f"a shape must be a path, a Shape, a trimesh object or an array [N, 3], not {given}")


def _without_placeholders(shape: Shape) -> Shape:
    """Some scanners write the largest float for a point that they did not measure."""
    points = shape.points
    if not points.size or -_PLACEHOLDER < points.min() <= points.max() < _PLACEHOLDER:
        return shape
    return dataclasses.replace(shape, points=np.where(np.abs(points) < _PLACEHOLDER, points, np.nan))


def _reader(path: Path) -> Callable[[ShapeFile], Shape]:
    suffix, is_file = shape_suffix(path), stat.S_ISREG(path.stat().st_mode)
    if suffix in _IGES_SUFFIXES:
        raise InputError("is IGES, which is not read; export it as STEP or STL")
    if suffix not in READERS or not is_file:
        raise InputError(f"is not a file of a known kind; readable are {', '.join(READERS)}, gzipped or not")
    return READERS[suffix]


def _refusal(error: Exception, path: Path) -> InputError:
    """Blames the file only for errors that its contents can cause, and never quotes a library."""
    # Libraries raise OSError without a number for bad contents, and seek to wherever a damaged header points.
    if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
        return UnavailableError(os.strerror(error.errno))
    if isinstance(error, MemoryError):
        return UnavailableError("cannot be read in the memory that is free")
    if isinstance(error, ImportError):
        return UnavailableError("cannot be read here: a library that its reader needs did not load")
    kind = path.name.removeprefix(shape_stem(path))[1:].upper()
    return InputError(f"is not a readable {kind} file: it is cut short, damaged or in another format")
