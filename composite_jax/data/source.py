"""What a data set's parser returns: labelled shapes that are not yet read."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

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
        test: the test examples.
        up_axis: `x`, `y` or `z`.
        has_normals: whether the shapes bring normals or faces.
        segments: whether the task is to label points.
        part_offsets: if given, class c owns the parts from `part_offsets[c]` up to `part_offsets[c + 1]`. If not, all
            classes share the part labels that occur.
    """

    class_names: Sequence[str]
    train: Sequence[Example]
    test: Sequence[Example]
    up_axis: str = "z"
    has_normals: bool = True
    segments: bool = False
    part_offsets: Sequence[int] = ()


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
