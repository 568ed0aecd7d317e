"""Reading a label sheet: a table that lists files, with a class or a split for each."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from composite_jax.data.sources.file_index import FileIndex
from composite_jax.data.sources.split_names import VALIDATION, split_of
from composite_jax.data.sources.spreadsheets import check_spelling, read_cells
from composite_jax.errors import InputError
from composite_jax.storage.signatures import CLASS_COLUMNS

USING_PREDICTIONS = "To learn from answers that you have corrected, delete the probability column."

_FILE_HEADER = re.compile(r".*(file|path|name|id)", re.IGNORECASE)
_LABEL_HEADER = re.compile(r"(label|class|category|type)s?([ _]?(name|id))?", re.IGNORECASE)
_SPLIT_HEADER = re.compile(r"(data[ _]?)?(split|subset|partition)|is[ _]?(train|test)|train\W?_?test", re.IGNORECASE)
# What spreadsheets and data frames write for a missing value, or for letters that they could not save.
_NO_LABEL = re.compile(r"#(N/A|[A-Z/0]+[!?])|[Nn]/[Aa]|NA|nan|NaN|null|NULL|\?+")
_ROWS_SEARCHED = 500

Columns = Sequence[Sequence[str]]


class PredictionsError(InputError):
    """A table holds a model's answers, which must not pass for the truth."""


class Row(NamedTuple):
    """A row of a sheet, with its cells as they were written. `split` is None if the sheet has no such column."""

    number: int
    file: str
    label: str
    split: str | None


class Sheet(NamedTuple):
    """A label sheet. One without `has_labels` only says which split its files belong to."""

    path: Path
    rows: list[Row]
    has_labels: bool


def read_sheet(path: Path, index: FileIndex) -> Sheet | None:
    """Returns the table as a sheet, or None if it is no list of the indexed files."""
    numbered = read_cells(path)
    width = max(map(len, numbered.values()), default=0)
    table = {number: row + [""] * (width - len(row)) for number, row in numbered.items()}
    files = _file_column(list(table.values())[:_ROWS_SEARCHED], index, path)
    if files is None or (width == 1 and not split_of(path.stem)):
        return None
    header = _header(table, files, index)
    names = table.get(header, [""] * width)
    if set(CLASS_COLUMNS) - {"note"} <= {name.lower() for name in names}:
        raise PredictionsError(f"{path} holds predictions, which are never used as labels. {USING_PREDICTIONS}")
    first = header + 1 if header else next(number for number, row in table.items() if index[row[files]])
    body = {number: row for number, row in table.items() if number >= first and row[files]}
    columns = list(zip(*(row for row in body.values() if index[row[files]]), strict=True))
    others = [column for column in range(width) if column != files and any(columns[column])]
    split = _split_column(path, names, columns, others)
    label = _label_column(path, names, columns, [column for column in others if column != split])
    if label is None and split is None and not split_of(path.stem):
        return None
    rows = [
        Row(
            number,
            row[files],
            "" if label is None or _NO_LABEL.fullmatch(row[label]) else row[label],
            None if split is None else row[split],
        )
        for number, row in body.items()
    ]
    check_spelling(path, [*(row.label for row in rows), *(row.file for row in rows if not index[row.file])])
    return Sheet(path, rows, label is not None)


def _file_column(rows: list[list[str]], index: FileIndex, path: Path) -> int | None:
    """Returns the column that names the most files, if it names enough of them."""

    def merit(cells: Sequence[str]) -> tuple[int, bool, bool]:
        naming = [cell for cell in cells if index[cell] - {path}]
        distinct = len(set(naming))
        if all(map(str.isdigit, naming)) and 2 * distinct < len(naming):
            return 0, False, False  # These are labels, which happen to be the names of numbered files.
        # Row numbers name numbered files too, so they lose a tie.
        return distinct, not all(map(str.isdigit, naming)), bool(_FILE_HEADER.fullmatch(cells[0]))

    merits = [merit(cells) for cells in zip(*rows, strict=True)]
    if not merits:
        return None
    named, in_words, _ = best = max(merits)
    return merits.index(best) if named >= max(1 if in_words else 2, len(rows) // 20) else None


def _header(table: dict[int, list[str]], files: int, index: FileIndex) -> int:
    """Returns the number of the row of column names, or 0 if there is none."""
    above = 0
    for number, row in table.items():
        if index[row[files]]:
            break
        if sum(map(bool, row)) > 1 and any(map(_is_column_name, row)):
            return number
        above = number if _FILE_HEADER.fullmatch(row[files]) else above
    return above


def _is_column_name(cell: str) -> bool:
    return bool(_LABEL_HEADER.fullmatch(cell) or _SPLIT_HEADER.fullmatch(cell))


def _split_column(path: Path, names: Sequence[str], columns: Columns, candidates: list[int]) -> int | None:
    """Returns the column that is meant to give the splits, even if some of its cells do not."""

    def holds_splits(column: int) -> bool:
        splits = [split_of(cell) for cell in columns[column] if cell]
        kinds = set(splits) - {""}
        if _LABEL_HEADER.fullmatch(names[column]):
            return len(kinds) > 1 and all(splits) and len(candidates) > 1
        # A class may be called "train", and a status "valid".
        mostly = all(splits) or (len(candidates) > 1 and 2 * splits.count("") <= len(splits))
        return len(kinds) > 1 or (mostly and kinds != {VALIDATION})

    found = [column for column in candidates if _SPLIT_HEADER.fullmatch(names[column])]
    found = found or [column for column in candidates if holds_splits(column)]
    if len(found) > 1:
        raise InputError(f"{path}: it is unclear which column holds the splits. Give exactly one the header 'split'.")
    return found[0] if found else None


def _label_column(path: Path, names: Sequence[str], columns: Columns, candidates: list[int]) -> int | None:
    found = (
        [column for column in candidates if names[column].lower() == "label"]
        or [column for column in candidates if _LABEL_HEADER.fullmatch(names[column])]
        or [column for column in candidates if names[column]]  # A data frame's index has no name.
        or candidates
    )
    if len(found) > 1 and not any(names):
        found = [column for column in found if len(set(columns[column])) < len(columns[column])] or found
    if len(found) > 1:
        raise InputError(f"{path}: it is unclear which column holds the classes. Give exactly one the header 'label'.")
    return found[0] if found else None
