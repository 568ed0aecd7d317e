"""Which of a few parts a query shows, judged by laying it on each."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from composite_jax.geometry.poses import Pose
from composite_jax.matching.fitting import Fit, settle
from composite_jax.matching.proposals import QUICK, propose
from composite_jax.matching.surfaces import Surface
from composite_jax.matching.views import directions
from composite_jax.parallel.threads import in_threads

CLOSE = 0.05  # Of the query's radius. No gap counts for more.
_PROBES = 1500
_HOPS = np.concatenate([np.zeros((1, 3)), *(length * directions(14) for length in (0.05, 0.13))])
_AROUND = directions(128)
_LACK_WEIGHT = 0.02
_MOST_PATTERN, _MOST_LACK = 0.0004, 0.02


class Placed(NamedTuple):
    """A query in its best `pose` on a part. Lengths are shares of the query's radius.

    Attributes:
        pose: from the query's unit sphere to the part's.
        gap: the root-mean-square distance of its points from the part.
        pattern: how much of that neighbours share, which noise would not make them do.
        lack: how far the part reaches beyond the query, on the side that the query shows.
    """

    pose: Pose
    gap: float
    pattern: float
    lack: float

    @property
    def distance(self) -> float:
        return self.gap + _LACK_WEIGHT * self.lack


class Query:
    """A shape that is looked for. With `any_size`, poses may scale it."""

    def __init__(self, shape: Surface, any_size: bool) -> None:
        self.shape, self._any_size, self._probes = shape, any_size, shape.spread(_PROBES)

    def placed_on(self, parts: Sequence[Surface], scales: Sequence[float], finalists: int) -> dict[int, Placed]:
        """Returns so many of the best `parts`, by number. `scales` are first guesses between the unit spheres."""
        rough = list(in_threads(lambda both: self._rough(*both), zip(parts, scales, strict=True)))
        best = sorted(range(len(parts)), key=lambda number: rough[number][1])[:finalists]
        return dict(zip(best, in_threads(lambda n: self._fine(parts[n], rough[n][0], scales[n]), best), strict=True))

    def is_view_of(self, part: Surface, placed: Placed) -> bool:
        """Says whether the part explains the query to within its noise and the part's own coarseness."""
        coarseness = part.coarseness / np.linalg.norm(placed.pose.matrix[0])
        sparseness = np.sqrt(_PROBES / len(self._probes))
        is_noise = placed.pattern <= _MOST_PATTERN + 0.2 * placed.gap + coarseness
        return bool(is_noise and placed.lack <= _MOST_LACK * sparseness + coarseness)

    def _rough(self, part: Surface, scale: float) -> tuple[Pose, float]:
        poses = propose(self.shape, part, scale, QUICK)
        for count, steps, kept in ((40, 2, 2), (128, 3, 1)):
            fit = settle(poses, self._probes[:count], part.gaps, steps, 0.004 * scale)
            poses = fit.poses.at(np.argsort(costs := self._gaps(fit))[:kept])
        return poses, float(costs.min()) + _LACK_WEIGHT * self._lack(part, poses.at(0))

    def _fine(self, part: Surface, pose: Pose, scale: float) -> Placed:
        # A rough pose may lie on the wrong side of a thin wall, from where no small step leads to the right one.
        hops = Pose(pose.matrix.repeat(len(_HOPS), 0), pose.shift + scale * _HOPS)
        for count, steps, kept in ((48, 3, 3), (192, 2, 1)):
            fit = settle(hops, self._probes[:count], part.gaps, steps, 0.01 * scale)
            hops = fit.poses.at(np.argsort(self._gaps(fit))[:kept])
        placed = self._settled(part, hops, scale, scales=False)
        if not self._any_size:
            return placed
        # A view of flat faces fits at any smaller size too, so the guessed size competes with a fitted one.
        fitted = self._settled(part, placed.pose.at(None), scale, scales=True)
        return min(placed, fitted, key=lambda one: one.distance)

    def _settled(self, part: Surface, pose: Pose, scale: float, scales: bool) -> Placed:
        for count, steps in ((400, 3), (_PROBES, 2)):
            fit = settle(pose, self._probes[:count], part.gaps, steps, 0.01 * scale, scales)
            pose = fit.poses
        offsets = fit.gaps.offsets[0] / np.linalg.norm(pose.matrix[0, 0])
        offsets *= np.minimum(1, CLOSE / (np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-30))
        shared = (offsets[:, None] * offsets[self._neighbours]).sum(-1).mean()
        return Placed(pose.at(0), float(self._gaps(fit)[0]), np.sqrt(max(shared, 0)), self._lack(part, pose.at(0)))

    def _gaps(self, fit: Fit) -> np.ndarray:
        scales = np.linalg.norm(fit.poses.matrix[:, :1], axis=-1)
        return np.sqrt(np.square(np.minimum(fit.gaps.lengths / scales, CLOSE)).mean(1))

    def _lack(self, part: Surface, pose: Pose) -> float:
        """A view of a short screw also lies on a long one, but then the long one's tip would have been seen."""
        back = pose.inverse()
        outer = part.vertices if len(part.vertices) <= _PROBES else part.points
        beyond = (_AROUND @ back.matrix @ outer.T).max(1) + _AROUND @ back.shift - self._reaches
        return float(np.sqrt((self._seen_sides @ np.square(np.maximum(beyond, 0))).min()))

    @functools.cached_property
    def _reaches(self) -> np.ndarray:
        return (_AROUND @ np.concatenate([self._probes, self.shape.points]).T).max(1)

    @functools.cached_property
    def _seen_sides(self) -> np.ndarray:
        """Weights `[V, 128]` of the directions that face each plausible viewpoint: one that little surface grazes."""
        plausibility = np.log(np.abs(_AROUND @ self.shape.normals.T) + 0.15).mean(1)
        facing = _AROUND[plausibility > plausibility.max() - 0.1] @ _AROUND.T > 0.1
        return facing / facing.sum(1, keepdims=True)

    @functools.cached_property
    def _neighbours(self) -> np.ndarray:
        from scipy.spatial import KDTree

        return KDTree(self._probes).query(self._probes, 5)[1][:, 1:]
