"""PCD through pypcd4, and LAS and LAZ through laspy. Both trust a header's count, so it is checked first."""

import re
from pathlib import Path

import numpy as np

from composite_jax.data.files.columns import check_count, check_limit, shape_from_columns
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError, optional_import


def read_pcd(path: Path) -> Shape:
    pypcd4 = optional_import("pypcd4", "scans")
    with path.open("rb") as file:
        end = re.search(rb"^DATA.*\n", start := file.read(10_000), re.MULTILINE)
    if end is None:
        raise InputError("has no whole PCD header")
    lines = [line.strip() for line in start[: end.end()].decode("latin-1").splitlines() if line.strip()[:1] not in "#"]
    header = pypcd4.MetaData.parse_header(lines)
    record = {"ascii": 2 * len(header.fields), "binary": header.build_dtype().itemsize}.get(header.data.value)
    if record:
        check_count(header.points, (path.stat().st_size - end.end() + 1) // record, "points")
    check_limit(header.points)
    records = np.atleast_1d(pypcd4.PointCloud.from_path(path).pc_data)
    check_count(header.points, len(records), "points")
    return shape_from_columns({name: records[name] for name in records.dtype.names})


def read_las(path: Path) -> Shape:
    with optional_import("laspy", "scans").open(path) as reader:
        header = reader.header
        if not header.are_points_compressed:
            room = (path.stat().st_size - header.offset_to_point_data) // header.point_format.size
            check_count(header.point_count, room, "points")
        check_limit(claimed := header.point_count)
        scan = reader.read()
    check_count(claimed, len(scan.points), "points")
    names = ("x", "y", "z", "intensity", "classification", *header.point_format.extra_dimension_names)
    return shape_from_columns({name: np.asarray(scan[name]) for name in names})
