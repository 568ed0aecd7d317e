"""A data set's parser returns a `Source`: labelled shapes that are not yet read."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from composite_jax.data.shape import Shape
from composite_jax.data.sources.listing import is_hidden
from composite_jax.errors import InputError

CLASSIFICATION, SEGMENTATION = "classification", "segmentation"


class Entry(NamedTuple):
    """One shape, its class, and how to read it. Entries with the same non-empty `group` are never split up.

    If `shares_file`, then `load` reads from a file that is open for many entries, and cannot go to another process.
    """

    name: str
    label: int
    load: Callable[[], Shape]
    group: str = ""
    shares_file: bool = False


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


def task_flag(task: str) -> str:
    """Returns the flag with which a user states the task."""
    return f"--config.data.task={task}"


def stored_task(has_parts: bool, wanted: Wanted, origin: Path) -> str:
    """Returns the task for a pack or a TFDS data set, whose array `parts` means segmentation unless told otherwise."""
    if wanted.task == SEGMENTATION and not has_parts:
        raise InputError(f"{origin} has no array of parts, which segmentation needs. Pass {task_flag(CLASSIFICATION)}.")
    return SEGMENTATION if has_parts and wanted.task != CLASSIFICATION else CLASSIFICATION


def up_axis_named(name: object, origin: Path) -> str:
    """Returns `x`, `y` or `z` for a spelling such as `+Z`, and refuses any other direction."""
    axis = str(name).strip().lower().removeprefix("+")
    if axis not in ("x", "y", "z"):
        raise InputError(f"{origin}: up_axis must be x, y or z, not {name!r}. Turn the shapes if up is another way.")
    return axis


def visible(paths: Iterable[Path]) -> list[Path]:
    """Returns the paths in order, without what file managers leave behind."""
    return sorted(path for path in paths if not is_hidden(path.name))


def locate(root: Path, pattern: str, accept: Callable[[Path], bool] = Path.exists) -> list[Path]:
    """Returns the accepted matches in `root` or, since archives add a folder or two, in the one below that has any."""
    for above in ("", "*/", "*/*/"):
        found = [path for path in root.glob(above + pattern) if not any(map(is_hidden, path.relative_to(root).parts))]
        matches = sorted(filter(accept, found))
        homes = sorted({str(path.parents[pattern.count("/")]) for path in matches})
        if len(homes) > 1:
            raise InputError(f"{root} holds several data sets: pass one of {', '.join(homes)}.")
        if matches:
            return matches
    return []


def present(files: Iterable[Path], index: Path, notes: list[str]) -> list[Path]:
    """Returns those of the files named in `index` that exist, and adds a note if some do not."""
    listed = list(files)
    found = [file for file in listed if file.is_file()]
    if len(found) < len(listed):
        notes.append(
            f"Only {len(found)} of the {len(listed)} shapes in {index.name} are there, "
            "so scores are not the benchmark's."
        )
    return found
