"""Settling rough poses on the true surface, and saying how well they fit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from composite_jax.geometry.poses import Pose, improved
from composite_jax.matching.surfaces import Gaps

_SOFTNESS = 3  # Of the median gap. Points farther off than that hardly pull.
Measure = Callable[[np.ndarray], Gaps]


class Fit(NamedTuple):
    """Poses `[K]`, and the `gaps` `[K, N]` that they leave."""

    poses: Pose
    gaps: Gaps

    def costs(self, reach: float) -> np.ndarray:
        """Returns the root-mean-square gaps `[K]`, where none counts for more than `reach`."""
        return np.sqrt(np.square(np.minimum(self.gaps.lengths, reach)).mean(-1))

    def best(self, count: int, reach: float) -> Pose:
        return self.poses.at(np.argsort(self.costs(reach))[:count])


def settle(poses: Pose, points: np.ndarray, measure: Measure, steps: int, least: float, scales: bool = False) -> Fit:
    """Takes so many `steps` of iterative closest points. Gaps up to `least` always pull in full."""
    gaps = measure(moved := poses.apply(points))
    for _ in range(steps):
        lengths = gaps.lengths
        softness = np.maximum(_SOFTNESS * np.median(lengths, -1, keepdims=True), least)
        poses = improved(poses, moved, gaps.offsets, gaps.normals, 1 / (1 + (lengths / softness) ** 2), 1e-4, scales)
        gaps = measure(moved := poses.apply(points))
    return Fit(poses, gaps)
