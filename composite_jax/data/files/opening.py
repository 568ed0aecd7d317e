"""From a path to contents that a reader can take: unpacked, within the size limit, and no stand-in for a shape."""

import contextlib
import gzip
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from composite_jax.data.files.limits import check_size, check_unpacked
from composite_jax.errors import InputError


class ShapeFile(NamedTuple):
    """A file that is ready to be read.

    Attributes:
        path: where its contents are; a temporary file if it was gzipped.
        folder: the folder of the user's file.
        disk_bytes: the size of the user's file, which sets the limits on unpacking.
    """

    path: Path
    folder: Path
    disk_bytes: int


def without_gzip(path: Path) -> Path:
    """Returns the path without a last ending `.gz`."""
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


@contextlib.contextmanager
def opened(path: Path) -> Iterator[ShapeFile]:
    """Yields the file at `path`, unpacked for as long as the context lasts if it is gzipped."""
    disk_bytes = path.stat().st_size
    check_size(disk_bytes)
    with contextlib.ExitStack() as stack:
        contents = path
        if without_gzip(path) != path and not _start(path).startswith((b"<", b"version")):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            contents = Path(folder, f"shape{without_gzip(path).suffix}")
            _gunzip(path, contents, disk_bytes)
        _check_start(contents)
        yield ShapeFile(contents, path.parent, disk_bytes)


def _gunzip(source: Path, target: Path, disk_bytes: int) -> None:
    with gzip.open(source) as packed, target.open("wb") as unpacked:
        while block := packed.read(2**20):
            unpacked.write(block)
            check_unpacked(unpacked.tell(), disk_bytes)
            check_size(unpacked.tell())


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(200).lstrip().lower()


def _check_start(path: Path) -> None:
    if path.stat().st_size == 0:
        raise InputError("is empty")
    start = _start(path)
    if start.startswith((b"<!doctype html", b"<html")):
        raise InputError("is a web page, not a shape; download it again")
    if start.startswith(b"version https://git-lfs"):
        raise InputError("is a Git LFS pointer, not the file itself; run git lfs pull")
