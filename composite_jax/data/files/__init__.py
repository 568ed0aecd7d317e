"""Reading one shape from a file."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from composite_jax.data.files import arrays, meshes, ply, scans, tables, vtk
from composite_jax.data.shape import Shape, checked
from composite_jax.errors import InputError, naming

MOST_BYTES = 4 * 2**30

READERS: dict[str, Callable[[Path], Shape]] = {
    ".off": meshes.read_off,
    ".stl": meshes.read_stl,
    ".obj": meshes.read_obj,
    ".ply": ply.read_ply,
    **dict.fromkeys((".xyz", ".txt", ".csv", ".tsv", ".pts", ".asc"), tables.read_table),
    **dict.fromkeys((".npy", ".npz"), arrays.read_numpy),
    ".pcd": scans.read_pcd,
    **dict.fromkeys((".las", ".laz"), scans.read_las),
    **dict.fromkeys((".vtk", ".vtp"), vtk.read_vtk),
}
_CAD_SUFFIXES = (".step", ".stp", ".iges", ".igs")


def read_shape(path: str | os.PathLike) -> Shape:
    """Reads a mesh or a cloud, or raises an `InputError` that names the file and the reason."""
    shape = read_rows(path)
    with naming(path):
        return checked(shape, str(path))


def read_rows(path: str | os.PathLike) -> Shape:
    """The same before `checked`, so with every row of the file."""
    path = Path(path)
    with naming(path):
        try:
            return _reader(path)(path)
        except InputError:
            raise
        except OSError as error:
            raise InputError(error.strerror or str(error)) from error
        except Exception as error:  # Parsers meet a damaged file with whatever error comes first.
            reason = " ".join(str(error).split())[:200]
            raise InputError(f"is not a readable {path.suffix[1:].upper()} file ({reason})") from error


def _reader(path: Path) -> Callable[[Path], Shape]:
    suffix, size = path.suffix.lower(), path.stat().st_size
    if suffix in _CAD_SUFFIXES:
        raise InputError("holds CAD surfaces, not a mesh; export it as STL, or run: gmsh FILE -2 -o part.stl")
    if suffix not in READERS or not path.is_file():
        raise InputError(f"is not a file of a known kind; readable are {', '.join(READERS)}")
    if size == 0:
        raise InputError("is empty")
    if size > MOST_BYTES:
        raise InputError(f"is larger than the limit of {MOST_BYTES >> 30} GiB; thin it out first")
    with path.open("rb") as file:
        start = file.read(200).lstrip().lower()
    if start.startswith((b"<!doctype html", b"<html")):
        raise InputError("is a web page, not a shape; download it again")
    if start.startswith(b"version https://git-lfs"):
        raise InputError("is a Git LFS pointer, not the file itself; run git lfs pull")
    return READERS[suffix]


def shape_files(paths: Iterable[str | os.PathLike]) -> Iterator[Path]:
    """Each file as it is, and from each folder the shape files at any depth, in order, without hidden ones."""
    for path in map(Path, paths):
        if not path.is_dir():
            yield path
            continue
        for folder, folders, names in os.walk(path, followlinks=True):
            folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
            files = (Path(folder, name) for name in sorted(names) if not name.startswith((".", "~$")))
            yield from (file for file in files if file.suffix.lower() in (*READERS, *_CAD_SUFFIXES))
