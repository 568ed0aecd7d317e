"""A prepared data set, and the index arithmetic of splits and epochs."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from composite_jax.data.preprocess import Preprocessor
from composite_jax.data.splits import stratified_choice


@dataclasses.dataclass(frozen=True)
class DataInfo:
    """What a run must remember about its data; see `Source` and `Preprocessor`.

    Attributes:
        part_offsets: empty for classification, and just two if all classes share their parts.
        part_labels: each part's label in the user's files.
        scalar_scales: each scalar's standard deviation in the training shapes, by which the network divides it.
        digest: of the shapes and labels as they were read, wherever they lay.
    """

    class_names: list[str]
    part_offsets: list[int]
    part_labels: list[int]
    up_axis: str
    kept_points: int
    normals: str
    scalars: list[str]
    scalar_scales: list[float]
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
        rows = self.rows[indices]
        return {key: np.asarray(values[rows]) for key, values in self.arrays.items()}

    def column(self, key: str) -> np.ndarray:
        return self.arrays[key][self.rows]

    def thinned(self, most: int) -> "Split":
        """An even sample of at most so many shapes."""
        return dataclasses.replace(self, rows=self.rows[:: max(1, -(-len(self) // most))])

    def hold_out(self, fraction: float) -> tuple["Split", "Split"]:
        """The rest, and the shapes that `stratified_choice` picks."""
        held = stratified_choice(self.column("labels"), [self.groups[row] for row in self.rows], fraction)
        return dataclasses.replace(self, rows=self.rows[~held]), dataclasses.replace(self, rows=self.rows[held])


@dataclasses.dataclass(frozen=True)
class Dataset:
    """`split_here` says that the data brought no test split, so one was made."""

    info: DataInfo
    train: Split
    test: Split
    split_here: bool

    def everything(self) -> Split:
        """Both splits as one, in memory."""
        parts = [split for split in (self.train, self.test) if len(split)]
        arrays = {key: np.concatenate([split.arrays[key] for split in parts]) for key in parts[0].arrays}
        names = self.train.names + self.test.names
        return Split(arrays, names, self.train.groups + self.test.groups, np.arange(len(names)))


def epoch_batches(
    labels: np.ndarray, batch_size: int, seed: Sequence[int], min_steps: int = 1, balance: float = 0.0
) -> np.ndarray:
    """`[steps, batch_size]` indices into `labels`: one shuffle, less its remainder, or several to fill `min_steps`.

    With `balance` b, a class of n shapes is drawn in proportion to n to the power 1 - b.
    """
    rng, steps = np.random.default_rng(seed), max(min_steps, len(labels) // batch_size)
    if balance:
        weights = np.bincount(labels)[labels] ** -balance
        return rng.choice(len(labels), (steps, batch_size), p=weights / weights.sum())
    shuffles = [rng.permutation(len(labels)) for _ in range(-(-steps * batch_size // len(labels)))]
    return np.resize(shuffles, (steps, batch_size))
