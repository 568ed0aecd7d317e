"""The class and the split of each file, from the folders that it lies in and the sheets that list it."""

import collections
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from composite_jax.data.files import shape_stem, shape_suffix
from composite_jax.data.sources.file_index import FileIndex, folded
from composite_jax.data.sources.label_sheet import Row, Sheet
from composite_jax.data.sources.notes import not_used, printable, some
from composite_jax.data.sources.split_names import TRAIN, VALIDATION, is_vague, split_of, without_split_words
from composite_jax.data.sources.top_folder import Top
from composite_jax.errors import InputError

_RENAME = "Call the folders of splits train, val and test; if it is a class, rename it or use a label sheet."


class Place(NamedTuple):
    """A file's class and its split. Either is empty if the user gave none."""

    label: str
    split: str


def place_files(top: Top, unknown: Sequence[Path], notes: list[str]) -> dict[Path, Place]:
    """Returns the place of each file that is used, in the order in which the files are prepared."""
    labels, listed_splits = _read_sheets(top, unknown, notes)
    from_sheets = any(sheet.has_labels for sheet in top.sheets)
    if from_sheets:
        sheets = some(sheet.path.name for sheet in top.sheets)
        notes += not_used(f"no label in {sheets}", set(top.files) - set(labels), top.folder)
        labels = dict(sorted(labels.items()))
    else:
        labels = _labels_from_folders(top, notes)
        if top.sheets:
            notes.append(f"Only splits, and no classes, are given in {some(sheet.path.name for sheet in top.sheets)}.")
    folders = {file: _folders(top.folder, file) for file in labels}
    if from_sheets:
        # A folder with the name of the file's class is no split, even if the class is "train".
        folders = {file: [n for n in names if folded(n) != folded(labels[file])] for file, names in folders.items()}
    splits = _splits(top.folder, folders, listed_splits)
    if len(top.sheets) > 1 and not any(splits.values()):
        _refuse_vague_sheets(top.sheets)
    return _with_one_spelling({file: Place(label, splits[file]) for file, label in labels.items()}, notes)


def class_folders(top: Path, file: Path) -> list[str]:
    """Returns the names of the folders between `top` and the file that are not splits, outermost first."""
    return [name for name in _folders(top, file) if not split_of(name)]


def is_format_folder(name: str, file: Path) -> bool:
    """Returns whether a folder of this name is called after the file's format, as `stl` and `STL files` are."""
    return bool(re.fullmatch(rf"{re.escape(shape_suffix(file)[1:])}s?([ _-]?files)?", name, re.IGNORECASE))


def without_formats(file: Path) -> tuple[str, ...]:
    """Returns the file's path less its suffix and any format folders, which one part's files have in common."""
    return (*(name for name in file.parent.parts if not is_format_folder(name, file)), shape_stem(file))


def _folders(top: Path, file: Path) -> list[str]:
    return list(file.parts[len(top.parts) : -1])


def _labels_from_folders(top: Top, notes: list[str]) -> dict[Path, str]:
    # A folder's own files come before its sub-folders. The splits that we make depend on this order.
    files = sorted(top.files, key=lambda file: (file.parent.parts, file.name))
    names = {file: class_folders(top.folder, file) for file in files}
    if all(is_format_folder(own[0], file) for file, own in names.items() if own):
        names = {file: own[1:] for file, own in names.items()}
    if not any(names.values()):
        return dict.fromkeys(files, "")
    strays = [file for file in files if not names[file]]
    # Loose files in test/ beside train/CLASS/ are merely unlabelled. Anywhere else, their folder may be a class.
    split_depth = int(any(split_of(_folders(top.folder, file)[0]) for file in files if names[file]))
    for file in strays:
        if len([name for name in _folders(top.folder, file) if split_of(name)]) > split_depth:
            raise InputError(f"{printable(file.parent)} could be a class or a split. {_RENAME}")
    notes += not_used("in no class's folder", strays, top.folder)
    return {file: own[0] for file, own in names.items() if own}


def _read_sheets(top: Top, unknown: Sequence[Path], notes: list[str]) -> tuple[dict[Path, str], dict[Path, set[str]]]:
    """Returns the class that the sheets give each file, and all the splits that they put it in."""
    labels: dict[Path, str] = {}
    splits: dict[Path, set[str]] = collections.defaultdict(set)
    spellings: dict[str, str] = {}
    index = FileIndex(top.folder, top.files if top.sheets else [])
    absent: list[Row] = []
    for sheet in top.sheets:
        missing = [row for row in sheet.rows if not index[row.file]]
        if missing:
            notes.append(f"Listed in {sheet.path.name}, but no shape file: {some(row.file for row in missing)}.")
            absent += missing
        for row in sheet.rows:
            files = _files_of(sheet, row, index)
            if not files or (sheet.has_labels and not row.label):
                continue
            label = spellings.setdefault(folded(row.label), row.label)
            for file in files:
                splits[file].update(_splits_of(sheet, row))
                if label and labels.get(file, label) != label:
                    raise InputError(
                        f"{sheet.path}, row {row.number}: {row.file} is labelled both {labels[file]!r} and {label!r}. "
                        "Correct it, or pass the right sheet as --config.data.path."
                    )
                if label:
                    labels[file] = label
    unreadable = FileIndex(top.folder, [file for file in unknown if file.is_relative_to(top.folder)])
    for row in absent:
        if row.label and folded(row.label) not in spellings and unreadable[row.file]:
            raise emptied_class(row.label, min(unreadable[row.file]))
    return labels, splits


