"""Small tables of text, as spreadsheets save them."""

import csv
import io
from pathlib import Path

from composite_jax.data.files.text import read_text
from composite_jax.errors import naming


def read_cells(path: Path) -> list[list[str]]:
    """The rows that are not empty, split at whichever separator gives the most cells on the most rows."""
    with naming(path):
        text = read_text(path)
    tables = [
        [
            [cell.strip() for cell in row]
            for row in csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
        ]
        for separator in "\t;,|"
    ]
    return [row for row in max(tables, key=lambda rows: sum(len(row) > 1 for row in rows)) if any(row)]
