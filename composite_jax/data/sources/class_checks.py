"""Refusing classes that are probably not what the user meant."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from composite_jax.data.sources.file_index import folded
from composite_jax.data.sources.listing import unknown_files
from composite_jax.data.sources.notes import not_used, printable, some
from composite_jax.data.sources.placement import Place, class_folders, emptied_class
from composite_jax.data.sources.source import CLASSIFICATION, Wanted, task_flag
from composite_jax.data.sources.split_names import split_of
from composite_jax.errors import InputError
from composite_jax.runs.layout import is_run_folder

_NUMBER = re.compile(r"[-+−$€£]?(\d[\d.,' ]*|[.,]\d+)(e[-+]?\d+)?(?P<unit> ?[^\d\s]{1,3}[23]?)?", re.IGNORECASE)
_FRACTION = re.compile(r"[-+−]?\d*[.,]\d*[1-9]\d*")


def check_classes(labels: Collection[str], origin: Path, wanted: Wanted, *, from_sheet: bool) -> None:
    """Refuses class labels, one for each shape, that look like measurements.

    The signs are decimals in a sheet, and a different number for most shapes. A stated task overrules one of them.
    """
    classes = sorted(set(labels))
    numbers = [name for name in classes if _NUMBER.fullmatch(name)]
    if 2 * len(numbers) <= len(classes):
        return
    decimals = from_sheet and any(_FRACTION.fullmatch(name) for name in numbers)
    many = len(numbers) >= 5 and 2 * len(numbers) > len(labels)
    stated = wanted.task != "auto"
    if (decimals and many) or ((decimals or many) and not stated):
        overruling = "" if decimals and many else f" If they are classes, pass {task_flag(CLASSIFICATION)}."
        raise InputError(
            f"{origin}: the labels look like measurements, not classes: {len(labels):,} shapes have "
            f"{len(classes):,} values ({some(classes)}). Sort them into a few named classes.{overruling}"
        )


def check_class_folders(root: Path, places: Mapping[Path, Place], others: Sequence[Path], notes: list[str]) -> None:
    """Refuses a class whose name is not text, and a class folder that holds only files of unknown formats."""
    homes = set()
    samples = {file.parent: file for file in places}.values()
    for file in samples:
        label = places[file].label
        if printable(label) != label:
            raise InputError(f"The name of the class folder {printable(label)} is not in UTF-8. Rename it.")
        names = [folded(name) for name in class_folders(root, file)]
        if folded(label) in names:
            homes.add(tuple(names[: names.index(folded(label))]))
    filled = {_class_folder(root, file, homes) for file in samples}
    unfilled = {folder for file in others if (folder := _class_folder(root, file, homes)) and folder not in filled}
    # An exported model or a log often lies beside the run folders.
    unfilled = {folder for folder in unfilled if not any(map(is_run_folder, folder.iterdir()))}
    for file in unknown_files(others):
        if (folder := _class_folder(root, file, homes)) and folder in unfilled:
            raise emptied_class(folder.name, file)
    notes += not_used("a folder without shapes", unfilled, root)


def compare_with_folders(sheet: Path, top: Path, places: Mapping[Path, Place], notes: list[str]) -> None:
    """Refuses a sheet that puts a file in another class than its folder does."""
    classes = {folded(place.label) for place in places.values()}
    outermost = set()
    for file, place in places.items():
        names = [folded(name) for name in class_folders(top, file)]
        outermost.update(names[:1])
        if classes.intersection(names) and folded(place.label) not in names:
            raise InputError(
                f"{sheet} labels {printable(file)} {place.label!r}, but it lies in another class's folder. "
                f"Move the file, or pass --config.data.path={sheet} to follow the sheet."
            )
    if len(outermost) > 1 and not outermost <= classes:
        notes.append(f"The classes come from {sheet.name}, not from the names of the folders.")


def _class_folder(root: Path, file: Path, homes: set[tuple[str, ...]]) -> Path | None:
    """Returns the folder above the file that lies where the class folders do: directly in one of `homes`."""
    above: tuple[str, ...] = ()
    folder = root
    for name in file.relative_to(root).parts[:-1]:
        folder /= name
        if not split_of(name):
            if above in homes:
                return folder
            above += (folded(name),)
    return None
