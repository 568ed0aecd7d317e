"""Finding the folder in which a user's layout begins, and the label sheets that lie in it."""

import collections
import re
from pathlib import Path
from typing import NamedTuple

from composite_jax.data.files import read_rows
from composite_jax.data.sources.file_index import FileIndex
from composite_jax.data.sources.label_sheet import USING_PREDICTIONS, PredictionsError, Sheet, read_sheet
from composite_jax.data.sources.notes import printable
from composite_jax.data.sources.split_names import split_of
from composite_jax.data.sources.spreadsheets import SAVE_AS_UTF8
from composite_jax.errors import InputError, UnavailableError
from composite_jax.storage.signatures import output_kind

SHEET_SUFFIXES = (".csv", ".tsv", ".txt")
_FEW = 6
_MOST_SHEET_BYTES = 2**26


class Top(NamedTuple):
    """The folder in which the layout begins, the sheets in it, and the shape files in or below it."""

    folder: Path
    sheets: list[Sheet]
    files: list[Path]


def top_of_sheet(path: Path, files: list[Path]) -> Top:
    """Reads the sheet that the user named, which must list some of `files`."""
    if kind := output_kind(path):
        remedy = USING_PREDICTIONS if kind == "predictions" else "Pass a label sheet or a folder."
        raise InputError(f"{path} holds {kind} that composite_jax wrote, which are never used as labels. {remedy}")
    files = [file for file in files if file != path]
    sheet = read_sheet(path, FileIndex(path.parent, files))
    if sheet is None:
        raise InputError(
            f"{path} does not label the shape files beside or below it. "
            f"It needs a column of their names and a column of classes. {SAVE_AS_UTF8}"
        )
    return Top(path.parent, [sheet], files)


def find_top(folder: Path, files: list[Path], notes: list[str]) -> Top:
    """Goes down through folders that merely wrap the data, as archives add them, until one has sheets or branches."""
    while True:
        tables = _possible_sheets([file for file in files if file.parent == folder])
        index = FileIndex(folder, files if tables else [])
        sheets, no_shapes = [], set()
        for table in tables:
            try:
                sheet = read_sheet(table, index)
            except PredictionsError as error:
                notes.append(printable(error))
                no_shapes.add(table)
                continue
            if sheet:
                sheets.append(sheet)
                no_shapes.add(table)
            elif reason := _why_no_shape(table):
                notes.append(f"Not used (neither a label sheet of these files in UTF-8, nor a shape): {reason}")
                no_shapes.add(table)
        files = [file for file in files if file not in no_shapes]
        branches = {file.relative_to(folder).parts[0] for file in files}
        if sheets or len(branches) != 1 or files[0].parent == folder:
            return Top(folder, sheets, files)
        folder /= branches.pop()


def _possible_sheets(files: list[Path]) -> list[Path]:
    """Returns the tables worth reading as sheets. Where shapes are tables too, only a name tells them apart cheaply."""
    tables = [file for file in files if file.suffix.lower() in SHEET_SUFFIXES and not file.stem.isdigit()]
    suffixes = collections.Counter(file.suffix.lower() for file in tables)
    by_name = [file for file in tables if re.search("label|class|split", file.stem, re.IGNORECASE)]
    if len(by_name) > _FEW:
        by_name = [file for file in by_name if not re.search(r"\d", file.stem)][:_FEW]
    return [
        file
        for file in tables
        if (suffixes[file.suffix.lower()] <= _FEW or file in by_name or split_of(file.stem))
        and 0 < file.stat().st_size <= _MOST_SHEET_BYTES
    ]


def _why_no_shape(table: Path) -> str:
    try:
        read_rows(table)
    except UnavailableError:
        return ""
    except InputError as error:
        return printable(error)
    return ""
