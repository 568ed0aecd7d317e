"""From named per-point columns to a shape."""

import functools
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
_SURVEY_LETTERS = ["e", "n", f"z|h|{_SURVEY_WORDS[2]}"]
_UNIT = re.compile(r"(?:[(\[]\s*|[_/ ])([µumck]?m|in|ft)\s*[)\]]?$")
_NORMALS = [f"(n|normals?){axis}|{axis}normal|normals{index}" for index, axis in enumerate("xyz")]


@functools.lru_cache(maxsize=256)
def _plain(name: str) -> str:
    return re.sub(r"[(\[].*|[\W_]", "", _UNIT.sub("", name.lower()))


def _find(names: list[str], patterns: list[str]) -> list[str] | None:
    """Returns the names that match the patterns, ignoring case, punctuation and units."""
    found = [[name for name in names if re.fullmatch(pattern, _plain(name))] for pattern in patterns]
    for matches in found:
        if all(found) and len(matches) > 1:
            raise InputError(f"has several columns that could be one axis: {', '.join(matches)}")
    return [matches[0] for matches in found] if all(found) else None


def coordinate_names(names: list[str]) -> list[str] | None:
    """Returns those of `names` that mean x, y and z, in that order, or None if one is missing."""
    spellings = (_AXES, _SURVEY_AXES[:2] + _AXES[2:], _SURVEY_AXES, _SURVEY_LETTERS)
    return next((axes for patterns in spellings if (axes := _find(names, patterns))), None)


def check_one_unit(names: list[str]) -> None:
    """Refuses coordinates whose names state different units, which would stretch the shape."""
    axes = coordinate_names(names) or []
    if len({match[1] for name in axes if (match := _UNIT.search(name.lower()))}) > 1:
        raise InputError(f"has coordinates in different units ({', '.join(axes)}); convert them to one")


def shape_from_columns(columns: Mapping[str, np.ndarray]) -> Shape:
    """Returns the cloud of arrays `[N]`. Coordinates and normals are found by name, and the rest become scalars."""
    names = list(columns)
    axes, normals = coordinate_names(names), _find(names, _NORMALS)
    check_not_angle_names(axes or names)
    if axes is None:
        raise InputError(f"needs three coordinates named x, y and z, but has {', '.join(names) or 'no columns'}")
    check_one_unit(axes)

    def stacked(chosen: list[str]) -> np.ndarray:
        return np.stack([columns[name] for name in chosen], 1, dtype=np.float64)

    rest = {name: np.asarray(columns[name]) for name in names if name not in (*axes, *(normals or ()))}
    scalars = {name: values for name, values in rest.items() if values.ndim == 1 and values.dtype.kind in "biuf"}
    return Shape(stacked(axes), None, stacked(normals) if normals else None, scalars)
