"""Whether two meshes are one part, to within what their facets and rounding allow."""

import itertools
from collections.abc import Iterator

import numpy as np

from composite_jax.geometry.poses import Pose, improved
from composite_jax.geometry.rotations import CUBE_TURNS
from composite_jax.matching.sampled import Match
from composite_jax.matching.solids import Outline, Probes, Solid
from composite_jax.matching.surfaces import Gaps

_FORM_ERROR = 1.5  # How far a fingerprint may move, for each allowance that is as large as the shape is thin.
_ALIKE = 0.04  # Spreads so close do not tell their axes apart.
_ROUGH = 0.03  # How far off a first guess may be.
_WARP = 0.04  # Of the allowance beside it. A gently twisted face passes for flat.
_TRIES, _STEPS, _FIRST_PROBES, _FITTED_PROBES, _MOST_CORNERS = 8, 12, 12, 256, 24


def might_match(first: Outline, second: Outline, tolerance: float) -> bool:
    """Says at a glance whether `match` is worth asking."""
    allowance = max(first.allowance, second.allowance) + 4 * tolerance / max(first.size, second.size)
    return bool(np.abs(first.form - second.form).max() <= _FORM_ERROR * allowance / first.thinnest)


def match(first: Solid, second: Solid, tolerance: float) -> Match | None:
    """Prefers a proper pose to a mirrored one, and no change of size to any. `tolerance` is in the files' units."""
    pair = _Pair(first, second, tolerance / max(first.radius, second.radius) + first.rounding + second.rounding)
    size, true_size = np.linalg.norm(second.spreads) / np.linalg.norm(first.spreads), first.radius / second.radius
    for sign in (1, -1):
        poses = (pair.search(sign * size * turns) for turns in _first_guesses(first, second, sign))
        if (pose := next(filter(None, poses), None)) is None:
            continue
        scale = float(np.linalg.norm(pose.matrix[0]) / true_size)
        distance = pair.distance(pose)
        if abs(np.log(scale)) < _ROUGH + 2 * pair.least:
            rigid = pair.fitted(Pose(pose.matrix / scale, pose.shift), scales=False)
            if pair.worst(rigid) is None:
                distance, scale = pair.distance(rigid), 1.0
            elif abs(np.log(scale)) < second.facets.max() and distance > pair.least:
                return None  # So slight a scaling hides in the facets. It is likelier that one measure differs.
        return Match(float(distance / np.linalg.norm(second.spreads)), scale, sign < 0)
    return None


