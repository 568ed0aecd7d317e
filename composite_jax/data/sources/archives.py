"""Unpacking ZIP and TAR archives, within limits and never outside their folder."""

import contextlib
import errno
import lzma
import os
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from composite_jax.data.files.limits import MOST_GROWTH, most_unpacked_bytes
from composite_jax.data.sources.listing import WORKBOOK_SUFFIXES
from composite_jax.data.sources.spreadsheets import SAVE_AS_UTF8
from composite_jax.errors import InputError, naming
from composite_jax.log import logger

MOST_MEMBERS = 1_000_000

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, UnicodeError)
_BY_HAND = "If you trust it, unpack it yourself and pass the folder."


def is_archive(path: Path) -> bool:
    """Returns whether the file's contents are those of a ZIP or TAR archive."""
    try:
        return zipfile.is_zipfile(path) or tarfile.is_tarfile(path)
    except _DAMAGE:
        return False


@contextlib.contextmanager
def unpacked(path: Path, beside: Path, wanted: str = "") -> Iterator[Path]:
    """Yields a folder as it is, or an archive's contents in a temporary folder inside `beside`.

    Only members in whose names the regular expression `wanted` is found are unpacked.
    """
    if path.is_dir():
        yield path
        return
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise InputError(f"{path} is a workbook, which cannot be read as a label sheet. {SAVE_AS_UTF8}")
    if path.suffix.lower() in (".npz", ".3mf") or not is_archive(path):
        raise InputError(f"{path} is neither a folder nor a whole ZIP or TAR archive. Pass the data set's folder.")
    with tempfile.TemporaryDirectory(dir=beside) as temporary:
        # An archive of one class gives that class its name.
        folder = Path(temporary).resolve() / (re.sub(r"(\.tar)?\.\w+$", "", path.name).strip(".") or "archive")
        folder.mkdir()
        logger.info("Unpacking %s", path)
        try:
            with naming(f"Cannot unpack {path}"):
                (_unpack_tar if tarfile.is_tarfile(path) else _unpack_zip)(path, folder, wanted)
        except _DAMAGE as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise InputError(f"Cannot unpack {path}: it is damaged or cut short. Fetch or pack it again.") from error
        yield folder


def _unpack_zip(path: Path, folder: Path, wanted: str) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if re.search(wanted, member.filename)]
            # zipfile never yields more than a member's stated size.
            _check_limits(path, len(members), sum(member.file_size for member in members), _free_bytes(folder))
            for member in members:
                if not member.filename.endswith(("/", "\\")):
                    with archive.open(member) as contents:
                        _write(contents, _target(folder, member.filename))
    except RuntimeError as error:  # Also NotImplementedError.
        raise InputError(f"it has a password, or a compression that Python lacks. {_BY_HAND}") from error


def _unpack_tar(path: Path, folder: Path, wanted: str) -> None:
    """Checks the limits member by member, since a TAR archive has no table of contents."""
    total, free, links = 0, _free_bytes(folder), []
    with tarfile.open(path) as archive:
        for count, member in enumerate(archive, 1):
            total += member.size
            _check_limits(path, count, total, free)
            if member.issym() or member.islnk():
                links.append(member)
            elif member.isfile() and re.search(wanted, member.name) and (contents := archive.extractfile(member)):
                _write(contents, _target(folder, member.name))
    # Links come last, so that no file is written through one.
    made = []
    for member in links:
        link = _target(folder, member.name)
        _check_inside(folder, link.parent, member.name)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(member.linkname if member.issym() else _target(folder, member.linkname))
        made.append(link)
    for link in made:
        _check_inside(folder, link, link.name)


def _free_bytes(folder: Path) -> int:
    return shutil.disk_usage(folder).free


def _check_limits(path: Path, members: int, size: int, free: int) -> None:
    if members > MOST_MEMBERS:
        raise InputError(f"it has more members than the limit of {MOST_MEMBERS:,}. {_BY_HAND}")
    if size > most_unpacked_bytes(path.stat().st_size):
        raise InputError(
            f"it unpacks to at least {size >> 20:,} MiB, beyond the limit of {MOST_GROWTH} times its size. {_BY_HAND}"
        )
    if size > free:
        raise InputError(
            f"it needs at least {size >> 20:,} MiB, and only {free >> 20:,} MiB are free. "
            "Free some space, or set COMPOSITE_JAX_CACHE elsewhere."
        )


def _target(folder: Path, name: str) -> Path:
    """Returns where a member belongs. Some Windows programs separate its folders with backslashes."""
    path = PureWindowsPath(name.lstrip("/\\"))
    if ".." in path.parts or path.drive:
        raise InputError(f"its member {name!r} would lie outside its folder.")
    return folder.joinpath(*path.parts)


def _check_inside(folder: Path, path: Path, name: str) -> None:
    if not Path(os.path.realpath(path)).is_relative_to(folder):
        raise InputError(f"its link {name!r} leads outside its folder. {_BY_HAND}")


def _write(contents: IO[bytes], target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as file:
        shutil.copyfileobj(contents, file)
