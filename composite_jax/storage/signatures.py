"""Telling the files that our commands write from the user's own."""

import mmap
import re
import zipfile
from pathlib import Path

CLASS_COLUMNS = ("file", "label", "probability", "note")
SEGMENT_COLUMNS = ("file", "point", "label")
DUPLICATE_COLUMNS = ("file_a", "file_b", "distance", "verdict", "scale")
SEARCH_COLUMNS = ("query", "rank", "file", "distance", "verdict")
EMBEDDING_ARRAYS = ("files", "embeddings")
PLY_COMMENT = "comment Labels predicted by composite_jax"
DEVIATION_COMMENT = "comment Deviations measured by composite_jax"
EXPORT_USAGE = "jax.export.deserialize(bytearray(CONTENTS)).call"

_CELL = rb'(?:"(?:[^"]|"")*"|[^",\r\n]*)'
_CLASS_ROW, _DUPLICATE_ROW = rb"%b,%b,\d\.\d{4}" % (_CELL, _CELL), rb"%b,%b,\d\.\d{5},[a-z]+" % (_CELL, _CELL)
# What each table holds, and the form of its rows. Users keep files from when two of them had a column less.
_TABLES: dict[tuple[str, ...], tuple[str, bytes]] = {
    CLASS_COLUMNS: ("predictions", _CLASS_ROW + rb",(?:(?:unknown|re-posed|check-units) ?)*"),
    CLASS_COLUMNS[:-1]: ("predictions", _CLASS_ROW),
    SEGMENT_COLUMNS: ("predictions", rb"%b,\d+,-?\d+" % _CELL),
    DUPLICATE_COLUMNS: ("duplicates", _DUPLICATE_ROW + rb",[-+.e\d]+"),
    DUPLICATE_COLUMNS[:-1]: ("duplicates", _DUPLICATE_ROW),
    SEARCH_COLUMNS: ("search results", rb"%b,\d+,%b,\d+\.\d{5},[a-z]+" % (_CELL, _CELL)),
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
        return "predictions" if signed else "deviations" if DEVIATION_COMMENT in start else ""
    if EXPORT_USAGE in start or ("\0" in start and EXPORT_USAGE in _start(description_of(path))):
        return "an exported model"
    return _TABLES.get(_header(start), ("",))[0]


def is_as_written(path: Path) -> bool:
    """Returns whether the file is an output of ours, and, if it is a table, has every row in the form that we write."""
    columns = _header(_start(path))
    if columns not in _TABLES:
        return bool(output_kind(path))
    whole_table = rb"%b\n(?:%b\n)*+" % (",".join(columns).encode(), _TABLES[columns][1])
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
    except OSError, zipfile.BadZipFile:
        return []
