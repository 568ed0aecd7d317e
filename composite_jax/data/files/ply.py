"""PLY. trimesh takes all faces of a binary file to have as many corners as the first, so records are read here."""

import re
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from composite_jax.data.files.columns import check_count, shape_from_columns
from composite_jax.data.files.polygons import counted_polygons, triangulate
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError

_C_TYPES = dict(zip(("char", "uchar", "short", "ushort", "int", "uint", "float", "double"), "bBhHiIfd", strict=True))
_PLURALS = {"vertex": "vertices", "face": "faces"}


class _Element(NamedTuple):
    """`properties` maps each name to its type code, which for a list follows the code of its count."""

    name: str
    size: int
    properties: dict[str, list[str]]


def read_ply(path: Path) -> Shape:
    data = path.read_bytes()
    end = re.search(rb"^end_header[ \t]*(\r\n|\n|\r)", data, re.MULTILINE)
    if end is None:
        raise InputError("has no whole PLY header")
    encoding, elements = _parse_header(data[: end.start()].decode("latin-1"))
    if encoding == "ascii":
        tables = _read_ascii(elements, data[end.end() :].decode("latin-1"))
    else:
        tables = _read_binary(elements, memoryview(data)[end.end() :], "<" if "little" in encoding else ">")
    if "vertex" not in tables:
        raise InputError("holds no points")
    cloud = shape_from_columns(tables["vertex"])
    corners: Any = next(
        (values for name, values in tables.get("face", {}).items() if name.startswith("vertex_ind")), []
    )
    return Shape(cloud.points, triangulate(cloud.points, corners), cloud.normals, cloud.scalars)


def _parse_header(header: str) -> tuple[str, list[_Element]]:
    encoding, elements = "ascii", []
    for keyword, *words in filter(None, map(str.split, header.splitlines())):
        if keyword == "format":
            encoding = words[0]
        elif keyword == "element":
            elements.append(_Element(words[0], int(words[1]), {}))
        elif keyword == "property":
            types = [word for word in words[:-1] if word != "list"]
            elements[-1].properties[words[-1]] = [_C_TYPES.get(name) or np.dtype(name).char for name in types]
    return encoding, [element for element in elements if element.size]


def _read_ascii(elements: list[_Element], text: str) -> dict[str, dict[str, Any]]:
    lines = [line for line in text.splitlines() if line.strip()]
    tables: dict[str, dict[str, Any]] = {}
    for name, size, properties in elements:
        check_count(size, len(lines), _PLURALS.get(name, name))
        rows, lines = lines[:size], lines[size:]
        lists = [column for column, codes in enumerate(properties.values()) if len(codes) > 1]
        if name == "vertex" and not lists:
            tables[name] = dict(zip(properties, np.loadtxt(rows, ndmin=2).T, strict=True))
        elif name == "face" and lists:
            rows = [row.split(None, lists[0])[-1] for row in rows]
            tables[name] = {list(properties)[lists[0]]: counted_polygons(rows)}
    return tables


def _read_binary(elements: list[_Element], data: memoryview, order: str) -> dict[str, dict[str, Any]]:
    tables = {}
    for element in elements:
        shortest = sum(struct.calcsize(order + codes[0]) for codes in element.properties.values())
        check_count(element.size, len(data) // shortest, _PLURALS.get(element.name, element.name))
        tables[element.name], used = _uniform_records(element, data, order) or _walk(element, data, order)
        data = data[used:]
    return tables


def _uniform_records(element: _Element, data: memoryview, order: str) -> tuple[dict[str, Any], int] | None:
    """All records at once, if each list is as long as in the first."""
    first = _walk(element._replace(size=1), data, order)[0]
    fields: list[tuple] = []
    lengths = {f"{name} length": len(first[name][0]) for name, codes in element.properties.items() if len(codes) > 1}
    for name, codes in element.properties.items():
        counted = [(f"{name} length", order + codes[0]), (name, order + codes[-1], (len(first[name][0]),))]
        fields += counted if len(codes) > 1 else [(name, order + codes[0])]
    if len(data) < element.size * np.dtype(fields).itemsize:
        return None
    records = np.frombuffer(data, fields, element.size)
    if any((records[name] != length).any() for name, length in lengths.items()):
        return None
    return {name: records[name] for name in element.properties}, records.nbytes


def _walk(element: _Element, data: memoryview, order: str) -> tuple[dict[str, Any], int]:
    columns: dict[str, list[tuple]] = {name: [] for name in element.properties}
    offset = 0
    for record in range(element.size):
        try:
            for name, codes in element.properties.items():
                values = struct.unpack_from(order + codes[0], data, offset)
                offset += struct.calcsize(order + codes[0])
                if len(codes) > 1:
                    layout = f"{order}{values[0]}{codes[1]}"
                    values, offset = struct.unpack_from(layout, data, offset), offset + struct.calcsize(layout)
                columns[name].append(values)
        except struct.error:
            check_count(element.size, record, _PLURALS.get(element.name, element.name))
    return columns, offset
