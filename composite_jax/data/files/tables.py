"""Points as rows of text, however a scanner or a spreadsheet wrote them."""

import csv
import itertools
import math
import re
from typing import NamedTuple

import numpy as np

from composite_jax.data.files.angles import check_not_angle_names
from composite_jax.data.files.columns import check_one_unit, coordinate_names, shape_from_columns
from composite_jax.data.files.opening import ShapeFile
from composite_jax.data.files.text import plain_numbers, read_text
from composite_jax.data.files.unnamed import name_columns
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError

_PREAMBLE = 200
_COUNT = re.compile(r'\s*"?(\d+)"?[\s,;]*')
_BLANK = re.compile(r'[\s,;|"]*((#|//).*)?')
_GRID_HEADER = re.compile(r"\s*(n(cols|rows)\s+\d+|(cols|rows):\s*\d+|dsaa)\s*", re.IGNORECASE)
# One of these tells a header from a title or a comment that happens to have a word for each column.
_COLUMN_WORD = re.compile(
    r"[xyzt]|id|idx|index|no|nr|time|timestamp|frame|intensity|range|label|easting|northing|height|elevation"
    r"|lon|long|lng|longitude|lat|latitude|azimuth|theta|phi",
    re.IGNORECASE,
)


class _Layout(NamedTuple):
    """`separator` is None for any white space."""

    separator: str | None
    first_row: int

    def cells(self, line: str) -> list[str]:
        if self.separator is None:
            return [cell.strip('"') for cell in line.split()]
        return [cell.strip() for cell in next(csv.reader([line], delimiter=self.separator, skipinitialspace=True), [])]


def read_table(file: ShapeFile) -> Shape:
    """Reads a cloud with one point a row."""
    text = plain_numbers(read_text(file.path))
    # A spreadsheet's error, such as #N/A, must not pass for a comment.
    lines = re.sub(r"#(?=N/A|[A-Z/0]+[!?])", "", text).splitlines()
    if any(map(_GRID_HEADER.fullmatch, lines[:10])):
        raise InputError("is a grid of heights, not a list of points; export it with x, y and z on each row")
    layout = _find_layout(lines)
    cells = layout.cells(lines[layout.first_row])
    preamble = lines[: layout.first_row]
    names = _find_header(lines, layout, len(cells))
    counts = [int(match[1]) for line in preamble[-1:] if (match := _COUNT.fullmatch(line))]
    numbered = not (counts or (names and coordinate_names(names))) and _is_numbered_header(lines, layout)
    layout = layout._replace(first_row=layout.first_row + numbered)
    table, line_numbers, later_counts = _read_rows(lines, layout, len(cells))
    counts += later_counts
    if counts and sum(counts) != len(table):
        raise InputError(
            f"is cut short or damaged: its count lines add up to {sum(counts):,}, but it has {len(table):,} rows"
        )

    if names and coordinate_names(names):
        # A separator at the end of each line leaves a column with neither name nor values.
        kept = [(column, name) for column, name in enumerate(names) if name or not np.isnan(table[:, column]).all()]
        columns = {name or f"column_{column + 1}": table[:, column] for column, name in kept}
    else:
        numeric = np.flatnonzero(~np.isnan(table).all(0))
        check_not_angle_names([names[column] for column in numeric[:4]] if names else [])
        decimals = _has_decimals(lines, layout)
        indexed = numbered and not cells[0] and 0 in numeric
        columns = name_columns(table[:, numeric], [column in decimals for column in numeric], indexed)
        if names and len(numeric) > 3 and any(name.startswith("column_") for name in list(columns)[1:]):
            raise InputError(f"has the columns {', '.join(names)}; name the coordinates x, y and z")
    shape = shape_from_columns(columns)
    for row in np.flatnonzero(np.isnan(shape.points).any(1)) if line_numbers else ():
        line = lines[line_numbers[row]]
        if "nan" not in line.lower():
            raise InputError(f"line {line_numbers[row] + 1} lacks a coordinate that is a plain number: {line[:60]!r}")
    return shape


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def _find_layout(lines: list[str]) -> _Layout:
    """Returns the first line that some separator splits into three or more numbers."""
    most = 0
    for row, line in enumerate(lines[:_PREAMBLE]):
        if _BLANK.fullmatch(line):
            continue
        for separator in (";", "|", "\t", None, ","):
            cells = _Layout(separator, row).cells(line)
            numbers = [cell for cell in cells if _number(cell) is not None and cell[0] != "," != cell[-1]]
            most = max(most, len(numbers))
            if separator == ";" and any(
                re.fullmatch(r"[-+]?\d+([.,' \xa0\u202f]\d{3})+[.,]\d+", cell) for cell in cells
            ):
                raise InputError(f"line {row + 1} groups digits in thousands: {line[:60]!r}; save plain numbers")
            if len(numbers) >= 3 and (separator or 2 * len(numbers) > len(cells)):
                above = _Layout(separator, row).cells(lines[row - 1]) if row else []
                like_data = len(above) == len(cells) and [_number(cell) for cell in above].count(None) == 1
                return _Layout(separator, row - like_data)
    raise InputError(
        f"needs three coordinates per point, but has {most} columns of numbers" if most else "holds no points"
    )


