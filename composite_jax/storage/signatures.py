"""Telling the files that our commands write from the user's own."""

import mmap
import re
import zipfile
from pathlib import Path

CLASS_COLUMNS = ("file", "label", "probability")
SEGMENT_COLUMNS = ("file", "point", "label")
DUPLICATE_COLUMNS = ("file_a", "file_b", "distance", "verdict")
EMBEDDING_ARRAYS = ("files", "embeddings")
PLY_COMMENT = "comment Labels predicted by composite_jax"
EXPORT_USAGE = "jax.export.deserialize(bytearray(CONTENTS)).call"

_TABLES = {CLASS_COLUMNS: "predictions", SEGMENT_COLUMNS: "predictions", DUPLICATE_COLUMNS: "duplicates"}
_CELL = rb'(?:"(?:[^"]|"")*"|[^",\r\n]*)'
_ROWS = {
    CLASS_COLUMNS: rb"%b,%b,\d\.\d{4}\n" % (_CELL, _CELL),
    SEGMENT_COLUMNS: rb"%b,\d+,-?\d+\n" % _CELL,
    DUPLICATE_COLUMNS: rb"%b,%b,\d\.\d{5},[a-z]+\n" % (_CELL, _CELL),
}
# Version 0.2.0 wrote no comment, but these lines and this ending of the name.
_UNSIGNED_PLY = re.compile(
    r"endian 1.0\nelement vertex \d+\n(property double .\n){3}(property uchar \w+\n){3}property int label"
)


def output_kind(path: Path) -> str:
    """Returns what a command of ours wrote to the file, such as `predictions`, or an empty string if it is not ours.

    Only its beginning is read, so an output is still recognised after its rows have been edited.
    """
    start = _start(path)
    if start.startswith("PK"):
        return "embeddings" if _members(path) == [f"{name}.npy" for name in EMBEDDING_ARRAYS] else ""
    if start.startswith("ply"):
        signed = PLY_COMMENT in start or (path.name.endswith(".labelled.ply") and _UNSIGNED_PLY.search(start))
        return "predictions" if signed else ""
    if EXPORT_USAGE in start or ("\0" in start and EXPORT_USAGE in _start(description_of(path))):
        return "an exported model"
    return _TABLES.get(_header(start), "")


def is_as_written(path: Path) -> bool:
    """Returns whether the file is an output of ours, and, if it is a table, has every row in the form that we write."""
    columns = _header(_start(path))
    if columns not in _ROWS:
        return bool(output_kind(path))
    whole_table = rb"%b\n(?:%b)*+" % (",".join(columns).encode(), _ROWS[columns])
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return re.fullmatch(whole_table, contents) is not None


def description_of(artifact: Path) -> Path:
    """Returns the file that describes an exported model."""
    return artifact.with_name(f"{artifact.name}.json")


def _start(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return file.read(300).decode("utf-8-sig", "replace")
    except OSError:
        return ""


def _header(start: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", start.partition("\n")[0]))


def _members(path: Path) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return []
