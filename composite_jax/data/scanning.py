"""Making a training cloud look like a scan, on the device. `evaluation.damage` tests with other methods."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from composite_jax import geometry
from composite_jax.data.example import UNLABELLED, PointValues

# How often a scan has each kind of damage. They are drawn independently.
_CHANCES = {"side": 0.55, "holes": 0.2, "sparse": 0.2, "noise": 0.4, "support": 0.15, "clutter": 0.3}
_FEWEST_LEFT, _LEAST_SHARE_LEFT = 48, 0.18  # Damage that would leave less is not done.
_MOST_DISCS, _HOLES, _CLUMPS = 256, 4, 6
_MOST_NOISE = 0.04


class Scan(NamedTuple):
    """A damaged `cloud` whose rows repeat after the first `distinct`. Its normals are those from before the damage."""

    cloud: PointValues
    distinct: Array


class _Dice:
    """Draws random numbers, each time with a new key."""

    def __init__(self, key: Array) -> None:
        self._keys: Iterator[Array] = iter(jax.random.split(key, 40))

    def uniform(self, low: Array | float, high: Array | float, *shape: int) -> Array:
        return jax.random.uniform(next(self._keys), shape, minval=low, maxval=high)

    def normal(self, *shape: int) -> Array:
        return jax.random.normal(next(self._keys), shape)

    def below(self, count: Array | int, *shape: int) -> Array:
        return self.uniform(0, count, *shape).astype(jnp.int32)

    def sometimes[T](self, kind: str, damage: Callable[[], T], otherwise: T) -> T:
        """Returns `damage()` as often as that kind occurs. A CPU skips the work if it does not."""
        return lax.cond(self.uniform(0, 1) < _CHANCES[kind], damage, lambda: otherwise)


def scan(key: Array, cloud: PointValues, up_axis: int | None) -> Scan:
    """Damages a preprocessed cloud, and places what is left in the unit sphere again. Added points are unlabelled.

    Args:
        key: decides everything.
        cloud: P points in farthest-point order.
        up_axis: the shape stands on a support and is seen from above the horizon; with None, any side may be up.
    """
    dice, rows = _Dice(key), jnp.arange(len(cloud.points))
    distinct = distinct_count(cloud.points)
    up = _any_up(dice) if up_axis is None else jnp.eye(3)[up_axis]
    points, normals, added = _with_surroundings(dice, cloud, distinct, up)
    losses = {
        "side": lambda: _hidden(dice, points, cloud, distinct, _towards_scanner(dice, up)),
        "holes": lambda: _in_holes(dice, points, distinct),
        "sparse": lambda: _thinned_out(dice, points),
    }
    left = added | (rows < distinct)
    for kind, loss in losses.items():
        fewer = left & ~dice.sometimes(kind, loss, jnp.zeros_like(left))
        enough = (fewer & ~added).sum() >= jnp.maximum(_FEWEST_LEFT, _LEAST_SHARE_LEFT * distinct)
        left = jnp.where(enough, fewer, left)
    deviation = _MOST_NOISE * dice.uniform(0, 1) ** 2
    points = dice.sometimes("noise", lambda: points + deviation * dice.normal(*points.shape), points)

    points -= (points * left[:, None]).sum(0) / left.sum()
    points /= (geometry.norm(points) * left).max()
    segments = None if cloud.segments is None else jnp.where(added, UNLABELLED, cloud.segments)
    order = jnp.nonzero(left, size=len(rows))[0][rows % left.sum()]
    damaged = cloud._replace(points=points, normals=normals, segments=segments)
    return Scan(jax.tree.map(lambda values: geometry.gather(values, order), damaged), left.sum())


def distinct_count(points: Any) -> Any:
    """Returns after how many rows the preprocessed `points` `[P, 3]` start again, or P if they never do."""
    xp = points.__array_namespace__()
    rows = xp.arange(len(points))
    return xp.where((rows > 0) & (points == points[0]).all(1), rows, len(points)).min()


def _any_up(dice: _Dice) -> Array:
    """Things mostly rest on a flat side, and models are mostly drawn square to the axes."""
    direction = dice.normal(3)
    nearest_axis = direction * (jnp.abs(direction) == jnp.abs(direction).max())
    return geometry.unit(jnp.where(dice.uniform(0, 1) < 0.7, nearest_axis, direction))


def _towards_scanner(dice: _Dice, up: Array) -> Array:
    direction = geometry.unit(dice.normal(3))
    return jnp.where(geometry.dot(direction, up) < 0, -direction, direction)


def _with_surroundings(dice: _Dice, cloud: PointValues, distinct: Array, up: Array) -> tuple[Array, Array, Array]:
    """Returns points and normals `[P, 3]`, and which rows `[P]` were added: the last, since they matter least."""
    points, normals, from_end = cloud.points, cloud.normals, jnp.arange(len(cloud.points))[::-1] / distinct
    nothing = jnp.float32(0), points
    support, plane = dice.sometimes("support", lambda: (dice.uniform(0.05, 0.35), _support(dice, points, up)), nothing)
    clutter, things = dice.sometimes("clutter", lambda: _clutter(dice, points), nothing)
    on_support, added = (from_end < support)[:, None], from_end < jnp.minimum(support + clutter, 0.5)
    points = jnp.where(on_support, plane, jnp.where(added[:, None], things, points))
    return points, jnp.where(on_support, up, normals), added


def _support(dice: _Dice, points: Array, up: Array) -> Array:
    """Returns `[P, 3]` on a plane under the shape: a patch that is round, square or in between."""
    first = geometry.unit(jnp.cross(up, dice.normal(3)))
    axes = jnp.stack([first, jnp.cross(up, first), up])
    placed = geometry.rotate(points, axes)
    low, high = placed.min(0), placed.max(0)
    square = dice.uniform(-1, 1, len(points), 2)
    patch = square * jnp.sqrt(1 - dice.uniform(0, 0.5) * square[:, ::-1] ** 2)
    reach = (high - low)[:2] / 2 * dice.uniform(0.7, 1.2) + dice.uniform(0, 0.5)
    across = (low + high)[:2] / 2 + 0.08 * dice.normal(2) + patch * reach
    return geometry.rotate(jnp.concatenate([across, jnp.full((len(points), 1), low[2])], 1), axes.T)


def _clutter(dice: _Dice, points: Array) -> tuple[Array, Array]:
    """Returns a share of the rows, and `[P, 3]` for them: a few boxes that touch the shape, or a haze around it."""
    clump = dice.below(1 + dice.below(_CLUMPS), len(points))
    sides = dice.uniform(0.04, 0.27, _CLUMPS, 3)[clump]
    in_boxes = points[dice.below(len(points), _CLUMPS)][clump] + sides * dice.uniform(-1, 1, *points.shape)
    depth = dice.uniform(0.05, 0.35)
    haze, boxes = points + depth * dice.normal(*points.shape), dice.uniform(0, 1) < 0.5
    return dice.uniform(0, 1) * jnp.where(boxes, 0.35, 0.008 / depth), jnp.where(boxes, in_boxes, haze)


def _hidden(dice: _Dice, points: Array, cloud: PointValues, distinct: Array, view: Array) -> Array:
    """Returns which of `points` `[P, 3]` lie behind the shape, taken as discs that are just wide enough to close it."""
    count = min(_MOST_DISCS, len(points) // 2)
    centres, normals = cloud.points[:count], cloud.normals[:count]
    last = jnp.minimum(count, distinct // 2)
    gap = jnp.where(jnp.arange(count) < last, geometry.norm(centres - cloud.points[last]), jnp.inf).min()
    radius, clearance = gap * dice.uniform(0.8, 1.35), gap * dice.uniform(0.1, 0.8)
    facing = geometry.dot(normals, view)
    slopes = normals / jnp.where(jnp.abs(facing) < 1e-3, 1e-3, facing)[:, None]
    centres, slopes = lax.optimization_barrier((centres.T[..., None], slopes.T[..., None]))
    offsets = [centres[axis] - points[:, axis] for axis in range(3)]
    ahead = sum(offset * slopes[axis] for axis, offset in enumerate(offsets))
    miss = sum((offset - ahead * view[axis]) ** 2 for axis, offset in enumerate(offsets))
    return jnp.minimum(ahead - clearance, radius**2 - miss).max(0) > 0


def _in_holes(dice: _Dice, points: Array, distinct: Array) -> Array:
    """Returns which points `[P]` lie in a few ellipsoids around points of the shape."""
    centres, radii = points[dice.below(distinct, _HOLES)], dice.uniform(0.1, 0.45, _HOLES, 3)
    inside = geometry.norm((points[:, None] - centres) / radii) < 1
    return (inside & (jnp.arange(_HOLES) <= dice.below(_HOLES))).any(1)


def _thinned_out(dice: _Dice, points: Array) -> Array:
    """Returns which points `[P]` are missed, as the density falls off in one direction."""
    density = dice.uniform(0.2, 0.9) * jnp.exp(geometry.dot(points, dice.uniform(0, 0.8) * dice.normal(3)))
    return dice.uniform(0, 1, len(points)) > density
