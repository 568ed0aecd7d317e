"""A folder of shape files, labelled by sub-folders, by a spreadsheet, or point by point."""

import dataclasses
import functools
import re
from pathlib import Path

import numpy as np

from composite_jax.data.files import read_rows, shape_files
from composite_jax.data.files.text import read_lines
from composite_jax.data.shape import Shape
from composite_jax.data.sources.label_table import SPLITS, FileIndex, read_label_table
from composite_jax.data.sources.source import CLASSIFICATION, SEGMENTATION, Entry, Source, Wanted
from composite_jax.errors import InputError
from composite_jax.log import logger

_PART_COLUMN = re.compile(r"(scalar_)?(labels?|parts?|seg|segments?)", re.IGNORECASE)
_SIDECARS = (".seg", ".labels")
_NOTES = re.compile(r"readme|licen[cs]e|notes", re.IGNORECASE)


def read_folder(root: Path, wanted: Wanted) -> Source:
    """Reads the layouts in docs/your-data.md. `root` may also be the spreadsheet."""
    root, tables = (root.parent, [root]) if root.is_file() else (root, [])
    files = [file for file in shape_files([root]) if not (file.suffix.lower() == ".txt" and _NOTES.match(file.stem))]
    if not files:
        raise InputError(f"{root} holds no shape files and no pack.")
    while len({file.relative_to(root).parts[0] for file in files}) == 1 and files[0].parent != root:
        root /= files[0].relative_to(root).parts[0]
    labelled = _from_table(root, files, tables) or _from_folders(root, files)
    classes = sorted({label for label, _ in labelled.values()})
    segments = bool(wanted.part_labels) or len(classes) == 1 or _has_parts(next(iter(labelled)))
    if len(classes) == 1 and not any(_has_parts(file, wanted.part_labels or "*") for file in list(labelled)[:5]):
        raise InputError(
            f"Found no labels in {root}. Use a sub-folder per class, a labels.csv, or a label for each point."
        )

    load = functools.partial(_with_parts, column=wanted.part_labels or "*") if segments else read_rows
    splits: dict[str, list[Entry]] = {"train": [], "test": []}
    for file, (label, split) in labelled.items():
        # One part in several formats must not be on both sides of a split.
        splits[split or "train"].append(
            Entry(str(file), classes.index(label), functools.partial(load, file), str(file.with_suffix("")))
        )
    return Source(classes, splits["train"], splits["test"], task=SEGMENTATION if segments else CLASSIFICATION)


def _folders(root: Path, file: Path) -> tuple[str, str]:
    """The first folder below `root` that is no split, and the split. Either may be empty."""
    names = file.relative_to(root).parts[:-1]
    split = next((SPLITS[name.lower()] for name in names if name.lower() in SPLITS), "")
    return next((name for name in names if name.lower() not in SPLITS), ""), split


def _from_folders(root: Path, files: list[Path]) -> dict[Path, tuple[str, str]]:
    placed = {file: _folders(root, file) for file in files}
    if not any(label for label, _ in placed.values()):
        return {file: ("shape", split) for file, (_, split) in placed.items()}
    for file in (file for file, (label, _) in placed.items() if not label):
        logger.warning("Skipped %s: it is in no class's folder.", file)
    return {file: place for file, place in placed.items() if place[0]}


def _from_table(root: Path, files: list[Path], named: list[Path]) -> dict[Path, tuple[str, str]]:
    beside = [file for file in files if file.parent == root and file.suffix.lower() in (".csv", ".tsv", ".txt")]
    # Where the shapes are tables too, only a name can tell the list from them cheaply.
    likely = (
        beside
        if len(beside) <= 4
        else [file for file in beside if re.search("label|class", file.stem, re.IGNORECASE)][:4]
    )
    index, tables = FileIndex(root, files), []
    labelled: dict[Path, tuple[str, str]] = {}
    for table in named or likely:
        if listed := read_label_table(table, index):
            tables.append(table)
            for file, (label, split) in listed.items():
                if (
                    labelled.setdefault(
                        file, (label, split or SPLITS.get(table.stem.lower()) or _folders(root, file)[1])
                    )[0]
                    != label
                ):
                    raise InputError(f"{tables[0]} and {table} label {file} differently. Pass one as data.path.")
    if named and not labelled:
        raise InputError(f"{named[0]} names none of the shape files beside or below it.")
    for file in sorted(set(files) - set(labelled) - set(tables)) if labelled else ():
        logger.warning("Skipped %s: it is not listed in %s.", file, tables[0].name)
    return dict(sorted(labelled.items()))


def _has_parts(file: Path, column: str = "") -> bool:
    try:
        return _with_parts(file, column).parts is not None
    except InputError:
        return False


def _with_parts(file: Path, column: str) -> Shape:
    """Labels from a file beside it, or from `column`: a name, "" for the usual names, or "*" for a lone one too."""
    shape = read_rows(file)
    names = [column] if column not in ("", "*") else [name for name in shape.scalars if _PART_COLUMN.fullmatch(name)]
    if column == "*" and not names and len(shape.scalars) == 1:
        names = list(shape.scalars)
    sidecar = next((path for suffix in _SIDECARS if (path := file.with_suffix(suffix)).is_file()), None)
    parts = np.loadtxt(read_lines(sidecar)).ravel() if sidecar else shape.scalars.get(names[0]) if names else None
    if parts is not None and (parts % 1).any():
        raise InputError(f"{file}: its labels are not all whole numbers")
    return dataclasses.replace(shape, parts=parts)
