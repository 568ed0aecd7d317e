"""STL, OFF and OBJ.

trimesh reads STL. It splits polygons into fans, which is wrong for concave ones, and renumbers an OBJ's vertices,
which would misplace per-vertex labels, so the other two are read here.
"""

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
    rows: dict[str, list[str]] = {"v": [], "vn": []}
    polygons, pending = [], ""
    for line in read_lines(path):
        if line.endswith("\\"):
            pending += line[:-1] + " "
            continue
        (keyword, *rest), pending = (pending + line).split(None, 1), ""
        if keyword in rows:
            rows[keyword].append("".join(rest))
        elif keyword == "f":
            indices = [int(corner.partition("/")[0]) for corner in "".join(rest).split()]
            if len(indices) < 3 or 0 in indices:
                raise InputError(f"is cut short or damaged: {line[:40]!r} is no face")
            polygons.append([index - 1 if index > 0 else index + len(rows["v"]) for index in indices])
    if not rows["v"]:
        raise InputError("holds no points")
    points = np.loadtxt(rows["v"], usecols=range(3), ndmin=2)
    has_normals = not polygons and len(rows["vn"]) == len(points)
    return Shape(points, triangulate(points, polygons), np.loadtxt(rows["vn"], ndmin=2) if has_normals else None)
