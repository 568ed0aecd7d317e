"""Small tables of text, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

from composite_jax.data.files.text import read_text
from composite_jax.errors import InputError, naming

SAVE_AS_UTF8 = "Save it as CSV in UTF-8."
# The Windows code pages of Western Europe, Central Europe and Turkey agree on these. In other scripts the same bytes
# fill whole words, so a letter counts only beside a plain one.
_LETTERS, _SIGNS = "áâäçéëíîóôöúüßÁÂÄÇÉËÍÎÓÔÖÚÜ", "°µ×–\xa0"
_BEYOND_DOUBT = re.compile(rf"(?<=[A-Za-z])[{_LETTERS}]{{1,2}}|[{_LETTERS}]{{1,2}}(?=[A-Za-z])|[{_SIGNS}]")


def read_cells(path: Path) -> dict[int, list[str]]:
    """Returns the rows that are not empty, by their number, split at the separator that splits the most rows."""
    with naming(path):
        text = read_text(path)
    try:
        tables = [
            list(csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True))
            for separator in "\t;,|"
        ]
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table: a quotation mark may be left open.") from error
    best = max(tables, key=lambda rows: sum(len(row) > 1 for row in rows))
    stripped = ([cell.strip("\0").strip() for cell in row] for row in best)
    return {number: row for number, row in enumerate(stripped, 1) if any(row)}


def check_spelling(path: Path, cells: Iterable[str]) -> None:
    """Refuses cells whose letters depend on a code page, since a file does not say which one it was saved in."""
    contents = path.read_bytes()
    if b"\0" in contents or contents.decode(errors="ignore").encode() == contents:  # UTF-16 or UTF-8.
        return
    for cell in cells:
        if not _BEYOND_DOUBT.sub("", cell).isascii() or re.search(r"[^\0-\x7f]{3}", cell):
            raise InputError(f"{path} is in an old encoding, so {cell!r} may be misread. {SAVE_AS_UTF8}")
