"""LAS and LAZ, through laspy. It trusts a header's counts, so they are checked first."""

import logging
import re
import struct
from typing import Any

import numpy as np

from composite_jax.data.files.angles import degrees_error
from composite_jax.data.files.columns import shape_from_columns
from composite_jax.data.files.counts import check_count, surplus_error
from composite_jax.data.files.limits import BYTES_PER_POINT, check_points, check_unpacked
from composite_jax.data.files.opening import ShapeFile
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError, optional_import

_NOISE_CLASSES = (7, 18)
_GEOGRAPHIC_MODEL = (1024, 2)  # A GeoTIFF key and its value.
_RECORD_HEADER_BYTES = 54


def read_las(file: ShapeFile) -> Shape:
    """Reads a cloud in which the points that are withheld or classed as noise are NaN."""
    laspy = optional_import("laspy", "scans")
    # It logs what it cannot parse in the header's records, which do not bear on the points.
    logging.getLogger("laspy").setLevel(logging.CRITICAL)
    _check_record_counts(file)
    # The parallel decompressor allocates whatever the table of chunks claims.
    with laspy.open(file.path, laz_backend=laspy.LazBackend.Lazrs) as reader:
        header = reader.header
        claimed = header.point_count
        if header.are_points_compressed:
            optional_import("lazrs", "scans")
            check_points(claimed)
            check_unpacked(claimed * max(header.point_format.size, BYTES_PER_POINT), file.disk_bytes)
            _check_chunk_count(file, header)
        else:
            _check_room(file, header)
        scan = reader.read()
    check_count(claimed, len(scan.points), "points")
    names = ("x", "y", "z", "intensity", "classification", *header.point_format.extra_dimension_names)
    cloud = shape_from_columns({name: np.asarray(scan[name]) for name in names})
    # Projected points are often left with the record of the system that they came from.
    if _is_geographic(header) and (np.abs(cloud.points[:, :2]) <= 360).all():
        raise degrees_error()
    cloud.points[np.asarray(scan.withheld, bool) | np.isin(cloud.scalars["classification"], _NOISE_CLASSES)] = np.nan
    return cloud


def _number_at(file: ShapeFile, offset: int, code: str) -> int:
    size = struct.calcsize(f"<{code}")
    check_count(offset + size, file.path.stat().st_size, "bytes")
    with file.path.open("rb") as stream:
        stream.seek(offset)
        return struct.unpack(f"<{code}", stream.read(size))[0]


def _check_record_counts(file: ShapeFile) -> None:
    """Checks where the points start, and the numbers of records before and after them."""
    size = file.path.stat().st_size
    if size < 227 or _number_at(file, 0, "I") != int.from_bytes(b"LASF", "little"):
        raise InputError("has no whole LAS header")
    check_count(_number_at(file, 96, "I"), size, "bytes")
    is_version_4 = _number_at(file, 25, "B") >= 4
    for offset in (100, 243) if is_version_4 else (100,):
        check_count(_number_at(file, offset, "I"), size // _RECORD_HEADER_BYTES, "records")


def _check_chunk_count(file: ShapeFile, header: Any) -> None:
    table = _number_at(file, header.offset_to_point_data, "q")
    size = file.path.stat().st_size
    # A writer that cannot seek leaves -1 here, and gives the table's place at the end.
    table = _number_at(file, size - 8, "q") if table == -1 else table
    if table <= header.offset_to_point_data:
        return
    chunks = _number_at(file, table + 4, "I")
    check_count(chunks, size // header.point_format.size + 1, "chunks")
    (chunk_points,) = struct.unpack_from("<i", header.vlrs.get("LasZipVlr")[0].record_data, 12)  # -1 if they vary.
    if (surplus := (chunks - 1) * chunk_points - header.point_count) > 0:
        raise surplus_error(surplus, "points or more")


def _check_room(file: ShapeFile, header: Any) -> None:
    later_sections = (header.start_of_first_evlr, header.start_of_waveform_data_packet_record)
    size = file.path.stat().st_size
    end = min([size, *(start for start in later_sections if start >= header.offset_to_point_data)])
    room = (size - header.offset_to_point_data) // header.point_format.size
    check_count(header.point_count, room, "points")
    surplus = (end - header.offset_to_point_data) // header.point_format.size - header.point_count
    if surplus > 0:
        raise surplus_error(surplus, "points")


def _is_geographic(header: Any) -> bool:
    """Returns whether the coordinate system, as well-known text or as GeoTIFF keys, is in degrees."""
    for record in (*header.vlrs, *(header.evlrs or ())):
        text = getattr(record, "string", "").upper()
        if re.search(r"GEOGCS|GEOG(RAPHIC)?CRS|CS\[ELLIPSOIDAL", text) and not re.search(r"PROJ(ECTED)?CR?S", text):
            return True
        if any((key.id, key.value_offset) == _GEOGRAPHIC_MODEL for key in getattr(record, "geo_keys", ())):
            return True
    return False
