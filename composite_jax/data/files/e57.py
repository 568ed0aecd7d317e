"""E57, through pye57. Its `read_scan` leaves out invalid points and trusts counts, so its lower layer is used."""

from typing import Any

import numpy as np

from composite_jax.data.files.counts import check_count
from composite_jax.data.files.limits import check_points, check_unpacked
from composite_jax.data.files.opening import ShapeFile
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError, optional_import

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_NORMALS = ("nor:normalX", "nor:normalY", "nor:normalZ")
_SCALARS = {"intensity": "intensity", "colorRed": "red", "colorGreen": "green", "colorBlue": "blue"}
_FIELDS = (*_CARTESIAN, *_SPHERICAL, *_NORMALS, *_SCALARS, "cartesianInvalidState", "sphericalInvalidState")


def read_e57(file: ShapeFile) -> Shape:
    """Reads all scans as one cloud in metres, each in its pose. Invalid points are NaN."""
    pye57 = optional_import("pye57", "scans")
    with pye57.E57(str(file.path)) as stored:
        headers = [header for index in range(stored.scan_count) if (header := stored.get_header(index)).point_count > 0]
        check_points(sum(header.point_count for header in headers))
        check_unpacked(sum(8 * header.point_count * len(_fields(header)) for header in headers), file.disk_bytes)
        scans = [_scan(_read_fields(pye57.libe57, stored, header), header) for header in headers]
    if not scans:
        raise InputError("holds no points")
    normals = [scan.normals for scan in scans if scan.normals is not None]
    shared = [name for name in scans[0].scalars if all(name in scan.scalars for scan in scans)]
    return Shape(
        np.concatenate([scan.points for scan in scans]),
        normals=np.concatenate(normals) if len(normals) == len(scans) else None,
        scalars={name: np.concatenate([scan.scalars[name] for scan in scans]) for name in shared},
    )


def _fields(header: Any) -> list[str]:
    return [name for name in header.point_fields if name in _FIELDS]


def _read_fields(libe57: Any, stored: Any, header: Any) -> dict[str, np.ndarray]:
    if not any(set(axes) <= set(header.point_fields) for axes in (_CARTESIAN, _SPHERICAL)):
        raise InputError("has a scan without coordinates")
    count = header.point_count
    fields, buffers = {name: np.empty(count) for name in _fields(header)}, libe57.VectorSourceDestBuffer()
    for name, values in fields.items():
        buffers.append(libe57.SourceDestBuffer(stored.image_file, name, values, count, True, True))
    reader = header.points.reader(buffers)
    try:
        check_count(count, reader.read(), "points")
    finally:
        reader.close()
    return fields


def _scan(fields: dict[str, np.ndarray], header: Any) -> Shape:
    if set(_CARTESIAN) <= set(fields):
        points, states = np.stack([fields[name] for name in _CARTESIAN], 1), fields.get("cartesianInvalidState")
    else:
        distance, azimuth, elevation = (fields[name] for name in _SPHERICAL)
        level = distance * np.cos(elevation)
        points = np.stack([level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)], 1)
        states = fields.get("sphericalInvalidState")
    if states is not None:
        points[states != 0] = np.nan
    rotation, translation = _pose(header.node)
    normals = np.stack([fields[name] for name in _NORMALS], 1) @ rotation.T if set(_NORMALS) <= set(fields) else None
    scalars = {ours: fields[theirs] for theirs, ours in _SCALARS.items() if theirs in fields}
    return Shape(points @ rotation.T + translation, normals=normals, scalars=scalars)


def _pose(scan: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rotation `[3, 3]` and translation `[3]`. pye57 takes their numbers in file order, which varies."""

    def numbers(part: str, names: str) -> list[float]:
        is_given = scan.isDefined("pose") and scan["pose"].isDefined(part)
        return [scan["pose"][part][name].value() if is_given else 0.0 for name in names]

    quaternion = numbers("rotation", "wxyz")
    rotation = optional_import("pyquaternion", "scans").Quaternion(quaternion if any(quaternion) else [1, 0, 0, 0])
    return rotation.rotation_matrix, np.array(numbers("translation", "xyz"))
