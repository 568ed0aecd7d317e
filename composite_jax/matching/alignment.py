"""`align`: laying a scan on a model."""

import dataclasses
import os
from typing import Any

import numpy as np

from composite_jax.data.files import as_shape
from composite_jax.data.shape import Shape, checked
from composite_jax.errors import naming
from composite_jax.geometry.poses import Pose
from composite_jax.matching.fitting import Fit, settle
from composite_jax.matching.proposals import THOROUGH, propose
from composite_jax.matching.surfaces import Surface, as_matrix, surface

PROBES = 1200
REACH = 0.03  # Of the scan's radius. A point within that of the model overlaps it.
_LEAST_OVERLAP = 0.75


@dataclasses.dataclass(frozen=True, eq=False)
class Alignment:
    """How a scan lies on a model.

    Attributes:
        matrix: `[4, 4]`, rigid: `scan @ matrix[:3, :3].T + matrix[:3, 3]` lies on the model.
        distance: the root-mean-square gap of the points that overlap, in the shapes' units.
        overlap: the share of the scan, strays aside, that lies within 3% of its radius from the model.
        fits: whether three quarters or more overlap. If not, `matrix` is only the least bad pose.
    """

    matrix: np.ndarray
    distance: float
    overlap: float
    fits: bool
    _model: Surface = dataclasses.field(repr=False)

    def deviations(self, points: np.ndarray) -> np.ndarray:
        """Returns the distance `[N]` from the model of each of the scan's `points` `[N, 3]`, once it is placed."""
        matrix, finite = np.linalg.solve(self._model.to_own_units, self.matrix), np.isfinite(points).all(1)
        lengths = np.full(len(points), np.nan)
        lengths[finite] = self._model.gaps(points[finite] @ matrix[:3, :3].T + matrix[:3, 3]).lengths
        return lengths * self._model.radius


def align(scan: Any, model: Any) -> Alignment:
    """Finds the pose of a whole or partial `scan` on a `model` in the same units. Each is an array, shape or path."""
    source, target = named_surface(scan, "The scan"), named_surface(model, "The model")
    fit, reach = lay(source, target, scale := source.radius / target.radius), REACH * scale
    lengths = fit.gaps.lengths[0]
    overlap = float((lengths <= reach).mean())
    distance = np.sqrt(np.square(lengths[lengths <= reach] if overlap else lengths).mean()) * target.radius
    return Alignment(
        in_own_units(fit.poses.at(0), source, target), float(distance), overlap, overlap >= _LEAST_OVERLAP, target
    )


def lay(scan: Surface, model: Surface, scale: float, scales: bool = False) -> Fit:
    """Returns the one best pose from the scan's unit sphere to the model's, at or, if it `scales`, near `scale`."""
    probes, reach = scan.spread(PROBES), REACH * scale
    poses = propose(scan, model, scale, THOROUGH)
    for count, steps, kept in ((40, 2, 4), (128, 3, 1)):
        poses = settle(poses, probes[:count], model.gaps, steps, reach, scales).best(kept, reach)
    poses = settle(poses, probes[:400], model.gaps, 3, reach / 8, scales).poses
    return settle(poses, probes, model.gaps, 1, reach / 8, scales)


def in_own_units(pose: Pose, scan: Surface, model: Surface) -> np.ndarray:
    """Returns the matrix `[4, 4]` between two shapes as they were given, for a pose between their unit spheres."""
    return model.to_own_units @ as_matrix(pose) @ np.linalg.inv(scan.to_own_units)


def named_shape(thing: Any, otherwise: str) -> tuple[Shape, str]:
    """Returns the checked shape, and its path or else the other name."""
    name = otherwise
    if isinstance(thing, str | os.PathLike):
        name, thing = os.fspath(thing), as_shape(thing)  # Its errors name the file already.
    with naming(name):
        return checked(as_shape(thing), name), name


def named_surface(thing: Any, otherwise: str) -> Surface:
    shape, name = named_shape(thing, otherwise)
    with naming(name):
        return surface(shape)
