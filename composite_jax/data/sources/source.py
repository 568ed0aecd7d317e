"""What a data set's parser returns: labelled shapes that are not yet read."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from composite_jax.data.shape import Shape
from composite_jax.errors import InputError
from composite_jax.log import logger

CLASSIFICATION, SEGMENTATION = "classification", "segmentation"


class Entry(NamedTuple):
    """One shape, its class, and how to read it. Entries with the same non-empty `group` are never split up."""

    name: str
    label: int
    load: Callable[[], Shape]
    group: str = ""


@dataclasses.dataclass(frozen=True)
class Source:
    """A parsed data set, in the splits that its author gave it. `data.splits` makes those that are missing.

    Attributes:
        class_names: by label.
        train: every entry that is not marked for validation or testing.
        test: the entries that are marked for testing, if any.
        up_axis: `x`, `y` or `z`.
        has_normals: whether the shapes bring normals or faces.
        task: `CLASSIFICATION`, or `SEGMENTATION` if each shape loads with its `parts` or `face_parts`.
        part_offsets: if given, class c owns the segments from `part_offsets[c]` up to `part_offsets[c + 1]`. If not,
            all classes share the segment labels that occur.
        validation: the entries that are marked for validation, if any.
        notes: sentences for the user, such as which files were not used. They are shown whenever the data is opened.
    """

    class_names: Sequence[str]
    train: Sequence[Entry]
    test: Sequence[Entry] = ()
    up_axis: str = "z"
    has_normals: bool = True
    task: str = CLASSIFICATION
    part_offsets: Sequence[int] = ()
    validation: Sequence[Entry] = ()
    notes: Sequence[str] = ()


class Wanted(NamedTuple):
    """What a config asks of the data: `scalars` as inputs, `part_labels` as the target, and the `task` or `auto`."""

    scalars: tuple[str, ...] = ()
    part_labels: str = ""
    task: str = "auto"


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
