"""Telling shapes from companion files, which hold further values for the points of another file."""

import collections
import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from composite_jax.data.files import read_rows, shape_stem, shape_suffix
from composite_jax.data.sources.listing import LABEL_SUFFIXES
from composite_jax.data.sources.sampling import spread
from composite_jax.errors import InputError, UnavailableError

# Tables and arrays can hold anything. Of two files with one name, the one of lower rank is the shape.
_RANKS = {
    **dict.fromkeys((".xyz", ".xyzn", ".pts", ".asc"), 1),
    **dict.fromkeys((".txt", ".csv", ".tsv", ".npy", ".npz"), 2),
}
_LABELS = r"(points?_)?(labels?|seg|segments?|segmentation)"
_VALUES = (
    rf"{_LABELS}\d*|normals?|colou?rs?|rgba?|feat|features?|intensity|strength|instances?|curvatures?"
    "|scalars?|attributes?|descriptors?|weights|uvs?|faces|triangles|displacements?"
)
_POINTS = "points?|coords?|coordinates|xyz|pos|positions|vertices|verts|pc|pts|clouds?|mesh|meshes|shapes?|scans?"


class SortedOut(NamedTuple):
    """The files that are shapes, the file of segment labels for each that has one, and the other companions."""

    shapes: list[Path]
    label_files: dict[Path, Path]
    unused: list[Path]


def sort_out(files: Sequence[Path], others: Sequence[Path]) -> SortedOut:
    """Separates the companions from `files`, and finds the label files among them and among `others`.

    A table is a companion if its name says so, as in `a_normals.txt` beside `a.ply`, `color.npy` beside `coord.npy` or
    `labels/a.txt` beside `points/a.txt`; or if it shares a shape's name and has a row for each of its points.
    """
    shapes_named = collections.defaultdict(list)
    for file in files:
        for key in _shape_keys(file):
            shapes_named[key].append(file)
    label_only = [file for file in others if file.suffix.lower() in LABEL_SUFFIXES]
    companions, label_files = set(), {}
    # A .seg file comes last, so that it wins.
    for file in [*filter(_rank, files), *label_only]:
        for key, word in _companion_keys(file):
            owners = [owner for owner in shapes_named.get(key, ()) if owner != file]
            if owners:
                companions.add(file)
                if re.fullmatch(_LABELS, word, re.IGNORECASE) and len({shape_stem(owner) for owner in owners}) == 1:
                    label_files.update(dict.fromkeys(owners, file))
                break
    companions.update(_namesakes([file for file in files if file not in companions]))
    shapes = [file for file in files if file not in companions]
    label_files = {shape: labels for shape, labels in label_files.items() if shape not in companions}
    return SortedOut(shapes, label_files, sorted(companions.union(label_only) - set(label_files.values())))


def _rank(file: Path) -> int:
    return _RANKS.get(shape_suffix(file), 0)


def _ending(words: str, stem: str) -> tuple[str, str] | None:
    """Splits a stem whose last word is one of `words` into what comes before, and that word."""
    match = re.fullmatch(rf"(?:(.*?)[ ._-])??({words})", stem, re.IGNORECASE)
    return (match[1] or "", match[2]) if match else None


def _shape_keys(file: Path) -> set[tuple[Path, str]]:
    """Returns each folder and name by which a companion may refer to the shape. An empty name is the whole folder."""
    stem = shape_stem(file)
    keys = {(file.parent, stem), (file.parent, file.name)}
    ending = _ending(_VALUES, stem) if _rank(file) else None
    if ending is None or ending[0]:
        keys.add((file.parent, ""))
    if ending := _ending(_POINTS, stem):
        keys.add((file.parent, ending[0]))
    keys.update((folder, stem) for folder, _ in _parallel_folders(_POINTS, file.parent))
    return keys


def _companion_keys(file: Path) -> list[tuple[tuple[Path, str], str]]:
    """Returns each shape that the file's path could refer to, with the word that says what the file holds."""
    stem, keys = shape_stem(file), []
    if file.suffix.lower() in LABEL_SUFFIXES:
        keys.append(((file.parent, stem), "labels"))
    if ending := _ending(_VALUES, stem):
        keys.append(((file.parent, ending[0]), ending[1]))
    return keys + [((folder, stem), word) for folder, word in _parallel_folders(_VALUES, file.parent)]


@functools.lru_cache(maxsize=64)
def _parallel_folders(words: str, folder: Path) -> list[tuple[Path, str]]:
    """Returns, for each name in the path that is one of `words`, the path with `*` in its place, and that name."""
    parts = folder.parts
    return [
        (Path(*parts[:depth], "*", *parts[depth + 1 :]), name)
        for depth, name in enumerate(parts)
        if re.fullmatch(words, name, re.IGNORECASE)
    ]


def _namesakes(files: Sequence[Path]) -> list[Path]:
    """Returns the tables that share a shape's folder and name, and are not that shape in another format."""
    by_name, pairs_by_kind = collections.defaultdict(list), collections.defaultdict(list)
    for file in files:
        by_name[file.parent, shape_stem(file)].append(file)
    for same_name in by_name.values():
        shape = min(same_name, key=_rank)
        for table in same_name:
            if _rank(table) > _rank(shape):
                pairs_by_kind[shape.suffix, table.suffix].append((shape, table))
    found = []
    for pairs in pairs_by_kind.values():
        # A sample that agrees speaks for its kind, which saves reading everything twice.
        verdicts = {_describes(*pair) for pair in spread(pairs)}
        if True in verdicts:
            found += [table for shape, table in pairs if verdicts == {True} or _describes(shape, table)]
    return found


def _describes(shape_file: Path, table: Path) -> bool:
    """Returns whether the table holds something other than points on the shape."""
    try:
        rows = read_rows(table).points
    except InputError as error:
        return not isinstance(error, UnavailableError)
    try:
        shape = read_rows(shape_file)
    except InputError:
        return False
    if len(rows) not in (len(shape.points), shape.faces is not None and len(shape.faces)):
        return False
    # The same shape fills the same box, whatever the order of its rows.
    boxes = [np.stack([np.fmin.reduce(points), np.fmax.reduce(points)]) for points in (shape.points, rows)]
    return bool(np.abs(boxes[0] - boxes[1]).max() > 0.02 * np.ptp(boxes[0], axis=0).max())
