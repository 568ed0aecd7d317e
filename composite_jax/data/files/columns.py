"""From named per-point columns to a shape."""

import re
from collections.abc import Mapping

import numpy as np

from composite_jax.data.files.angles import check_not_angle_names
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError

_AXES = [f"(points?|pos|position|coord|vertex|p)?{axis}(coord|coordinate|pos)?|points{index}"
         for index, axis in enumerate("xyz")]  # fmt: skip
_SURVEY_WORDS = ("east(ing)?", "north(ing)?", "elev(ation)?|height|alt(itude)?")
_SURVEY_AXES = [f"{axis}|{words}" for axis, words in zip(_AXES, _SURVEY_WORDS, strict=True)]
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
    """Those of `names` that mean x, y and z, in that order, or None if one is missing."""
    return _find(names, _AXES) or _find(names, _SURVEY_AXES[:2] + _AXES[2:]) or _find(names, _SURVEY_AXES)


def shape_from_columns(columns: Mapping[str, np.ndarray]) -> Shape:
    """The cloud of arrays `[N]`. Coordinates and normals are found by name, and other numbers become scalars."""
    names = list(columns)
    axes, normals = coordinate_names(names), _find(names, _NORMALS)
    check_not_angle_names(axes or names)
    if axes is None:
        raise InputError(f"needs three coordinates named x, y and z, but has {', '.join(names) or 'no columns'}")

    def stacked(chosen: list[str]) -> np.ndarray:
        return np.stack([columns[name] for name in chosen], 1, dtype=np.float64)

    rest = {name: np.asarray(columns[name]) for name in names if name not in (*axes, *(normals or ()))}
    scalars = {name: values for name, values in rest.items() if values.ndim == 1 and values.dtype.kind in "biuf"}
    return Shape(stacked(axes), None, stacked(normals) if normals else None, scalars)
