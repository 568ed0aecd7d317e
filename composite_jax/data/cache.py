"""The cache: a preprocessed data set as flat binary files, described by `index.json`."""

import dataclasses
import json
import zlib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from composite_jax.data.dataset import Dataset, Skipped
from composite_jax.data.example import Example, PointValues, ShapeValues
from composite_jax.data.info import DataInfo
from composite_jax.log import logger
from composite_jax.parallel.threads import in_threads
from composite_jax.storage.paths import replace_text

# Raise this whenever the layout, the preprocessing or a parser's output changes.
VERSION = 7
_INDEX, _PER_SHAPE = "index.json", "per_shape.npz"
_SMALL_ARRAYS = ("given_roles", "fingerprints", "copy_sets", "point_checksums")


class Cached(NamedTuple):
    """A data set with the source's `notes`. It is `provisional` if a skipped file may be readable next time."""

    dataset: Dataset
    notes: list[str]
    provisional: bool


class ColumnWriter:
    """Appends each shape's values to one file for each field of `PointValues`, so that none stay in memory."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._count = folder, 0
        self._files: dict[str, Any] = {}
        self._layouts: dict[str, tuple[str, tuple[int, ...]]] = {}

    def append(self, values: PointValues) -> None:
        for name, array in values._asdict().items():
            if array is None:
                continue
            if name not in self._files:
                self._files[name] = (self._folder / f"{name}.bin").open("wb")
                self._layouts[name] = array.dtype.str, array.shape
            self._files[name].write(array.tobytes())
        self._count += 1

    def close(self) -> None:
        for file in self._files.values():
            file.close()

    def mapped(self) -> PointValues:
        """Returns what was appended, as writable arrays on disk. The writer must have been closed."""
        return _mapped(self._folder, self._layouts, self._count, "r+")


def write_cache(folder: Path, cached: Cached, stamp: str) -> None:
    """Describes a data set whose `ColumnWriter` wrote to `folder`. Without the index, a cache is never opened."""
    dataset = cached.dataset
    small = {name: getattr(dataset, name) for name in _SMALL_ARRAYS}
    np.savez(folder / _PER_SHAPE, categories=dataset.categories, radii=dataset.columns.per_shape.radius, **small)
    columns = {name: array for name, array in dataset.columns.per_point._asdict().items() if array is not None}
    index = {
        "stamp": stamp,
        "info": dataclasses.asdict(dataset.info),
        "layouts": {name: (array.dtype.str, array.shape[1:]) for name, array in columns.items()},
        "names": dataset.names,
        "groups": dataset.groups,
        "skipped": dataset.skipped,
        "notes": cached.notes,
        "provisional": cached.provisional,
        "checksums": _checksums(folder, columns),
    }
    replace_text(folder / _INDEX, json.dumps(index))


def open_cache(folder: Path, stamps: Collection[str], verify: bool) -> Cached | None:
    """Returns None if the cache is absent, damaged, or was made from files with none of the `stamps`."""
    if not (folder / _INDEX).exists():
        return None
    try:
        index = json.loads((folder / _INDEX).read_bytes())
        if index["stamp"] not in stamps:
            logger.info("The data has changed since it was prepared.")
            return None
        if verify and index["checksums"] != _checksums(folder, index["layouts"]):
            raise ValueError("checksums differ")
        small = dict(np.load(folder / _PER_SHAPE))
        per_shape = ShapeValues(small.pop("categories"), radius=small.pop("radii"))
        columns = Example(_mapped(folder, index["layouts"], len(index["names"]), "r"), per_shape)
        skipped = [Skipped(*entry) for entry in index["skipped"]]
        dataset = Dataset(DataInfo(**index["info"]), columns, index["names"], index["groups"], skipped=skipped, **small)
        return Cached(dataset, index["notes"], index["provisional"])
    except OSError, ValueError, KeyError:
        logger.warning("The cache in %s is damaged, and will be prepared again.", folder)
        return None


def _mapped(folder: Path, layouts: dict[str, Any], count: int, mode: Any) -> PointValues:
    arrays = {}
    for name, (dtype, shape) in layouts.items():
        arrays[name] = np.memmap(folder / f"{name}.bin", dtype, mode, shape=(count, *shape))
    return PointValues(**arrays)


def _checksums(folder: Path, columns: Iterable[str]) -> list[int]:
    def checksum(name: str) -> int:
        total = 0
        with (folder / name).open("rb") as file:
            while block := file.read(2**22):
                total = zlib.crc32(block, total)
        return total

    return list(in_threads(checksum, [_PER_SHAPE, *(f"{column}.bin" for column in columns)]))
