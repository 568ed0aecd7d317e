"""The files that a command was given, of which some may be bad."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from composite_jax.data.sources.listing import list_folder
from composite_jax.errors import InputError
from composite_jax.log import logger


class Inputs:
    """The shape `files` among some files and folders. If any were skipped, leaving the block raises an error."""

    def __init__(self, paths: Sequence[str | os.PathLike]) -> None:
        self.files = list(dict.fromkeys(file for path in paths for file in _shape_files(Path(path))))
        self._skipped = 0
        if not self.files:
            raise InputError(f"There are no shape files in {', '.join(map(str, paths))}.")

    def __enter__(self) -> Inputs:
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        if self._skipped and error is None:
            raise InputError(f"Skipped {self._skipped} of the files; the others are done.")

    def usable[T](self, outcomes: Iterable[T | InputError]) -> Iterator[tuple[Path, T]]:
        """Pairs `files` with their outcomes, in order. Those with an error are named, and then leave `files`."""
        left = []
        progress = tqdm(self.files, "Reading", unit="file", leave=False, delay=1, disable=None)
        for file, outcome in zip(progress, outcomes, strict=True):
            if isinstance(outcome, InputError):
                self._skipped += 1
                logger.warning("Skipped %s", outcome)
            else:
                left.append(file)
                yield file, outcome
        if not left:
            raise InputError("None of the files could be used.")
        self.files = left


def _shape_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    listing = list_folder(path)
    for note in listing.notes:
        logger.warning("%s", note)
    return listing.shapes
