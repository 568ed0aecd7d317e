"""What a data set's parser returns: labelled shapes that are not yet read."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from composite_jax.data.shape import Shape
from composite_jax.errors import InputError
from composite_jax.log import logger


class Example(NamedTuple):
    """One shape. Examples with the same non-empty `group` stay on one side of a validation split."""

    name: str
    label: int
    load: Callable[[], Shape]
    group: str = ""


@dataclasses.dataclass(frozen=True)
class Source:
    """A parsed data set.

    Attributes:
        class_names: by label.
        train: the training examples.
        test: the test examples, or None to have a fifth of the others set aside.
        up_axis: `x`, `y` or `z`.
        has_normals: whether the shapes bring normals or faces.
        segments: whether the task is to label points.
        part_offsets: if given, class c owns the parts from `part_offsets[c]` up to `part_offsets[c + 1]`. If not, all
            classes share the part labels that occur.
    """

    class_names: Sequence[str]
    train: Sequence[Example]
    test: Sequence[Example] | None
    up_axis: str = "z"
    has_normals: bool = True
    segments: bool = False
    part_offsets: Sequence[int] = ()


class Wanted(NamedTuple):
    """The per-point arrays that a config names: `scalars` as inputs, and `part_labels` as the target."""

    scalars: tuple[str, ...] = ()
    part_labels: str = ""


def stratified_choice(labels: np.ndarray, groups: Sequence[str], fraction: float) -> np.ndarray:
    """A mask of about `fraction` of each class, always the same. Groups stay whole, and no class is taken whole."""
    numbers = np.unique([group or f"#{row}" for row, group in enumerate(groups)], return_inverse=True)[1]
    members = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
    sizes = np.bincount(labels)
    taken, chosen = np.zeros_like(sizes), np.zeros(len(labels), bool)
    for group in np.random.default_rng(0).permutation(len(members)):
        classes, counts = np.unique(labels[members[group]], return_counts=True)
        wanted = (taken[classes] + counts / 2).sum() <= fraction * sizes[classes].sum()
        if wanted and (taken[classes] + counts < sizes[classes]).all():
            taken[classes] += counts
            chosen[members[group]] = True
    return chosen


def split_off_test(examples: Sequence[Example], fraction: float = 0.2) -> tuple[list[Example], list[Example]]:
    """Training and test examples, for data that has no test split of its own."""
    chosen = stratified_choice(np.array([e.label for e in examples], int), [e.group for e in examples], fraction)
    return list(itertools.compress(examples, ~chosen)), list(itertools.compress(examples, chosen))


def visible(paths: Iterable[Path]) -> list[Path]:
    """Sorted, and without what file managers leave behind."""
    return sorted(path for path in paths if not path.name.startswith(".") and path.name != "__MACOSX")


def locate(root: Path, pattern: str) -> list[Path]:
    """Matches of `pattern` in `root` or, since archives add a folder or two, in the one folder below that has any."""
    for above in ("", "*/", "*/*/"):
        matches = visible(path for path in root.glob(above + pattern) if "__MACOSX" not in path.parts)
        homes = sorted({str(path.parents[pattern.count("/")]) for path in matches})
        if len(homes) > 1:
            raise InputError(f"{root} holds several data sets: pass one of {', '.join(homes)}.")
        if matches:
            return matches
    return []


def present(files: Iterable[Path], index: Path) -> list[Path]:
    """Those of the files named in `index` that exist."""
    listed = list(files)
    found = [file for file in listed if file.is_file()]
    if len(found) < len(listed):
        logger.warning(
            "Only %d of the %d shapes in %s are there, so scores are not the benchmark's.",
            len(found),
            len(listed),
            index,
        )
    return found