class _Pair:
    """Two meshes, and the `least` gap that is allowed anywhere. Poses take the first to the second."""

    def __init__(self, first: Solid, second: Solid, least: float) -> None:
        self.first, self.second, self.least = first, second, least
        self._probes = first.spread_probes(_FITTED_PROBES)
        self._witnesses: tuple[list[np.ndarray], list[np.ndarray]] = list(self._probes.points[:_FIRST_PROBES]), []

    def search(self, matrices: np.ndarray) -> Pose | None:
        """Returns a pose that fits everywhere, from first guesses `[H, 3, 3]`.

        On a nearly symmetric part, many guesses fit almost everywhere. The point at which one fails is a witness
        against all that are like it.
        """
        poses = Pose(matrices, np.zeros((len(matrices), 3)))
        errors = np.max([self._errors(poses, side, points) for side, points in enumerate(self._witnesses) if points], 0)
        best_so_far = np.inf
        for _ in range(_TRIES):
            best = errors.argmin()
            if errors[best] > min(_ROUGH + 2 * (self.least + self.second.facets.max()), best_so_far):
                break
            pose = self.fitted(poses.at(best), scales=True)
            if (worst := self.worst(pose)) is None:
                return pose
            side, point = worst
            self._witnesses[side].append(point)
            errors = np.maximum(errors, self._errors(poses, side, [point]))
            # A guess that is no better at the witnesses than this one would fail as it did.
            best_so_far, errors[best] = 0.9 * errors[best], np.inf
        return None

    def fitted(self, pose: Pose, scales: bool) -> Pose:
        """Iterative closest points, in which flat faces count far more than facets."""
        points, faces = self._probes
        for step in range(_STEPS):
            gaps = self.second.gaps(moved := pose.apply(points))
            allowed = np.maximum(self.first.facets[faces], self.second.facets[gaps.rows]) + self.least
            slack = 0.4**step * gaps.lengths.mean()
            weights = 1 / (allowed**2 + slack**2 + (gaps.lengths / 3) ** 2)
            normals = np.where(gaps.lengths[:, None] > 1e-9, gaps.normals, self.second.normals[gaps.rows])
            before, pose = pose, improved(pose, moved, gaps.offsets, normals, weights / weights.max(), 1e-7, scales)
            if max(slack, 10 * np.abs(pose.apply(points[:8]) - before.apply(points[:8])).max()) < self.least:
                break
        return pose

    def distance(self, pose: Pose) -> float:
        return float(self.second.gaps(pose.apply(self._probes.points)).lengths.mean())

    def worst(self, pose: Pose) -> tuple[int, np.ndarray] | None:
        """Returns which mesh strays too far from the other, and its point that does so most; or None."""
        ways = [(self.first, self.second, pose), (self.second, self.first, pose.inverse())]
        for thorough, (side, (own, other, move)) in itertools.product((False, True), enumerate(ways)):
            probes = own.all_probes() if thorough else own.spread_probes(2 * _FITTED_PROBES)
            excess = self._excess(own, other, probes, move, other.gaps(probes.points @ move.matrix.T + move.shift))
            if excess.max() > 0:
                return side, probes.points[excess.argmax()]
        return None

    def _excess(self, own: Solid, other: Solid, probes: Probes, pose: Pose, gaps: Gaps) -> np.ndarray:
        """Two flat faces must lie in one plane, but their outlines may differ as the facets beside them do."""
        height = np.abs((gaps.offsets * (own.normals[probes.faces] @ pose.matrix.T)).sum(1))
        both_flat = (own.facets[probes.faces] == 0) & (other.facets[gaps.rows] == 0)
        allowed = own.nearby[probes.faces] + other.nearby[gaps.rows]
        return np.maximum(height * both_flat - _WARP * allowed, gaps.lengths - allowed) - self.least

    def _errors(self, poses: Pose, side: int, points: list[np.ndarray]) -> np.ndarray:
        other, poses = (self.first, poses.inverse()) if side else (self.second, poses)
        return other.gaps(poses.apply(np.array(points))).lengths.max(1)


def _first_guesses(first: Solid, second: Solid, sign: int) -> Iterator[np.ndarray]:
    """Yields sets of rotations `[H, 3, 3]`, which `sign` will multiply. Larger sets come only if axes are in doubt."""
    yield CUBE_TURNS.astype(float)
    alike = np.diff(first.spreads) < _ALIKE * first.spreads[1:]
    if alike.all():
        radii = np.linalg.norm(second.vertices, axis=1)
        corners = np.unique(second.vertices[radii > 1 - 2 * second.rounding - second.facets.max()], axis=0)
        farthest = first.vertices[np.linalg.norm(first.vertices, axis=1).argmax()]
        yield _spins(sign * farthest, corners[:: 1 + len(corners) // _MOST_CORNERS], 180)
    elif alike.any():
        axis = np.eye(3)[2 if alike[0] else 0]
        yield _spins(axis, np.array([axis, -axis]), 360)


def _spins(axis: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    """Returns `count` rotations for each of `targets` `[T, 3]`, all of which turn `axis` towards it."""

    def frames(directions: np.ndarray) -> np.ndarray:
        along = directions / np.linalg.norm(directions, axis=-1, keepdims=True)
        across = np.cross(along, np.eye(3)[np.abs(along).argmin(-1)])
        across /= np.linalg.norm(across, axis=-1, keepdims=True)
        return np.stack([along, across, np.cross(along, across)], -1)

    angles = np.arange(count) * 2 * np.pi / count
    cos, sin, zero = np.cos(angles), np.sin(angles), np.zeros(count)
    turns = np.stack([zero + 1, zero, zero, zero, cos, -sin, zero, sin, cos], 1).reshape(-1, 3, 3)
    return (frames(targets)[:, None] @ turns @ frames(axis).T).reshape(-1, 3, 3)
