"""A preprocessed data set, and selections of its shapes."""

import dataclasses
import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from composite_jax.data.example import Example
from composite_jax.data.info import DataInfo


class Role(enum.IntEnum):
    """What a shape is used for. Runs store these numbers."""

    TRAIN = 0
    VALIDATION = 1
    TEST = 2
    UNUSED = 3


class Skipped(NamedTuple):
    """An entry that could not be used: its place among all entries of the source, what it was, and why."""

    place: int
    label: int
    group: str
    role: int
    reason: str


@dataclasses.dataclass(frozen=True)
class Dataset:
    """All S usable shapes of a source: those for training, then any that it marks for validation, then for testing.

    Attributes:
        columns: a memory-mapped batch of them all.
        groups: shapes with the same non-empty name here belong together, as the source says.
        given_roles: `[S]`, each shape's `Role` as the source marks it.
        fingerprints: `[S]`; see `data.fingerprint`.
        copy_sets: `[S]` numbers that are equal for copies of one shape.
        point_checksums: `[S]`, of the coordinates and segment labels as they were read.
    """

    info: DataInfo
    columns: Example
    names: list[str]
    groups: list[str]
    given_roles: np.ndarray
    fingerprints: np.ndarray
    copy_sets: np.ndarray
    point_checksums: np.ndarray
    skipped: list[Skipped]

    @property
    def categories(self) -> np.ndarray:
        return np.asarray(self.columns.per_shape.category)

    def select(self, mask: np.ndarray) -> Split:
        """Returns the shapes for which `mask` `[S]` holds."""
        return Split(self.columns, self.names, np.flatnonzero(mask))


@dataclasses.dataclass(frozen=True)
class Split:
    """The `rows` of a data set's `columns` and `all_names`."""

    columns: Example
    all_names: list[str]
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    @functools.cached_property
    def names(self) -> list[str]:
        return [self.all_names[row] for row in self.rows]

    @property
    def categories(self) -> np.ndarray:
        return self.read(lambda columns: columns.per_shape.category)

    def take(self, indices: np.ndarray | int) -> Example:
        """Returns one example, or a batch for an array of indices."""
        return jax.tree.map(np.asarray, self.columns.at(self.rows[indices]))

    def read(self, column: Callable[[Example], Any]) -> np.ndarray:
        """Returns these shapes' rows of the one array that `column` picks from a batch."""
        return np.asarray(column(self.columns)[self.rows])

    def subset(self, index: np.ndarray | slice) -> Split:
        return dataclasses.replace(self, rows=self.rows[index])

    def thinned(self, most: int) -> Split:
        """Returns an even sample of at most so many shapes."""
        return self.subset(slice(None, None, max(1, -(-len(self) // most))))

    def scalar_scales(self) -> list[float]:
        """Returns each scalar's standard deviation, or 1 where it is constant."""
        if self.columns.per_point.scalars is None:
            return []
        sample = self.thinned(2000).read(lambda columns: columns.per_point.scalars)
        return [float(deviation) or 1.0 for deviation in sample.std((0, 1), np.float64)]
