"""The kinds of damage that `evaluate` scores under. Each takes a cloud `[N, 3]` in the unit sphere, with z up.

Where there is a choice, they use other methods than training does in `data.scanning`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from composite_jax.errors import choose

ADDED = -1
_MIRROR_RADIUS = 100  # Of hidden-point removal. A larger one lets points of the far side through.
_BENCHMARK_POINTS = 1024  # Counts of points are given for a cloud of this size, and scale with it.


class Damaged(NamedTuple):
    """`points` `[M, 3]`, and the row `[M]` of the whole cloud that each came from, or `ADDED`."""

    points: np.ndarray
    rows: np.ndarray

    def keeping(self, index: np.ndarray) -> Damaged:
        return Damaged(self.points[index], self.rows[index])

    def adding(self, points: np.ndarray) -> Damaged:
        return Damaged(
            np.concatenate([self.points, points]), np.pad(self.rows, (0, len(points)), constant_values=ADDED)
        )

    def share(self, count: float) -> int:
        """Returns what stands for `count` of a benchmark cloud's points in this one."""
        return round(count * len(self.rows) / _BENCHMARK_POINTS)


def _directions(rng: Generator, count: int) -> np.ndarray:
    directions = rng.normal(size=(count, 3))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def _far_strays(rng: Generator, cloud: Damaged, count: int = 3) -> Damaged:
    return cloud.adding(_directions(rng, count) * rng.uniform(2, 6, (count, 1)))


def _near_strays(rng: Generator, cloud: Damaged, count: float = 31) -> Damaged:
    size = cloud.share(count)
    return cloud.adding(_directions(rng, size) * np.cbrt(rng.random((size, 1))))


def _noise(rng: Generator, cloud: Damaged, deviation: float = 0.02) -> Damaged:
    return cloud._replace(points=rng.normal(cloud.points, deviation))


def _holes(rng: Generator, cloud: Damaged, counts: Sequence[float] = (102.4,) * 3) -> Damaged:
    for size in [cloud.share(count) for count in counts]:
        distances = np.linalg.norm(cloud.points - rng.choice(cloud.points), axis=1)
        cloud = cloud.keeping(np.argsort(distances)[size:])
    return cloud


def _sparse(rng: Generator, cloud: Damaged, count: float = 300) -> Damaged:
    return cloud.keeping(rng.permutation(len(cloud.rows))[: cloud.share(count)])


def _one_side(rng: Generator, cloud: Damaged) -> Damaged:
    """Hidden-point removal (Katz et al., 2007), for an eye that is 3 radii away and above the horizon."""
    from scipy.spatial import ConvexHull  # Training starts sooner without it.

    eye = 3 * _directions(rng, 1)[0]
    eye[2] = abs(eye[2])
    offsets = cloud.points - eye
    flipped = offsets * (2 * _MIRROR_RADIUS / np.linalg.norm(offsets, axis=1, keepdims=True) - 1)
    corners = ConvexHull(np.concatenate([flipped, np.zeros((1, 3))]), qhull_options="QJ").vertices
    return cloud.keeping(corners[corners < len(offsets)])


def _floor(rng: Generator, cloud: Damaged) -> Damaged:
    """A square under the shape, a fifth wider than its widest side, with a fifth as many points."""
    low, high = cloud.points.min(0), cloud.points.max(0)
    across = (low + high)[:2] / 2 + 0.6 * (high - low)[:2].max() * rng.uniform(-1, 1, (len(cloud.rows) // 5, 2))
    return cloud.adding(np.column_stack([across, np.full(len(across), low[2])]))


def _scan(rng: Generator, cloud: Damaged) -> Damaged:
    return _far_strays(rng, _near_strays(rng, _noise(rng, _one_side(rng, cloud), 0.008), 10.24), 1)


def _scale(rng: Generator, cloud: Damaged, most: float) -> Damaged:
    return cloud._replace(points=cloud.points * rng.uniform(1 / most, most, 3))


def _rotate(rng: Generator, cloud: Damaged, degrees: float) -> Damaged:
    from scipy.spatial.transform import Rotation

    turn = Rotation.from_euler("xyz", rng.uniform(-degrees, degrees, 3), degrees=True)
    return cloud._replace(points=turn.apply(cloud.points))


def _cluster_sizes(rng: Generator, count: float) -> np.ndarray:
    return np.bincount(rng.integers(rng.integers(1, 8), size=int(count)))


def _drop_local(rng: Generator, cloud: Damaged, count: float) -> Damaged:
    return _holes(rng, cloud, _cluster_sizes(rng, count).tolist())


def _add_local(rng: Generator, cloud: Damaged, count: float) -> Damaged:
    sizes = _cluster_sizes(rng, cloud.share(count))
    clusters = [rng.normal(rng.choice(cloud.points), rng.uniform(0.075, 0.125), (size, 3)) for size in sizes]
    return cloud.adding(np.concatenate(clusters))


Kind = list[Callable[[Generator, Damaged], Damaged]]  # One function for each level. Shapes take the levels in turn.


def _five_levels(damage: Callable[[Generator, Damaged, float], Damaged], mildest: float, worst: float) -> Kind:
    def at(level: float, rng: Generator, cloud: Damaged) -> Damaged:
        return damage(rng, cloud, level)

    return [functools.partial(at, level) for level in np.linspace(mildest, worst, 5)]


GROUPS: dict[str, dict[str, Kind]] = {
    "scans": {
        "far_strays": [_far_strays],
        "near_strays": [_near_strays],
        "noise": [_noise],
        "holes": [_holes],
        "sparse": [_sparse],
        "one_side": [_one_side],
        "floor": [_floor],
        "scan": [_scan],
    },
    # Ren et al., 2022.
    "modelnet_c": {
        "scale": _five_levels(_scale, 1.6, 2.0),
        "jitter": _five_levels(_noise, 0.01, 0.05),
        "rotate": _five_levels(_rotate, 6, 30),
        "drop_global": _five_levels(_sparse, 768, 256),
        "drop_local": _five_levels(_drop_local, 100, 500),
        "add_global": _five_levels(_near_strays, 10, 50),
        "add_local": _five_levels(_add_local, 100, 500),
    },
}
KINDS = GROUPS["scans"] | GROUPS["modelnet_c"]


def damage_names(damage: str | Sequence[str]) -> list[str]:
    """Returns the checked names of kinds, from a list or a comma-separated string of kinds, groups or `all`."""
    choices = {name: [name] for name in KINDS} | {
        name: list(kinds) for name, kinds in (GROUPS | {"all": KINDS}).items()
    }
    names = filter(None, map(str.strip, damage.split(",") if isinstance(damage, str) else damage))
    return list(dict.fromkeys(kind for name in names for kind in choose("damage", name, choices)))


def damaged(kind: str, points: np.ndarray, number: int) -> Damaged:
    """Returns the damaged cloud, which is always the same for the shape of that `number`."""
    rng = np.random.default_rng([number, list(KINDS).index(kind)])
    levels = KINDS[kind]
    return levels[number % len(levels)](rng, Damaged(points, np.arange(len(points))))
