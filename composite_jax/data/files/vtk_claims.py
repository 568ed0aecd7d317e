"""What a VTK file claims to hold. VTK allocates that much before it reads any of it."""

import base64
import re

import numpy as np

from composite_jax.data.files.counts import check_count
from composite_jax.data.files.limits import check_points, check_unpacked
from composite_jax.errors import InputError

_SECTION = re.compile(
    rb"\n[ \t]*(POINTS|POLYGONS|CELLS|CELL_TYPES|VERTICES|LINES|TRIANGLE_STRIPS|POINT_DATA|CELL_DATA)((?:[ \t]+\d+)+)",
    re.IGNORECASE,
)
_FIELD_ARRAY = re.compile(rb"\n[A-Za-z_]\S* (\d+) (\d+) (?:float|double|int|long|short|char|unsigned_|vtk|string)")
_DATA_ARRAY = re.compile(rb"<(?:Data)?Array\s([^>]*)>\s*([\w+/=]{0,32})")


def check_legacy_claims(data: bytes) -> None:
    """Refuses a legacy file whose counts exceed its size, or that is a regular grid, whose points are not stored."""
    if re.search(rb"DATASET\s+(STRUCTURED_POINTS|RECTILINEAR_GRID)", data[:2000], re.IGNORECASE):
        raise InputError("is a grid of voxels, not a surface or a cloud; extract a surface from it first")
    for name, numbers in _SECTION.findall(data):
        check_count(max(map(int, numbers.split())), len(data), name.decode().lower())
    for components, tuples in _FIELD_ARRAY.findall(data):
        check_count(int(components) * int(tuples), len(data), "values")


def check_xml_claims(data: bytes, disk_bytes: int) -> None:
    """Refuses a VTP or VTU file whose counts, or whose compressed arrays, would take too much memory."""
    markup, _, appended = data.partition(b"<AppendedData")
    points = _total(b"NumberOfPoints", markup)
    check_points(points)
    cells = _total(b"NumberOf(?:Cells|Polys|Verts|Lines|Strips)", markup)
    widest = max(map(int, re.findall(rb"NumberOfComponents\s*=\s*[\"']\s*(\d+)", markup)), default=1)
    check_unpacked(8 * (cells + widest * (points + _total(b"NumberOfTuples", markup))), disk_bytes)
    if _attribute(b"compressor", markup[:2000]):
        check_unpacked(_unpacked_bytes(markup, appended), disk_bytes)


def _total(name: bytes, markup: bytes) -> int:
    return sum(map(int, re.findall(name + rb"\s*=\s*[\"']\s*(\d+)", markup)))


def _attribute(name: bytes, tag: bytes) -> bytes:
    match = re.search(name + rb"\s*=\s*[\"']\s*([^\"'\s]*)", tag)
    return match[1] if match else b""


def _unpacked_bytes(markup: bytes, appended: bytes) -> int:
    """A compressed array starts with its number of blocks, their size, and the size of the last if that differs."""
    order = ">" if _attribute(b"byte_order", markup[:2000]) == b"BigEndian" else "<"
    dtype = np.dtype(order + ("u8" if _attribute(b"header_type", markup[:2000]) == b"UInt64" else "u4"))
    first, total = appended.find(b"_") + 1, 0
    for tag, inline in _DATA_ARRAY.findall(markup):
        place = _attribute(b"format", tag)
        if place == b"ascii":
            continue
        offset = first + int(_attribute(b"offset", tag) or 0)
        start = appended[offset : offset + 32] if place == b"appended" else inline
        if place != b"appended" or _attribute(b"encoding", appended[:first]) != b"raw":
            start = base64.b64decode(start[: 4 * dtype.itemsize])
        blocks, size, last = np.frombuffer(start.ljust(3 * dtype.itemsize, b"\0"), dtype, 3).tolist()
        total += max(blocks - 1, 0) * size + (last or size) * (blocks > 0)
    return total
