"""Writing answers: CSV that stays text in a spreadsheet, and coloured PLY."""

import contextlib
import csv
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from composite_jax.data.shape import Shape
from composite_jax.evaluation.palette import label_colours

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def text_cell(text: str) -> str:
    """With an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not re.fullmatch(r"[-+]?\d+(\.\d+)?", text) else text


def path_cell(path: object) -> str:
    """The same for a path, which stays valid."""
    return f"./{path}" if _FORMULA.match(str(path)) else str(path)


@contextlib.contextmanager
def csv_writer(output: Path | None, header: Sequence[str]) -> Iterator[Any]:
    """To `output`, or else to standard output."""
    with contextlib.ExitStack() as stack:
        file = (
            stack.enter_context(output.open("w", encoding="utf-8", errors="surrogateescape", newline=""))
            if output
            else sys.stdout
        )
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        yield writer


def write_labelled_ply(path: Path, shape: Shape, labels: np.ndarray) -> None:
    """Every row with its colour and `label`, in double precision, which survey coordinates need; and any faces."""
    vertices = np.empty(len(labels), [("position", "<f8", 3), ("colour", "u1", 3), ("label", "<i4")])
    vertices["position"], vertices["colour"], vertices["label"] = shape.points, 255 * label_colours(labels), labels
    corners = np.zeros((0, 3)) if shape.faces is None else shape.faces
    faces = np.empty(len(corners), [("size", "u1"), ("corners", "<i4", 3)])
    faces["size"], faces["corners"] = 3, corners
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(vertices)}",
        *(f"property double {axis}" for axis in "xyz"),
        *(f"property uchar {colour}" for colour in ("red", "green", "blue")),
        "property int label",
        *([f"element face {len(faces)}", "property list uchar int vertex_indices"] if len(faces) else []),
        "end_header\n",
    ]
    with path.open("wb") as file:
        file.writelines(["\n".join(header).encode(), vertices.data, faces.data])