def emptied_class(name: str, example: Path) -> InputError:
    """Returns the error for a class that has only files which we cannot read."""
    return InputError(
        f"The class {printable(name)} has only files of an unknown format, such as {printable(example)}. "
        "Convert them to STL or PLY, or take the class out."
    )


def _files_of(sheet: Sheet, row: Row, index: FileIndex) -> list[Path]:
    """Returns the file that the row names, or the files of one part in several formats."""
    files = sorted(index[row.file])
    if len({without_formats(file) for file in files}) > 1:
        raise InputError(f"{sheet.path}, row {row.number}: {row.file!r} could be {some(files)}. Give its path.")
    return files


def _splits_of(sheet: Sheet, row: Row) -> set[str]:
    if row.split is not None and not split_of(row.split):
        cell = repr(row.split) if row.split else "blank"
        raise InputError(
            f"{sheet.path}, row {row.number}: the split of {row.file} is {cell}. Write train, val or test there."
        )
    return {split_of(row.split or ""), split_of(sheet.path.stem)} - {""}


def _splits(top: Path, folders: Mapping[Path, list[str]], listed: Mapping[Path, set[str]]) -> dict[Path, str]:
    """Returns each file's split. Either every file has one, or none has."""
    by_folder = {file: {split_of(name) for name in names} - {""} for file, names in folders.items()}
    if len({frozenset(own) for own in by_folder.values()}) == 1:
        by_folder = {file: set() for file in folders}  # A folder that holds everything splits nothing.
    splits = {}
    for file, own in by_folder.items():
        given = own | listed.get(file, set())
        if given == {TRAIN, VALIDATION} and (own == {TRAIN} or given == own):
            given = {VALIDATION}  # Validation shapes are often picked from the training folder.
        if len(given) > 1:
            remedy = _RENAME if len(own) > 1 else "Make the sheets and the folders agree."
            raise InputError(f"{printable(file)} is marked for both {' and '.join(sorted(given))}. {remedy}")
        splits[file] = given.pop() if given else ""
    unmarked = [file for file, split in splits.items() if not split]
    if 0 < len(unmarked) < len(splits):
        marked = next(file for file, split in splits.items() if split)
        raise InputError(
            f"{printable(marked)} is marked as {splits[marked]}, but {len(unmarked):,} files are in no split: "
            f"{some(file.relative_to(top) for file in unmarked)}. "
            "Put every shape under train, val or test, or rename a class that is called so."
        )
    if unmarked:
        _refuse_vague_splits(top, folders)
    return splits


def _refuse_vague_sheets(sheets: Sequence[Sheet]) -> None:
    for sheet in sheets:
        if without_split_words(sheet.path.stem) is not None:
            raise InputError(
                f"It is unclear whether {sheet.path} lists a split, and which. "
                "Call such sheets train.csv, val.csv and test.csv."
            )


def _refuse_vague_splits(top: Path, folders: Mapping[Path, list[str]]) -> None:
    """Refuses folders that seem to be splits, but whose names do not say which."""
    children: dict[tuple[str, ...], set[str]] = {}
    for path in {tuple(names) for names in folders.values()}:
        for depth, name in enumerate(path):
            children.setdefault(path[:depth], set()).add(name)
    for above, siblings in sorted(children.items()):
        suspects = [] if above else sorted(filter(is_vague, siblings))
        # Numbered folders, such as test_01 and test_02, count once.
        hinting = {re.sub(r"\d", "", name): name for name in sorted(siblings) if without_split_words(name) is not None}
        for one, other in itertools.combinations(hinting.values(), 2):
            same_subject = without_split_words(one) == without_split_words(other)  # bolts_test, bolts_train
            same_classes = children.get((*above, one), set()) & children.get((*above, other), set())
            if same_subject or same_classes:
                suspects.append(one)
        if suspects:
            folder = printable(top.joinpath(*above, suspects[0]))
            raise InputError(f"It is unclear whether {folder} is a split, and which. {_RENAME}")


def _with_one_spelling(places: dict[Path, Place], notes: list[str]) -> dict[Path, Place]:
    """Gives a class that each split spells differently the spelling that it has in training."""
    variants = collections.defaultdict(list)
    for place in sorted(set(places.values()), key=lambda place: (place.split != TRAIN, place)):
        variants[folded(place.label)].append(place)
    renamed = {}
    for found in variants.values():
        # Within one split, "a" beside "A" is deliberate.
        if len({place.split for place in found}) == len(found):
            renamed.update({place.label: found[0].label for place in found if place.label != found[0].label})
    if renamed:
        notes.append(f"Taken as one class: {some(f'{old} and {new}' for old, new in renamed.items())}.")
    return {file: Place(renamed.get(label, label), split) for file, (label, split) in places.items()}