def _first_rows(lines: list[str], layout: _Layout) -> list[list[str]]:
    """Returns the cells of the table's first few rows."""
    first = lines[layout.first_row : layout.first_row + _PREAMBLE]
    return [layout.cells(line) for line in first if not _BLANK.fullmatch(line)]


def _has_decimals(lines: list[str], layout: _Layout) -> set[int]:
    """Returns the columns in which a number is written with a decimal mark."""
    columns = itertools.zip_longest(*_first_rows(lines, layout), fillvalue="")
    return {column for column, cells in enumerate(columns) if re.search(r"\d[.,]|[.,]\d", " ".join(cells))}


def _is_numbered_header(lines: list[str], layout: _Layout) -> bool:
    """Returns whether the first row is pandas' header 0, 1, 2 and so on. Refuses if it could be a point."""
    cells = layout.cells(lines[layout.first_row])
    numbers = cells if cells[0] else cells[1:]
    if numbers != [str(column) for column in range(len(numbers))]:
        return False
    # pandas gives every float a decimal mark. A writer that leaves it out could have written this row as a point.
    below = [cell for row in _first_rows(lines, layout)[1:] for cell in row[:3]]
    if cells[0] and any(re.fullmatch(r"-?\d+", cell) for cell in below):
        raise InputError(
            f"line {layout.first_row + 1} could be a point or the columns' numbers; add a header that names x, y and z"
        )
    return True


def _find_header(lines: list[str], layout: _Layout, width: int) -> list[str] | None:
    """Returns the names on the last line that has one for each column; rather on one that names coordinates."""
    headers = []
    for line in reversed(lines[: layout.first_row]):
        bare = line.lstrip("#/% \t")
        names = layout.cells(bare if layout.separator else re.sub(r"\s+[(\[][^)\]]*[)\]]|,", " ", bare))
        if axes := coordinate_names(names):
            if layout.separator is None:  # The units were dropped above, since each would count as a name.
                check_one_unit(re.sub(r"\s+(?=[(\[])", "", bare).split())
            if len(names) == width:
                return names
            if len(names) == width - 1:
                # R leaves the column of row names without a name, and so does a tab-separated index.
                return ["", *names] if line.startswith("\t") or _has_row_names(lines, layout) else [*names, ""]
            _check_axes_come_first(line, names, axes, width)
        in_cells = layout.separator and bare == line and any(re.search("[A-Za-z]", name) for name in names)
        if len(names) == width and (in_cells or any(map(_COLUMN_WORD.fullmatch, names))):
            headers.append(names)
    return headers[0] if headers else None


def _has_row_names(lines: list[str], layout: _Layout) -> bool:
    """Returns whether the first column could name the rows: its cells differ, and are no decimals."""
    cells = [row[0] for row in _first_rows(lines, layout)]
    return len(set(cells)) == len(cells) and 0 not in _has_decimals(lines, layout)


def _check_axes_come_first(line: str, names: list[str], axes: list[str], width: int) -> None:
    """Refuses a line that names coordinates but does not fit the columns, unless ignoring it changes nothing."""
    start = names.index(axes[0])
    # Words before the axes may be a caption, as in "Columns: x y z", or the names of other columns.
    is_first = start == 0 or width == 3 or names[start - 1].endswith(":") or len(names) - start == width
    if not is_first or names[start : start + 3] != axes:
        raise InputError(f"has {len(names)} names for {width} columns: {line[:60]!r}; give each column one word")


def _read_rows(lines: list[str], layout: _Layout, width: int) -> tuple[np.ndarray, list[int], list[int]]:
    """Returns the table, with NaN for text; and, unless it is all numbers, each row's line and any count lines."""
    body = lines[layout.first_row :]
    numbers = [cell for row in _first_rows(lines, layout) for cell in row if _number(cell) is not None]
    if not numbers:
        raise InputError("holds no points")
    commas = any("," in cell for cell in numbers)
    if commas and any("." in cell for cell in numbers):
        raise InputError(
            "has numbers with commas and numbers with points, so a comma may group thousands; use points only"
        )
    if (
        layout.separator == ","
        and all(re.fullmatch(r"-?\d+", c) for c in numbers)
        and any(re.match(r"0\d", c) for c in numbers[1::2])
    ):
        raise InputError("seems to use commas both between and within numbers; save it with decimal points")
    try:
        plain = (line.replace(",", ".") for line in body) if commas else body
        return np.loadtxt(plain, delimiter=layout.separator, comments="#", ndmin=2), [], []
    except ValueError:
        pass
    rows, line_numbers, counts = [], [], []
    for number, line in enumerate(body, layout.first_row):
        if match := _COUNT.fullmatch(line):
            counts.append(int(match[1]))
        elif not _BLANK.fullmatch(line) and line not in lines[: layout.first_row]:
            cells = layout.cells(line.partition("#")[0])
            if len(cells) < width or any(cells[width:]):
                raise InputError(f"line {number + 1} has {len(cells)} values, not {width}: {line[:60]!r}")
            if not commas and any("," in cell and _number(cell) is not None for cell in cells):
                raise InputError(
                    f"line {number + 1} has a comma in a number, and earlier lines have none: {line[:60]!r}"
                )
            rows.append([math.nan if (value := _number(cell)) is None else value for cell in cells[:width]])
            line_numbers.append(number)
    return np.array(rows), line_numbers, counts
