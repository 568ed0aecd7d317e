"""Writing answers: CSV that stays text in a spreadsheet, and coloured PLY."""

import contextlib
import csv
import io
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from composite_jax.data.shape import Shape
from composite_jax.evaluation.palette import deviation_colours, label_colours
from composite_jax.storage.outputs import writing_output
from composite_jax.storage.signatures import DEVIATION_COMMENT, PLY_COMMENT

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def text_cell(text: str) -> str:
    """Returns the text, with an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not re.fullmatch(r"[-+]?\d+(\.\d+)?", text) else text


def path_cell(path: object) -> str:
    """Returns the path as text that a spreadsheet would not run, and that is still a valid path."""
    return f"./{path}" if _FORMULA.match(str(path)) else str(path)


@contextlib.contextmanager
def csv_writer(output: Path | None, header: Sequence[str]) -> Iterator[Any]:
    """Yields a writer to standard output, or to a file that replaces `output` once it is whole."""
    with contextlib.ExitStack() as stack:
        file: Any = sys.stdout
        if output:
            binary = stack.enter_context(writing_output(output, ".csv"))
            file = io.TextIOWrapper(binary, "utf-8", "surrogateescape", newline="")
            stack.callback(file.detach)  # This flushes the text, and leaves closing to the file's owner.
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        yield writer


def write_labelled_ply(path: Path, shape: Shape, labels: np.ndarray) -> None:
    _write_ply(path, shape, label_colours(labels), "label", labels, PLY_COMMENT)


def write_deviation_ply(path: Path, shape: Shape, deviations: np.ndarray) -> float:
    """Returns the deviation from which on points are red."""
    colours, highest = deviation_colours(deviations)
    _write_ply(path, shape, colours, "deviation", deviations, DEVIATION_COMMENT)
    return highest


def _write_ply(path: Path, shape: Shape, colours: np.ndarray, name: str, values: np.ndarray, comment: str) -> None:
    """Writes every row with its colour and value, and any faces. Survey coordinates need the double precision."""
    kind, code = ("int", "<i4") if values.dtype.kind == "i" and values.max() < 2**31 else ("double", "<f8")
    vertices = np.empty(len(values), [("position", "<f8", 3), ("colour", "u1", 3), ("value", code)])
    vertices["position"], vertices["colour"], vertices["value"] = shape.points, 255 * colours, values
    corners = np.zeros((0, 3)) if shape.faces is None else shape.faces
    faces = np.empty(len(corners), [("size", "u1"), ("corners", "<i4", 3)])
    faces["size"], faces["corners"] = 3, corners
    header = [
        "ply",
        "format binary_little_endian 1.0",
        comment,
        f"element vertex {len(vertices)}",
        *(f"property double {axis}" for axis in "xyz"),
        *(f"property uchar {colour}" for colour in ("red", "green", "blue")),
        f"property {kind} {name}",
        *([f"element face {len(faces)}", "property list uchar int vertex_indices"] if len(faces) else []),
        "end_header\n",
    ]
    with writing_output(path, ".ply") as file:
        file.writelines(["\n".join(header).encode(), vertices.data, faces.data])
