"""Classes from a spreadsheet that lists files."""

import collections
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from composite_jax.data.sources.spreadsheets import read_cells
from composite_jax.errors import InputError
from composite_jax.log import logger

SPLITS = {
    "train": "train",
    "training": "train",
    "val": "train",
    "valid": "train",
    "validation": "train",
    "test": "test",
    "testing": "test",
}
_LABEL_HEADER = re.compile(r"(label|class|category|type)s?([ _]?(name|id))?", re.IGNORECASE)


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./").casefold()


class FileIndex:
    """Finds files by path, name or name without suffix, whatever the case and the kind of slash."""

    def __init__(self, root: Path, files: Sequence[Path]) -> None:
        self._files = collections.defaultdict(set)
        for file in files:
            parts = file.relative_to(root).parts
            for tail in (Path(*parts[start:]) for start in range(len(parts))):
                for name in (tail, tail.with_suffix("")):
                    self._files[_plain(name.as_posix())].add(file)
            if file.stem.isdigit():  # Spreadsheets drop leading zeros.
                self._files[file.stem.lstrip("0")].add(file)

    def __getitem__(self, cell: str) -> set[Path]:
        """The longest end of the path that names any file counts, since the table may hold another machine's paths."""
        parts = _plain(cell).split("/")
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((self._files[tail] for tail in tails if tail and tail in self._files), set())


def read_label_table(table: Path, index: FileIndex) -> dict[Path, tuple[str, str]] | None:
    """Each listed file's class and split (or ""). None if the table is no list of these files."""
    rows = read_cells(table)
    width = max(map(len, rows), default=0)
    rows = [row + [""] * (width - len(row)) for row in rows]
    matches = [len({file for row in rows[:500] for file in index[row[column]]} - {table}) for column in range(width)]
    if width < 2 or max(matches) < max(2, min(len(rows), 500) // 20):
        return None
    files = matches.index(max(matches))
    first = next(number for number, row in enumerate(rows) if index[row[files]])
    named = (row for row in rows[:first] if any(_LABEL_HEADER.fullmatch(cell) for cell in row))
    header, rows = next(named, [""] * width), [row for row in rows[first:] if row[files]]
    others = [column for column in range(width) if column != files and any(row[column] for row in rows)]
    split = next((c for c in others if all(row[c].lower() in SPLITS for row in rows if index[row[files]])), None)
    labels = [c for c in others if _LABEL_HEADER.fullmatch(header[c])] or [c for c in others if c != split]
    if len(labels) > 1 and not any(header):
        labels = [c for c in labels if len({row[c] for row in rows}) < len(rows)] or labels
    if len(labels) != 1:
        raise InputError(f"{table}: it is unclear which column holds the classes. Give exactly one the header 'label'.")

    found: dict[Path, tuple[str, str]] = {}
    spellings: dict[str, str] = {}
    for row in rows:
        candidates, label = index[row[files]], row[labels[0]]
        if len(candidates) > 1:
            raise InputError(
                f"{table}: {row[files]!r} could be {' or '.join(map(str, sorted(candidates)[:2]))}. Give its path."
            )
        if not (candidates and label):
            logger.warning(
                "Skipped %s in %s: %s.", row[files], table, "it has no label" if candidates else "no such file"
            )
            continue
        (file,), label = candidates, spellings.setdefault(_plain(label), label)
        if found.setdefault(file, (label, "" if split is None else SPLITS[row[split].lower()]))[0] != label:
            raise InputError(f"{table} labels {row[files]} both {found[file][0]!r} and {label!r}.")
    return found
