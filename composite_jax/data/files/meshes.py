"""STL, OFF and OBJ.

trimesh reads STL. It splits polygons into fans, which is wrong for concave ones, and renumbers an OBJ's vertices,
which would misplace per-vertex labels, so the other two are read here.
"""

import contextlib
import io
import re
from pathlib import Path

import numpy as np

from composite_jax.data.files.columns import check_count
from composite_jax.data.files.polygons import counted_polygons, triangulate
from composite_jax.data.files.text import read_lines, read_text
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError


def read_stl(path: Path) -> Shape:
    from trimesh.exchange import stl

    data = path.read_bytes()
    claimed = int.from_bytes(data[80:84], "little")
    # A binary header may begin with "solid" too, but text in the place of its count claims gigabytes.
    if len(data) < 84 + 50 * claimed and re.search(rb"facet\s+normal|endsolid", data[:999].replace(b"\0", b"").lower()):
        text = read_text(path).lower()
        if "endsolid" not in text[-1000:]:
            raise InputError("is cut short: it does not end with endsolid")
        # Without their names, since trimesh would take words in them for keywords.
        solid = re.sub(r"(end)?solid.*", "", text)
        mesh = stl.load_stl_ascii(io.BytesIO(f"solid\n{solid}\nendsolid".encode())) if "vertex" in solid else {}
    else:
        check_count(max(claimed, 1) if len(data) < 84 else claimed, max(len(data) - 84, 0) // 50, "triangles")
        mesh = stl.load_stl_binary(io.BytesIO(data[: 84 + 50 * claimed])) if claimed else {}
    if "faces" not in mesh:
        raise InputError("holds no triangles")
    return Shape(mesh["vertices"].astype(np.float64), mesh["faces"])


def read_off(path: Path) -> Shape:
    lines = read_lines(path)
    header = re.match(r"(?:ST)?C?(N?)OFF\s*(.*)", lines[0]) if lines else None
    if header is None:
        raise InputError("does not begin with OFF")
    # ModelNet puts the counts straight after the keyword.
    counts, body = (header[2], lines[1:]) if header[2] else (lines[1], lines[2:])
    vertices, faces = map(int, counts.split()[:2])
    check_count(vertices, len(body), "vertices")
    check_count(faces, len(body) - vertices, "faces")
    if vertices <= 0:
        raise InputError("holds no points")
    table = np.loadtxt(body[:vertices], usecols=range(6 if header[1] else 3), ndmin=2)
    triangles = triangulate(table[:, :3], counted_polygons(body[vertices : vertices + faces]))
    return Shape(table[:, :3], triangles, table[:, 3:] if header[1] else None)


def read_obj(path: Path) -> Shape:
    text = "\n".join(["", *read_lines(path)]).replace("\\\n", " ")
    vertices, normals, faces = (re.findall(rf"\n{keyword}(?!\S)(.*)", text) for keyword in ("v", "vn", "f"))
    if not vertices:
        raise InputError("holds no points")
    points = np.loadtxt(vertices, usecols=range(3), ndmin=2)
    if not faces:
        return Shape(points, normals=np.loadtxt(normals, ndmin=2) if len(normals) == len(points) else None)
    return Shape(points, triangulate(points, _obj_polygons(faces, text)))


def _obj_polygons(faces: list[str], text: str) -> list[list[int]] | np.ndarray:
    """Indices count from 1, or backwards from the last vertex so far."""
    faces = re.sub(r"/\S*", "", "\n".join(faces)).split("\n")
    with contextlib.suppress(ValueError):  # Faces of several sizes.
        table = np.loadtxt(faces, np.int64, ndmin=2) if all(map(str.strip, faces)) else np.zeros((0, 0))
        if table.shape[1] >= 3 and table.min() > 0:
            return table - 1
    is_vertex = np.array(re.findall(r"\n([vf])(?!\S)", text)) == "v"
    polygons = []
    for face, so_far in zip(faces, is_vertex.cumsum()[~is_vertex].tolist(), strict=True):
        indices = list(map(int, face.split()))
        if len(indices) < 3 or 0 in indices:
            raise InputError(f"is cut short or damaged: {'f' + face[:39]!r} is no face")
        polygons.append([index - 1 if index > 0 else index + so_far for index in indices])
    return polygons
