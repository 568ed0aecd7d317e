"""`predict`, `embed` and `duplicates` on files. Each names and skips bad ones, and returns how many there were."""

import collections
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from composite_jax.cli.inputs import Inputs
from composite_jax.cli.outputs import csv_writer, path_cell, text_cell, write_labelled_ply
from composite_jax.data.files import read_rows, read_shape
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError, naming
from composite_jax.inference.predictor import Predictor, warn_if_unfamiliar
from composite_jax.matching.comparison import Surface, surface
from composite_jax.matching.duplicates import find_duplicates

T = TypeVar("T")


def _stream(model: Predictor, run: Callable[[Iterator[Any]], Iterator[T]], inputs: Inputs) -> Iterator[tuple[Path, T]]:
    files: collections.deque[Path] = collections.deque()

    def examples() -> Iterator[dict[str, np.ndarray]]:
        for file, example in inputs.each(model.example):
            files.append(file)
            yield example

    return ((files.popleft(), result) for result in run(examples()))


def predict_files(model: Predictor, paths: Sequence[str], output: Path | None, head: str, category: str | None) -> int:
    head, inputs = model.head_name(head), Inputs(paths, output)
    if model.info.segments:
        _segment_files(model, inputs, output, head, category)
        return inputs.failed
    if output and output.suffix.lower() == ".ply":
        raise InputError("This run classifies whole shapes, so its output is CSV.")
    with csv_writer(output, ["file", "label", "probability"]) as writer:
        for file, found in _stream(model, functools.partial(model.predictions, head=head), inputs):
            warn_if_unfamiliar(found, file)
            chances = found.probabilities[head]
            writer.writerow([path_cell(file), text_cell(model.class_names[chances.argmax()]), f"{chances.max():.4f}"])
    return inputs.failed


def _segment_files(model: Predictor, inputs: Inputs, output: Path | None, head: str, category: str | None) -> None:
    """To CSV; to one PLY; or, if `output` has no suffix, to a folder of them."""
    model.category_arrays(category)

    def segment(file: Path) -> tuple[Shape, np.ndarray]:
        shape = read_rows(file)
        return shape, model.segment(shape, category, head, name=str(file))

    if output is None or output.suffix.lower() not in ("", ".ply"):
        with csv_writer(output, ["file", "point", "label"]) as writer:
            for file, (_, labels) in inputs.each(segment, parallel=False):
                writer.writerows(zip(itertools.repeat(path_cell(file)), itertools.count(), labels.tolist()))
        return
    if output.suffix and len(inputs.files) > 1:
        raise InputError(f"{output} can hold one shape. For {len(inputs.files)}, give a folder as --output.")
    root = os.path.commonpath([file.absolute().parent for file in inputs.files])
    for file, (shape, labels) in inputs.each(segment, parallel=False):
        target = output if output.suffix else output / f"{file.absolute().relative_to(root)}.labelled.ply"
        target.parent.mkdir(parents=True, exist_ok=True)
        write_labelled_ply(target, shape, labels)


def embed_files(model: Predictor, paths: Sequence[str], output: Path) -> int:
    inference, inputs = model.embeddings, Inputs(paths, output)
    results = list(_stream(model, functools.partial(inference, model.variables), inputs))
    if results:
        with output.open("wb") as file:
            np.savez(file, files=[str(path) for path, _ in results], embeddings=np.stack([row for _, row in results]))
    return inputs.failed


def duplicate_files(model: Predictor | None, paths: Sequence[str], output: Path | None) -> int:
    inputs = Inputs(paths, output)
    embed = functools.partial(model.embeddings, model.variables) if model else None

    def describe(file: Path) -> tuple[Surface, dict[str, np.ndarray]]:
        shape = read_shape(file)
        with naming(file):
            return surface(shape), model.example(shape) if model else {}

    described = dict(inputs.each(describe))
    files, surfaces = list(described), [shape for shape, _ in described.values()]
    embeddings = np.array(list(embed(example for _, example in described.values()))) if embed else None
    with csv_writer(output, ["file_a", "file_b", "distance", "verdict"]) as writer:
        for first, second, distance, verdict in find_duplicates(surfaces, embeddings):
            writer.writerow([path_cell(files[first]), path_cell(files[second]), f"{distance:.5f}", verdict])
    return inputs.failed
