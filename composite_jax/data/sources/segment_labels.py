"""Reading the segment label of each point or face, from a column or from a file beside the shape."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from composite_jax.data.files import read_rows
from composite_jax.data.files.text import read_lines
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError, UnavailableError, naming

_USUAL_NAME = re.compile(r"(scalar_)?(labels?|parts?|seg|segments?)", re.IGNORECASE)


class LabelRule(NamedTuple):
    """Where a folder keeps its segment labels.

    Attributes:
        column: the column that holds them. If it is empty, a label file does, or else a column with a usual name.
        inputs: columns that are inputs to the network, and so not labels.
        prefer_faces: whether a label file is for the faces of a mesh that has as many faces as vertices.
    """

    column: str = ""
    inputs: Sequence[str] = ()
    prefer_faces: bool = False


def read_labelled(file: Path, label_file: Path | None, rule: LabelRule) -> Shape:
    """Reads a shape with its `parts` or `face_parts`, or raises an `InputError` that says why it has none."""
    shape = with_labels(read_rows(file), file, label_file, rule)
    labels = labels_of(shape)
    if labels is None:
        raise InputError(f"{file}: has no label for each point or face")
    if has_fractions(labels):
        raise InputError(f"{file}: its labels are not all whole numbers")
    return shape


def with_labels(shape: Shape, file: Path, label_file: Path | None, rule: LabelRule) -> Shape:
    """Returns the shape from `file` with the labels that the rule finds, or unchanged if it finds none."""
    if label_file and not rule.column:
        with naming(f"{file}: {label_file.name}"):
            return _with_listed_labels(shape, _read_label_file(label_file), rule.prefer_faces)
    columns = list(shape.scalars | shape.face_scalars)
    usual = [name for name in columns if _USUAL_NAME.fullmatch(name) and name not in rule.inputs]
    names = [name for name in columns if name == rule.column] if rule.column else usual
    if len(names) > 1:
        raise InputError(
            f"{file}: {' and '.join(names)} could each be the labels. Pass --config.data.part_labels={names[0]}, "
            "or another."
        )
    if not names:
        return shape
    if names[0] in shape.scalars:
        return dataclasses.replace(shape, parts=shape.scalars[names[0]])
    return dataclasses.replace(shape, face_parts=shape.face_scalars[names[0]])


def labels_of(shape: Shape) -> np.ndarray | None:
    """Returns the labels of the shape's points or of its faces, whichever it has."""
    return shape.face_parts if shape.parts is None else shape.parts


def has_fractions(labels: np.ndarray) -> bool:
    """Returns whether any label is neither a whole number nor NaN, which means unlabelled."""
    return labels.dtype.kind == "f" and bool((np.isinf(labels) | (np.floor(labels) < labels)).any())


def polygon_count(shape: Shape) -> int:
    """Returns how many faces the shape's file has, before they were cut into triangles."""
    if shape.face_origins is not None:
        return int(shape.face_origins.max(initial=-1)) + 1
    return 0 if shape.faces is None else len(shape.faces)


def _with_listed_labels(shape: Shape, labels: np.ndarray, prefer_faces: bool) -> Shape:
    polygons, fits_points = polygon_count(shape), len(labels) == len(shape.points)
    if 0 < len(labels) == polygons and (prefer_faces or not fits_points):
        origins = slice(None) if shape.face_origins is None else shape.face_origins
        return dataclasses.replace(shape, face_parts=labels[origins])
    if not fits_points:
        faces = f" and {polygons:,} faces" if polygons else ""
        raise InputError(f"has {len(labels):,} labels for {len(shape.points):,} points{faces}")
    return dataclasses.replace(shape, parts=labels)


def _read_label_file(path: Path) -> np.ndarray:
    try:
        return _read_array(path) if path.suffix.lower() == ".npy" else _parse_labels(read_lines(path))
    except OSError as error:
        raise UnavailableError(error.strerror or "cannot be read") from error


def _read_array(path: Path) -> np.ndarray:
    try:
        labels = np.lib.format.open_memmap(path, "r").squeeze()
    except ValueError as error:
        raise InputError("is not a whole NPY file of plain numbers") from error
    if labels.ndim != 1 or labels.dtype.kind not in "biuf":
        raise InputError("must hold one whole number for each point or face")
    return np.array(labels)


def _parse_labels(lines: list[str]) -> np.ndarray:
    cells = re.split(r"[\s,;]+", lines[0]) if len(lines) == 1 else lines
    cells = [bare for cell in cells if (bare := cell.strip("\"',; \t"))]
    if all(cell.isdecimal() and len(cell) < 19 for cell in cells):
        return np.array(cells, np.int64)  # Exact, however large the labels are.
    labels = np.empty(len(cells))
    for row, cell in enumerate(cells):
        try:
            labels[row] = float(cell.replace("−", "-"))
        except ValueError:
            raise InputError(
                f"has {cell[:40]!r} as label {row + 1}. Write one whole number a line, and -1 for unlabelled"
            ) from None
    return labels
