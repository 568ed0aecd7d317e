"""Deciding whether a folder is for classification or for segmentation, by looking for segment labels."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from composite_jax.data.files import read_rows, shape_suffix
from composite_jax.data.shape import Shape
from composite_jax.data.sources.notes import some
from composite_jax.data.sources.sampling import spread
from composite_jax.data.sources.segment_labels import LabelRule, has_fractions, labels_of, polygon_count, with_labels
from composite_jax.data.sources.source import CLASSIFICATION, SEGMENTATION, Wanted, task_flag
from composite_jax.errors import InputError, UnavailableError

_WITHOUT_COLUMNS = (".stl", ".off", ".obj", ".step", ".stp", ".3mf", ".gltf", ".glb")
_FEW_SEGMENTS = 16
_MOST_COMPARED = 20_000


class _Look(NamedTuple):
    """A look at one file of the sample.

    Attributes:
        labelled: whether it has a label file, or a column with the name of labels.
        uniform: whether all its labels are the same.
        on_faces: whether the labels are for faces.
        fits_both: whether its label file could be for either vertices or faces.
        problem: why its labels cannot be used, if that is so.
        measured: whether the problem is that they look like measurements.
        columns: its further columns, if it has no labels.
        unnamed_labels: whether its only further column has no name, but unmistakably holds labels.
        unreadable: why the file could not be read, if that is so.
    """

    labelled: bool = False
    uniform: bool = False
    on_faces: bool = False
    fits_both: bool = False
    problem: str = ""
    measured: bool = False
    columns: tuple[str, ...] = ()
    unnamed_labels: bool = False
    unreadable: InputError | None = None


def choose_label_rule(
    files: Sequence[Path], label_files: Mapping[Path, Path], has_classes: bool, wanted: Wanted, notes: list[str]
) -> LabelRule | None:
    """Returns where the segment labels are if the task is segmentation, and None if no such task is meant.

    It judges by a sample of the files. A file outside the sample that lacks labels is reported when it is loaded.
    """
    if wanted.task == CLASSIFICATION:
        if wanted.part_labels:
            raise InputError(f"data.part_labels is for segmentation. Leave it out, or pass {task_flag(SEGMENTATION)}.")
        return None
    rule = LabelRule(wanted.part_labels, wanted.scalars)
    with_columns = [file for file in files if shape_suffix(file) not in _WITHOUT_COLUMNS and file not in label_files]
    sample = [*spread([file for file in files if file in label_files]), *spread(with_columns)]
    looks = [_look(file, label_files.get(file), rule) for file in sample]
    labelled = [look for look in looks if look.labelled]
    measured = 2 * sum(look.measured for look in labelled) > len(labelled)
    problem = next((look.problem for look in labelled if look.problem and look.measured == measured), "")

    if has_classes and wanted.task != SEGMENTATION and not wanted.part_labels:
        if labelled and not measured:
            raise InputError(
                "The shapes have both classes and labels on their points or faces. "
                f"Pass {task_flag(CLASSIFICATION)} to learn the classes, or {task_flag(SEGMENTATION)}."
            )
        return None
    if measured or (labelled and all(look.problem for look in labelled)):
        raise InputError(problem)
    if labelled:
        if wanted.task == "auto" and not wanted.part_labels and all(look.uniform for look in labelled):
            raise InputError(
                "Each shape has the same label on all its points, which may be its class. "
                f"Give classes by sub-folders or a label sheet, or pass {task_flag(SEGMENTATION)}."
            )
        if all(look.fits_both for look in labelled):
            notes.append("The meshes have as many faces as vertices. Their label files are taken to be for vertices.")
        return rule._replace(prefer_faces=any(look.on_faces for look in labelled))
    return _rule_for_unnamed(looks, rule, notes)


def _rule_for_unnamed(looks: list[_Look], rule: LabelRule, notes: list[str]) -> LabelRule | None:
    """Accepts a column without a name if it is unmistakably the labels, and otherwise says how to name one."""
    failures = [look.unreadable for look in looks if look.unreadable]
    if failures and len(failures) == len(looks):
        raise failures[0]
    columns = sorted({name for look in looks for name in look.columns})
    if rule.column:
        found = f"They have {some(columns)}" if columns else "They have only coordinates"
        raise InputError(f"The shapes have no column {rule.column!r}, which data.part_labels names. {found}.")
    if len(columns) == 1 and 2 * sum(look.unnamed_labels for look in looks) > len(looks):
        notes.append(f"The segment labels are taken from {columns[0]}, which has no name in the files.")
        return rule._replace(column=columns[0])
    if columns:
        choice = columns[0] if len(columns) == 1 else "NAME"
        notes.append(f"If a column ({some(columns)}) holds segment labels, pass --config.data.part_labels={choice}.")
    return None


def _look(file: Path, label_file: Path | None, rule: LabelRule) -> _Look:
    try:
        shape = read_rows(file)
    except InputError as error:
        return _Look(unreadable=error)
    try:
        shape = with_labels(shape, file, label_file, rule)
    except UnavailableError:
        raise
    except InputError as error:
        return _Look(labelled=True, problem=str(error))
    labels = labels_of(shape)
    if labels is None:
        columns = tuple(name for name in shape.scalars | shape.face_scalars if name not in rule.inputs)
        return _Look(columns=columns, unnamed_labels=_has_unnamed_labels(shape, columns))
    on_faces = shape.parts is None
    places = shape.points[shape.faces].mean(1) if on_faces else shape.points
    if has_fractions(labels):
        reason = "are not whole numbers"
    elif (count := len(np.unique(labels[labels >= 0]))) > _FEW_SEGMENTS and _coherence(places, labels) < 0.25:
        reason = f"take {count} values that change from point to point"
    else:
        fits_both = label_file is not None and polygon_count(shape) == len(shape.points)
        return _Look(labelled=True, uniform=count == 1, on_faces=on_faces, fits_both=fits_both)
    problem = (
        f"{file}: its labels {reason}, so they look like measurements. Give each segment one whole number, "
        "or name the right column with --config.data.part_labels=NAME."
    )
    return _Look(labelled=True, problem=problem, measured=True)


def _has_unnamed_labels(shape: Shape, columns: Sequence[str]) -> bool:
    """Returns whether a lone unnamed column holds a few whole numbers, each of which fills a region."""
    if len(columns) != 1 or not re.fullmatch(r"column_\d+", columns[0]):
        return False
    values = shape.scalars[columns[0]]
    few = not has_fractions(values) and 2 <= len(np.unique(values[values >= 0])) < _FEW_SEGMENTS
    return few and _coherence(shape.points, values) > 0.5


def _coherence(points: np.ndarray, labels: np.ndarray) -> float:
    """Returns how often nearest neighbours share their label: 1 if always, and 0 if no more often than by chance."""
    from scipy.spatial import KDTree  # Few folders need it, and it slows every start.

    rows = np.flatnonzero((labels >= 0) & np.isfinite(points).all(1))
    rows = rows[:: 1 + len(rows) // _MOST_COMPARED]
    # A repeated point would be its own neighbour.
    points, first = np.unique(points[rows], axis=0, return_index=True)
    labels = labels[rows][first]
    shares = np.unique(labels, return_counts=True)[1] / max(len(labels), 1)
    if len(shares) < 2:
        return 1.0
    agreement = np.mean(labels[KDTree(points).query(points, 2)[1][:, 1]] == labels)
    chance = np.sum(shares**2)
    return float((agreement - chance) / (1 - chance))
