"""A prepared data set, and the index arithmetic of splits and epochs."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from composite_jax.data.preprocess import Preprocessor


@dataclasses.dataclass(frozen=True)
class DataInfo:
    """What a run must remember about its data; see `Source` and `Preprocessor`.

    Attributes:
        part_offsets: empty for classification, and just two if all classes share their parts.
        part_labels: each part's label in the user's files.
        digest: of the shapes and labels as they were read, wherever they lay.
    """

    class_names: list[str]
    part_offsets: list[int]
    part_labels: list[int]
    up_axis: str
    kept_points: int
    normals: str
    scalars: list[str]
    digest: str

    @property
    def segments(self) -> bool:
        return bool(self.part_offsets)

    @property
    def outputs(self) -> int:
        """The number of parts, or else of classes."""
        return self.part_offsets[-1] if self.segments else len(self.class_names)

    @property
    def up(self) -> int:
        return "xyz".index(self.up_axis)

    @property
    def preprocessor(self) -> Preprocessor:
        return Preprocessor(self.kept_points, self.normals, tuple(self.scalars))


@dataclasses.dataclass(frozen=True)
class Split:
    """The `rows` of memory-mapped `arrays`, which hold `labels` and what `Preprocessor` returns.

    `names` and `groups` are indexed like the arrays.
    """

    arrays: dict[str, np.ndarray]
    names: list[str]
    groups: list[str]
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        return (self.take(index) for index in range(len(self)))

    def take(self, indices: np.ndarray | int) -> dict[str, np.ndarray]:
        return {key: np.asarray(values[self.rows[indices]]) for key, values in self.arrays.items()}

    def column(self, key: str) -> np.ndarray:
        return self.arrays[key][self.rows]

    def hold_out(self, fraction: float, seed: int = 0) -> tuple["Split", "Split"]:
        """The rest, and about `fraction` of each class. Groups stay whole, and every class stays in the rest."""
        labels = self.column("labels")
        groups = np.unique([self.groups[row] or f"#{row}" for row in self.rows], return_inverse=True)[1]
        members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
        sizes = np.bincount(labels)
        taken, held = np.zeros_like(sizes), np.zeros(len(self), bool)
        for group in np.random.default_rng(seed).permutation(len(members)):
            classes, counts = np.unique(labels[members[group]], return_counts=True)
            wanted = (taken[classes] + counts / 2).sum() <= fraction * sizes[classes].sum()
            if wanted and (taken[classes] + counts < sizes[classes]).all():
                taken[classes] += counts
                held[members[group]] = True
        return dataclasses.replace(self, rows=self.rows[~held]), dataclasses.replace(self, rows=self.rows[held])


@dataclasses.dataclass(frozen=True)
class Dataset:
    info: DataInfo
    train: Split
    test: Split


def epoch_batches(count: int, batch_size: int, seed: int, epoch: int) -> np.ndarray:
    """`[steps, batch_size]` indices: a new shuffle, less its remainder. Too few shapes for one batch are repeated."""
    order = np.random.default_rng([seed, epoch]).permutation(count)
    return np.resize(order, (max(1, count // batch_size), batch_size))
