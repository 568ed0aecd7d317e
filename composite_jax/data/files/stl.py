"""STL, binary and text. trimesh prints tracebacks for normals that it cannot parse, and normals are not needed."""

import re

import numpy as np

from composite_jax.data.files.counts import check_count, check_line_ends, check_surplus_bytes
from composite_jax.data.files.opening import ShapeFile
from composite_jax.data.files.text import number_table, plain_numbers, read_text
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError

_HEADER_BYTES = 84
_RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])


def read_stl(file: ShapeFile) -> Shape:
    """Reads a mesh with three points of its own for each triangle."""
    data = file.path.read_bytes()
    claimed = int.from_bytes(data[80:_HEADER_BYTES], "little")
    # A binary header may begin with "solid" too, but text in the place of its count claims gigabytes.
    has_keywords = re.search(rb"facet\s+normal|endsolid", data[:999].replace(b"\0", b"").lower())
    if has_keywords and len(data) < _HEADER_BYTES + _RECORD.itemsize * claimed:
        corners = _text_corners(plain_numbers(read_text(file.path)).lower())
    else:
        corners = _binary_corners(data, claimed)
    if not len(corners):
        raise InputError("holds no triangles")
    return Shape(corners, np.arange(len(corners)).reshape(-1, 3))


def _text_corners(text: str) -> np.ndarray:
    if "endsolid" not in text[-1000:]:
        raise InputError("is cut short: it does not end with endsolid")
    # Without the solids' names, in which any word may stand.
    text = re.sub(r"solid.*", "", text.replace("\r", "\n"))
    corners = number_table(re.findall(r"vertex(.*)", text), 3)
    if len(corners) != 3 * (text.count("endloop") or len(corners) // 3):
        raise InputError("has facets that do not have three vertices; export it again as triangles")
    return corners


def _binary_corners(data: bytes, claimed: int) -> np.ndarray:
    room, left_over = divmod(len(data) - _HEADER_BYTES, _RECORD.itemsize)
    # Writers that stream their triangles leave the count at zero.
    count = room if claimed == 0 and left_over == 0 else claimed
    check_count(count if room >= 0 else max(count, 1), room, "triangles")
    end = _HEADER_BYTES + count * _RECORD.itemsize
    tail = data[end:]
    # Some writers sign off with a few bytes or a line of text. Longer records would leave a byte or more for each.
    if len(tail) < min(count, _RECORD.itemsize) or re.fullmatch(rb"[ -~\s]+\0*", tail):
        check_line_ends(data, 0, end)
    else:
        check_surplus_bytes(data, _HEADER_BYTES, end)
    return np.frombuffer(data, _RECORD, count, _HEADER_BYTES)["corners"].astype(np.float64).reshape(-1, 3)
