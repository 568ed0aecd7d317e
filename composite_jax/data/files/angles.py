"""Coordinates must be lengths. Longitudes, latitudes and a scanner's angles would give another shape."""

import re
from collections.abc import Iterable

import numpy as np

from composite_jax.errors import InputError

_ANGLE_WORD = re.compile(
    r"(?<![a-z])(lon|long|lng|longitude|lat|latitude|az|azimuth|bearing|zenith|theta|phi|angle|deg|degrees?|rad|radians)"
    r"(?![a-z])|°"
)
_CAMEL_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")
_REMEDY = "convert them to x, y and z in one unit of length"


def check_not_angle_names(names: Iterable[str]) -> None:
    """Refuses columns whose names or units are those of angles."""
    if angles := [name for name in names if _ANGLE_WORD.search(_CAMEL_HUMP.sub(" ", name).lower())]:
        raise InputError(f"has angles, not lengths, as coordinates ({', '.join(angles)}); {_REMEDY}")


def degrees_error() -> InputError:
    """Returns the refusal of longitudes and latitudes."""
    return InputError(f"has longitude and latitude in degrees, not lengths, as coordinates; {_REMEDY}")


def check_not_degrees(points: np.ndarray) -> None:
    """Refuses `points` `[N, 3]` that form a hair-thin upright needle at a place on the globe.

    A degree is about 100 km, so that is what longitude, latitude and a height in metres look like.
    """
    sample = points[:: len(points) // 1000 + 1]
    sample = sample[np.isfinite(sample).all(1)]
    if len(sample) < 2:
        return
    extents, place = np.ptp(sample, axis=0), np.abs(sample[:, :2]).max(0)
    width = extents[:2].max()
    if extents[:2].min() > 0 and 1000 * width < extents[2] and 100 * width < place.max() <= 360:
        raise degrees_error()
