"""Finding the files that a sheet's cells name."""

import collections
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from composite_jax.data.files import shape_stem


def folded(name: str) -> str:
    """Returns a form of the name that ignores letter case, non-breaking spaces and how accents are stored."""
    return unicodedata.normalize("NFC", name).replace("\xa0", " ").casefold()


class FileIndex:
    """Finds files by path, name or name without suffix, whatever the case and the kind of slash."""

    def __init__(self, root: Path, files: Iterable[Path]) -> None:
        self._files: dict[str, set[Path]] = collections.defaultdict(set)
        for file in files:
            folders, stem = file.relative_to(root).parts[:-1], shape_stem(file)
            for name in (file.name, file.stem, stem):
                for start in range(len(folders) + 1):
                    self._files[folded("/".join([*folders[start:], name]))].add(file)
            if stem.isdigit():  # Spreadsheets drop leading zeros.
                self._files[stem.lstrip("0") or "0"].add(file)

    def __getitem__(self, cell: str) -> set[Path]:
        """Returns the files that the longest end of the path names, since a sheet may hold another machine's paths."""
        parts = folded(cell).replace("\\", "/").split("/")
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((self._files[tail] for tail in tails if tail in self._files), set())
