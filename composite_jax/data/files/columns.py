"""From named per-point columns to a shape."""

import re
from collections.abc import Mapping

import numpy as np

from composite_jax.data.shape import Shape
from composite_jax.errors import InputError

MOST_POINTS = 200_000_000

_COORDINATES = [f"(points?|pos|position|coord|vertex|p)?{axis}(coord|coordinate|pos)?|{other}" for axis, other in
                (("x", "points0|easting"), ("y", "points1|northing"), ("z", "points2|elevation"))]  # fmt: skip
_NORMALS = [f"(n|normals?){axis}|{axis}normal|normals{index}" for index, axis in enumerate("xyz")]


def _find(names: list[str], patterns: list[str]) -> list[str] | None:
    """The names that match the patterns, ignoring case, punctuation and units in brackets."""
    plain = [re.sub(r"[(\[].*|[\W_]", "", name.lower()) for name in names]
    found = [[n for n, p in zip(names, plain, strict=True) if re.fullmatch(pattern, p)] for pattern in patterns]
    for matches in found:
        if all(found) and len(matches) > 1:
            raise InputError(f"has several columns that could be one axis: {', '.join(matches)}")
    return [matches[0] for matches in found] if all(found) else None


def coordinate_names(names: list[str]) -> list[str] | None:
    return _find(names, _COORDINATES)


def shape_from_columns(columns: Mapping[str, np.ndarray], faces: np.ndarray | None = None) -> Shape:
    """Coordinates and normals are found by name. Every other numeric column becomes a scalar."""
    names = list(columns)
    axes, normals = coordinate_names(names), _find(names, _NORMALS)
    if axes is None:
        raise InputError(f"needs three coordinates named x, y and z, but has {', '.join(names) or 'no columns'}")

    def stacked(chosen: list[str]) -> np.ndarray:
        return np.stack([columns[name] for name in chosen], 1, dtype=np.float64)

    rest = {name: np.asarray(columns[name]) for name in names if name not in (*axes, *(normals or ()))}
    scalars = {name: values for name, values in rest.items() if values.ndim == 1 and values.dtype.kind in "biuf"}
    return Shape(stacked(axes), faces, stacked(normals) if normals else None, scalars)


def name_columns(table: np.ndarray) -> dict[str, np.ndarray]:
    """Names for the columns of `table` `[N, C]`, which has none.

    The coordinates come first, after a running index if there is one. Three columns are normals if they have unit
    length. A seventh after those is ShapeNetPart's `label`, if it is whole. Others are `column_4` and so on.
    """
    count = table.shape[1]
    if count < 3:
        raise InputError(f"needs three coordinates per point, but has {count} columns")
    first = int(count > 3 and len(table) > 1 and (np.diff(table[:, 0]) == 1).all())
    names = [f"column_{column + 1}" for column in range(count)]
    names[first : first + 3] = "xyz"
    for column in range(first + 3, count - 2):
        lengths = np.linalg.norm(table[:100_000, column : column + 3], axis=1)
        lengths = lengths[lengths > 0]
        if len(lengths) and (np.abs(lengths - 1) < 0.02).mean() > 0.99:
            names[column : column + 3] = "nx", "ny", "nz"
            if (count, column) == (7, 3) and not (table[:, 6] % 1).any():
                names[6] = "label"
            break
    return dict(zip(names, table.T, strict=True))


def check_count(claimed: int, present: int, what: str) -> None:
    if present < claimed:
        raise InputError(
            f"is cut short or damaged: it holds at most {present:,} of the {claimed:,} {what} in its header"
        )


def check_limit(points: int) -> None:
    if points > MOST_POINTS:
        raise InputError(
            f"claims {points:,} points, and the limit is {MOST_POINTS:,}; it is damaged, or needs thinning"
        )
