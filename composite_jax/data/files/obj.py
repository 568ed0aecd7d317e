"""OBJ. trimesh renumbers the vertices, which would misplace their labels, so it is read here."""

import contextlib
import re

import numpy as np

from composite_jax.data.files.opening import ShapeFile
from composite_jax.data.files.polygons import Polygons, with_polygons
from composite_jax.data.files.text import number_table, read_lines
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError


def read_obj(file: ShapeFile) -> Shape:
    """Reads all groups as one mesh, or a cloud if there are no faces."""
    text = "\n".join(["", *read_lines(file.path)]).replace("\\\n", " ")
    vertices, normals, faces = (re.findall(rf"\n{keyword}(?!\S)(.*)", text) for keyword in ("v", "vn", "f"))
    if not vertices:
        raise InputError("holds no points")
    points = number_table(vertices, 3, more_allowed=True)
    if faces:
        return with_polygons(Shape(points), _polygons(faces, text))
    if "\nsurf " in text:
        raise InputError("holds the control points of curved surfaces, not a mesh; export it as polygons")
    return Shape(points, normals=number_table(normals, 3) if len(normals) == len(points) else None)


def _polygons(faces: list[str], text: str) -> Polygons:
    """Returns rows of the points, from indices that count from 1, or backwards from the last vertex so far."""
    faces = re.sub(r"/\S*", "", "\n".join(faces)).split("\n")
    with contextlib.suppress(ValueError):  # Faces of several sizes.
        table = np.loadtxt(faces, np.int64, ndmin=2) if all(map(str.strip, faces)) else np.zeros((0, 0))
        if table.shape[1] >= 3 and table.min() > 0:
            return table - 1
    is_vertex = np.array(re.findall(r"\n([vf])(?!\S)", text)) == "v"
    polygons: list[list[int]] = []
    for face, so_far in zip(faces, is_vertex.cumsum()[~is_vertex].tolist(), strict=True):
        try:
            indices = list(map(int, face.split()))
        except ValueError:
            indices = []
        # Two corners in the last face mean that the file was cut. Elsewhere they are an edge, which has no area.
        if len(indices) < (3 if len(polygons) == len(faces) - 1 else 1) or 0 in indices:
            raise InputError(f"is cut short or damaged: {'f' + face[:39]!r} is no face")
        polygons.append([index - 1 if index > 0 else index + so_far for index in indices])
    return polygons
