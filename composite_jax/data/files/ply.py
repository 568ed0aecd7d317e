"""PLY. trimesh takes all faces of a binary file to have as many corners as the first, so records are read here."""

import contextlib
import re
import struct
from typing import Any, NamedTuple

import numpy as np

from composite_jax.data.files.columns import shape_from_columns
from composite_jax.data.files.counts import check_count, check_surplus_bytes, check_surplus_lines
from composite_jax.data.files.opening import ShapeFile
from composite_jax.data.files.polygons import unroll_strips, with_polygons, with_triangles
from composite_jax.data.files.text import content_lines, number_row, number_table, plain_numbers, read_text
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError

_TYPE_CODES = {
    **dict(zip(("char", "uchar", "short", "ushort", "int", "uint", "float", "double"), "bBhHiIfd", strict=True)),
    **dict(zip(("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"), "bBhHiIqQ", strict=True)),
    **{"long": "q", "ulong": "Q", "half": "e", "float16": "e", "float32": "f", "float64": "d"},
}
_HEADER_END = r"[\r\n][ \t]*end_header[ \t]*(\r\n|\n|\r)"

# Each property's value for every record: a number, or a sequence of them for a list.
_Table = dict[str, Any]


class _Element(NamedTuple):
    """`properties` maps each name to its type code, which for a list follows the code of its count."""

    name: str
    size: int
    properties: dict[str, list[str]]

    @property
    def plural(self) -> str:
        return {"vertex": "vertices", "face": "faces"}.get(self.name, self.name)

    @property
    def lists(self) -> list[str]:
        return [name for name, codes in self.properties.items() if len(codes) > 1]

    def numbers(self, table: _Table) -> dict[str, np.ndarray]:
        """Returns the properties that are no lists."""
        return {name: np.asarray(values) for name, values in table.items() if name not in self.lists}


def read_ply(file: ShapeFile) -> Shape:
    """Reads a mesh of polygons or triangle strips, or a cloud, with the further numbers of its vertices and faces."""
    elements, tables = _read_elements(file)
    if "vertex" not in tables:
        raise InputError("holds no points")
    cloud = shape_from_columns(elements["vertex"].numbers(tables["vertex"]))
    if "face" in tables and "tristrips" in tables:
        raise InputError("has both faces and triangle strips; export it again with faces only")
    element = elements.get("face") or elements.get("tristrips")
    if element is None:
        return with_polygons(cloud, [])
    table = tables[element.name]
    names = [name for name in element.lists if name.startswith("vertex_ind")] or element.lists
    if len(names) != 1:
        raise InputError("has faces without a list named vertex_indices")
    indices = table[names[0]]
    if element.name == "face":
        return with_polygons(cloud, indices, element.numbers(table))
    return with_triangles(cloud, unroll_strips(indices), element.size, element.numbers(table))


def _read_elements(file: ShapeFile) -> tuple[dict[str, _Element], dict[str, _Table]]:
    data = file.path.read_bytes()
    end = re.search(_HEADER_END.encode(), data)
    if end and (binary := re.search(rb"[\r\n]\s*format\s+binary_(little|big)", data[: end.start()])):
        elements = _parse_header(data[: end.start()].decode("latin-1"))
        return elements, _read_binary(elements, data, end.end(), "<" if binary[1] == b"little" else ">")
    del data, end
    header, *rest = re.split(_HEADER_END, read_text(file.path), maxsplit=1)
    if not rest:
        raise InputError("has no whole PLY header")
    elements = _parse_header(header)
    return elements, _read_text(elements, content_lines(plain_numbers(rest[-1])))


def _parse_header(header: str) -> dict[str, _Element]:
    """Returns the elements that have records, by name."""
    elements = []
    for keyword, *words in filter(None, map(str.split, header.splitlines())):
        try:
            if keyword == "element":
                elements.append(_Element(words[0], int(words[1]), {}))
            elif keyword == "property":
                types = words[1:3] if words[0] == "list" else words[:1]
                name = " ".join(words[len(types) + (words[0] == "list") :])
                elements[-1].properties[name] = [_TYPE_CODES[type_name] for type_name in types]
        except LookupError, ValueError:
            line = " ".join([keyword, *words])
            raise InputError(f"has a header line that is not understood: {line[:60]!r}") from None
    return {element.name: element for element in elements if element.size and element.properties}


