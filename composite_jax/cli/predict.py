"""The `predict` command."""

import itertools
import os
from pathlib import Path

import numpy as np

import composite_jax as cj
from composite_jax.cli.inputs import Inputs
from composite_jax.cli.outputs import csv_writer, path_cell, text_cell, write_labelled_ply
from composite_jax.data.files import read_rows
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError, attempting
from composite_jax.inference.predictor import Predictor, warn_of_unfamiliar_pose
from composite_jax.storage.outputs import check_output
from composite_jax.storage.signatures import CLASS_COLUMNS, SEGMENT_COLUMNS
from composite_jax.tasks import Classification


def run(workdir: str, paths: list[str], output: Path | None, head: str, category: str | None, top: int) -> None:
    model = cj.load(workdir)
    with Inputs(paths) as inputs:
        if model.task == Classification.name:
            if category is not None:
                raise InputError("--category is for runs that label segments. This one finds the class itself.")
            _write_classes(model, inputs, output, head, top)
        elif top > 1:
            raise InputError("--top is for runs that name classes. This one labels segments.")
        else:
            _write_segments(model, inputs, output, head, category)


def _write_classes(model: Predictor, inputs: Inputs, output: Path | None, head: str, top: int) -> None:
    predictions = model.predict_each(inputs.files, head)
    with csv_writer(output, CLASS_COLUMNS) as writer:
        for file, found in inputs.usable(predictions):
            if found.unfamiliar:
                warn_of_unfamiliar_pose(file)
            for label in np.argsort(-found.probabilities, kind="stable")[:top]:
                name, chance = text_cell(model.class_names[label]), f"{found.probabilities[label]:.4f}"
                writer.writerow([path_cell(file), name, chance, " ".join(found.notes)])


def _write_segments(model: Predictor, inputs: Inputs, output: Path | None, head: str, category: str | None) -> None:
    """Writes CSV; one PLY; or, if `output` is a folder or has no suffix, a PLY for each file."""
    label = model.segmenter(category, head)

    def read_and_label(file: Path) -> tuple[Shape, np.ndarray]:
        shape = read_rows(file)
        return shape, label(shape, str(file))

    labelled = inputs.usable(map(attempting(read_and_label), inputs.files))
    if output is None or not (output.is_dir() or output.suffix.lower() in ("", ".ply")):
        with csv_writer(output, SEGMENT_COLUMNS) as writer:
            for file, (_, labels) in labelled:
                writer.writerows(zip(itertools.repeat(path_cell(file)), itertools.count(), labels.tolist()))
        return
    targets = _ply_targets(inputs.files, output)
    for target in targets.values():
        check_output(target, ".ply")
    for file, (shape, labels) in labelled:
        write_labelled_ply(targets[file], shape, labels)


def _ply_targets(files: list[Path], output: Path) -> dict[Path, Path]:
    if output.suffix and not output.is_dir():
        if len(files) > 1:
            raise InputError(f"{output} can hold one shape. For {len(files)}, give a folder as --output.")
        return {files[0]: output}
    if output.is_file():
        raise InputError(f"{output} is a file, where a folder is needed. Choose another --output.")
    places = {file: Path(os.path.abspath(file)) for file in files}  # noqa: PTH100 - without `..`, and with links kept.
    root = os.path.commonpath([place.parent for place in places.values()])
    return {file: output / f"{place.relative_to(root)}.labelled.ply" for file, place in places.items()}
