"""PCD. pypcd4 unpacks binary records, but it takes one dialect of header and of text, and trusts their counts."""

import dataclasses
import io
import re
import struct
from typing import Any

import numpy as np

from composite_jax.data.files.columns import coordinate_names, shape_from_columns
from composite_jax.data.files.counts import check_count, check_surplus_bytes, check_surplus_lines
from composite_jax.data.files.limits import BYTES_PER_POINT, check_points, check_unpacked
from composite_jax.data.files.opening import ShapeFile
from composite_jax.data.files.text import as_declared_float32, content_lines, number_table, read_lines
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError, optional_import

_MOST_VALUES_A_POINT = 10_000
_PADDING_NAME = "_padding"


def read_pcd(file: ShapeFile) -> Shape:
    """Reads a cloud with every field of its points."""
    pypcd4 = optional_import("pypcd4", "scans")
    data = file.path.read_bytes()
    end = re.search(rb"[\r\n][ \t]*DATA[ \t]+(binary\w*)[ \t]*\r?\n", data[:100_000])
    if end is None:
        return _read_text(pypcd4, read_lines(file.path))
    header = _parse_header(pypcd4, content_lines(data[: end.end()].decode("latin-1")))
    record_bytes = header.build_dtype().itemsize
    if end[1] == b"binary":
        check_count(header.points, (len(data) - end.end()) // record_bytes, "points")
        check_surplus_bytes(data, end.end(), end.end() + header.points * record_bytes)
    else:
        check_points(header.points)
        check_unpacked(header.points * max(record_bytes, BYTES_PER_POINT), file.disk_bytes)
        packed, unpacked = struct.unpack_from("<II", data, end.end())
        check_count(packed, len(data) - end.end() - 8, "compressed bytes")
        if unpacked != header.points * record_bytes:
            raise InputError(f"is damaged: it holds {unpacked // record_bytes:,} points, but claims {header.points:,}")
    stream = io.BytesIO(header.compose_header().encode() + data[end.end() :])
    records = pypcd4.PointCloud.from_fileobj(stream).pc_data
    return _cloud({name: records[name] for name in records.dtype.names})


def _parse_header(pypcd4: Any, lines: list[str]) -> Any:
    """Returns pypcd4's `MetaData`, with the defaults of the format's older versions."""
    entries = {keyword.upper(): words for keyword, *words in map(str.split, lines)}
    try:
        fields = entries.get("FIELDS") or entries["COLUMNS"]
        counts = [int(count) for count in entries.get("COUNT", ["1"] * len(fields))]
        if "POINTS" in entries:
            points = int(entries["POINTS"][0])
        else:
            points = int(entries["WIDTH"][0]) * int(entries.get("HEIGHT", ["1"])[0])
        if sum(counts) > _MOST_VALUES_A_POINT:
            raise ValueError("A point has too many values.")
        header = pypcd4.MetaData(
            fields=[f"{_PADDING_NAME}{place}" if name == "_" else name for place, name in enumerate(fields)],
            size=entries.get("SIZE", [4] * len(fields)),
            type=entries.get("TYPE", ["F"] * len(fields)),
            count=counts,
            points=points,
            width=points,
            data=entries["DATA"][0].lower(),
        )
        header.build_dtype()
    except (LookupError, ValueError) as error:
        raise InputError(
            "has a damaged PCD header: its fields, their types or the count are missing or wrong"
        ) from error
    return header


def _read_text(pypcd4: Any, lines: list[str]) -> Shape:
    start = next((number + 1 for number, line in enumerate(lines[:100]) if line.startswith("DATA")), None)
    if start is None:
        raise InputError("has no whole PCD header")
    header = _parse_header(pypcd4, lines[:start])
    check_count(header.points, len(lines) - start, "points")
    check_surplus_lines(lines[start + header.points :])
    dtype, rows = header.build_dtype(), lines[start : start + header.points]
    names = list(dtype.names)
    if rows and len(rows[0].split()) < len(names):
        # PCL lists padding in the header, and leaves it out of text.
        names = [name for name in names if not name.startswith(_PADDING_NAME)]
    columns = dict(zip(names, number_table(rows, len(names)).T, strict=True))
    axes = coordinate_names(names) or []
    cloud = _cloud({name: v if name in axes else _as_declared(v, dtype[name]) for name, v in columns.items()})
    if all(dtype[axis] == np.float32 for axis in axes):
        return dataclasses.replace(cloud, points=as_declared_float32(cloud.points))
    return cloud


def _as_declared(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Returns the values in their declared type, unless that would change a whole number, which may be a label."""
    declared = values.astype(dtype)
    has_fractions = dtype.kind == "f" and (values[np.isfinite(values)] % 1).any()
    return declared if has_fractions or np.array_equal(declared, values, equal_nan=True) else values


def _cloud(columns: dict[str, np.ndarray]) -> Shape:
    return shape_from_columns({name: v for name, v in columns.items() if not name.startswith(_PADDING_NAME)})