def _read_text(elements: dict[str, _Element], lines: list[str]) -> dict[str, _Table]:
    rows, start = {}, 0
    for name, element in elements.items():
        check_count(element.size, len(lines) - start, element.plural)
        rows[name], start = lines[start : start + element.size], start + element.size
    check_surplus_lines(lines[start:])
    return {name: _text_records(elements[name], rows[name]) for name in ("vertex", "face", "tristrips") if name in rows}


def _text_records(element: _Element, rows: list[str]) -> _Table:
    if not element.lists:
        return dict(zip(element.properties, number_table(rows, len(element.properties)).T, strict=True))
    is_whole = not any(codes[-1] in "efd" for codes in element.properties.values())
    with contextlib.suppress(ValueError, IndexError):  # Lists of several lengths, or a row at fault.
        return _uniform_rows(element, np.loadtxt(rows, np.int64 if is_whole else np.float64, ndmin=2))
    columns: _Table = {name: [] for name in element.properties}
    for row in rows:
        values, place = number_row(row), 0
        for name, codes in element.properties.items():
            is_list = len(codes) > 1
            end = place + 1 + (values[place] if is_list and place < len(values) else 0)
            if not place < end <= len(values):
                raise InputError(f"is cut short or damaged: {row[:60]!r} is too short for one of its {element.plural}")
            columns[name].append(values[place + 1 : int(end)] if is_list else values[place])
            place = int(end)
    return columns


def _uniform_rows(element: _Element, table: np.ndarray) -> _Table:
    """Returns the columns of `table` `[records, numbers]`. Raises `ValueError` if the lists differ in length."""
    columns, place = {}, 0
    for name in element.properties:
        columns[name], place = table[:, place], place + 1
        if name in element.lists:
            lengths, end = columns[name], place + int(columns[name][0])
            columns[name], place = table[:, place:end], end
            if (lengths != columns[name].shape[1]).any():
                raise ValueError("The lists differ in length.")
    return columns


def _read_binary(elements: dict[str, _Element], data: bytes, start: int, order: str) -> dict[str, _Table]:
    tables, end = {}, start
    for name, element in elements.items():
        rest = memoryview(data)[end:]
        shortest = sum(struct.calcsize(order + codes[0]) for codes in element.properties.values())
        check_count(element.size, len(rest) // shortest, element.plural)
        tables[name], used = _uniform_records(element, rest, order) or _walk(element, rest, order)
        end += used
    # Records that are read from the wrong place can end at the right one, since a zero byte is a whole empty face.
    for name in elements["face"].lists if "face" in elements else ():
        lists = tables["face"][name]
        if name.startswith("vertex_ind") and isinstance(lists, list) and not all(lists):
            raise InputError("is damaged: some of its faces are empty, so its header may be wrong; export it again")
    check_surplus_bytes(data, start, end)
    return tables


def _uniform_records(element: _Element, data: memoryview, order: str) -> tuple[_Table, int] | None:
    """Returns all records at once, if each list is as long as in the first."""
    first = _walk(element._replace(size=1), data, order)[0]
    fields: list[tuple] = []
    lengths = {f"{name} length": len(first[name][0]) for name, codes in element.properties.items() if len(codes) > 1}
    for name, codes in element.properties.items():
        if len(codes) > 1:
            fields += [(f"{name} length", order + codes[0]), (name, order + codes[1], (len(first[name][0]),))]
        else:
            fields.append((name, order + codes[0]))
    if len(data) < element.size * np.dtype(fields).itemsize:
        return None
    records = np.frombuffer(data, fields, element.size)
    if any((records[name] != length).any() for name, length in lengths.items()):
        return None
    return {name: records[name] for name in element.properties}, records.nbytes


def _walk(element: _Element, data: memoryview, order: str) -> tuple[_Table, int]:
    """Returns the records one by one, and the number of bytes that they take."""
    columns: dict[str, list] = {name: [] for name in element.properties}
    offset = 0
    for record in range(element.size):
        try:
            for name, codes in element.properties.items():
                values = struct.unpack_from(order + codes[0], data, offset)
                offset += struct.calcsize(order + codes[0])
                if len(codes) > 1:
                    layout = f"{order}{values[0]}{codes[1]}"
                    values, offset = struct.unpack_from(layout, data, offset), offset + struct.calcsize(layout)
                columns[name].append(values if len(codes) > 1 else values[0])
        except struct.error:
            check_count(element.size, record, element.plural)
    return columns, offset
