"""The files that a command was given, of which some may be bad."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from composite_jax.data.files import read_shape, shape_files
from composite_jax.errors import InputError
from composite_jax.log import logger
from composite_jax.parallel.devices import in_threads

T = TypeVar("T")


class Inputs:
    """Shape files from files and folders. `failed` counts those that were named and skipped."""

    def __init__(self, paths: Iterable[str | os.PathLike], output: Path | None = None) -> None:
        paths = list(paths)
        self.files, self.failed = list(dict.fromkeys(shape_files(paths))), 0
        if output:
            self.protect(output)
        if not self.files:
            raise InputError(f"There are no shape files in {', '.join(map(str, paths))}.")

    def protect(self, output: Path) -> None:
        """Refuses to overwrite a shape that is an input. An earlier answer in an input folder is just left out."""
        for file in [file for file in self.files if file.exists() and file.samefile(output)] if output.exists() else ():
            try:
                read_shape(file)
            except InputError:
                self.files.remove(file)
            else:
                raise InputError(f"{output} is one of the inputs. Choose another --output.")

    def each(self, fn: Callable[[Path], T], parallel: bool = True) -> Iterator[tuple[Path, T]]:
        """The results for the files that `fn` can use, in order, with only a few in memory."""

        def attempt(file: Path) -> T | InputError:
            try:
                return fn(file)
            except InputError as error:
                return error

        results = (in_threads if parallel else map)(attempt, self.files)
        progress = tqdm(self.files, "Reading", unit="file", leave=False, delay=1, disable=None)
        for file, result in zip(progress, results, strict=True):
            if isinstance(result, InputError):
                self.failed += 1
                logger.warning("Skipped %s", result)
            else:
                yield file, result
