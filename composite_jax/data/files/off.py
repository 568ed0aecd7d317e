"""OFF. trimesh splits polygons into fans, which is wrong for concave ones, so it is read here."""

import re

from composite_jax.data.files.counts import check_count, check_surplus_lines
from composite_jax.data.files.opening import ShapeFile
from composite_jax.data.files.polygons import counted_polygons, with_polygons
from composite_jax.data.files.text import number_table, read_lines
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError


def read_off(file: ShapeFile) -> Shape:
    """Reads a mesh, or a cloud if there are no faces. Colours are ignored."""
    with file.path.open("rb") as stream:
        if re.match(rb"\w*OFF\s+BINARY", stream.read(40)):
            raise InputError("is binary OFF, which is not read; save it as text OFF, PLY or STL")
    lines = read_lines(file.path)
    header = re.match(r"(?:ST)?C?(N?)OFF\s*(.*)", lines[0]) if lines else None
    if header is None:
        raise InputError("does not begin with OFF")
    # ModelNet puts the counts straight after the keyword.
    count_line, body = (header[2], lines[1:]) if header[2] else ("".join(lines[1:2]), lines[2:])
    counts = re.match(r"(\d+)\s+(\d+)(?:\s+(\d+))?(?!\S)", count_line)
    if counts is None:
        raise InputError("is cut short or damaged: the numbers of vertices and faces do not follow OFF")
    vertices, faces, edges = map(int, counts.groups("0"))
    width = 6 if header[1] else 3
    if len(body) != vertices + faces:
        body = _one_record_a_line([count_line[counts.end() :], *body], vertices, width, faces) or body
    check_count(vertices, len(body), "vertices")
    check_count(faces, len(body) - vertices, "faces")
    surplus = body[vertices + faces :]
    if len(surplus) != edges or any(len(line.split()) != 2 for line in surplus):
        check_surplus_lines(surplus)
    if vertices == 0:
        raise InputError("holds no points")
    table = number_table(body[:vertices], width, more_allowed=True)
    cloud = Shape(table[:, :3], normals=table[:, 3:] if header[1] else None)
    return with_polygons(cloud, counted_polygons(body[vertices : vertices + faces]))


def _one_record_a_line(body: list[str], vertices: int, width: int, faces: int) -> list[str] | None:
    """Returns the records of a file that breaks its lines anywhere, or None unless they use up its numbers exactly."""
    words = " ".join(body).split()
    place = vertices * width
    if place > len(words):
        return None
    records = [" ".join(words[start : start + width]) for start in range(0, place, width)]
    for _ in range(faces):
        if place >= len(words) or not words[place].isdecimal():
            return None
        end = place + 1 + int(words[place])
        records.append(" ".join(words[place:end]))
        place = end
    return records if place == len(words) else None
