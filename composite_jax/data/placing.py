"""Placing a cloud's distinct points in the unit sphere, with or without its strays: in NumPy, and for an export."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from composite_jax import geometry
from composite_jax.data import strays
from composite_jax.data.distinct import distinct_rows
from composite_jax.errors import InputError
from composite_jax.geometry.normals import NORMAL_NEIGHBOURS

MOST_CANDIDATES = 2**17
FEWEST_POINTS = NORMAL_NEIGHBOURS


class Placement(NamedTuple):
    """The sphere around a shape, in the shape's own units, that becomes the unit sphere."""

    centre: np.ndarray
    radius: float

    def apply(self, points: np.ndarray) -> np.ndarray:
        return (points - self.centre) / self.radius


class Candidates(NamedTuple):
    """Up to `MOST_CANDIDATES` of a cloud's `distinct` rows, outermost first, as float32 `points` in the unit sphere."""

    rows: np.ndarray
    points: np.ndarray
    placement: Placement
    distinct: int


def candidates(points: np.ndarray) -> Candidates:
    axes = np.array(points.T, order="C")  # NumPy is slow on rows of three.
    corner = axes.min(1)
    axes -= corner[:, None]
    rows = distinct_rows(axes)
    if len(rows) < FEWEST_POINTS:
        raise InputError(f"has {len(rows)} distinct points, and the minimum is {FEWEST_POINTS}")
    if len(rows) < len(points):
        axes *= np.bincount(rows, minlength=len(points))  # Repeats must not pull the centre.
    centre = axes.sum(1) / len(rows)
    axes -= centre[:, None]
    distances = np.sqrt(np.einsum("xn,xn->n", axes, axes))[rows]
    radius = float(distances.max())
    evenly = np.linspace(0, len(rows) - 1, min(len(rows), MOST_CANDIDATES)).astype(np.int64)
    chosen = rows[_largest_first(distances / radius)[evenly]]
    on_grid = np.rint(axes.take(chosen, 1) * (2**26 / radius)) / 2**26  # This removes the rounding errors of centring.
    return Candidates(chosen, on_grid.astype(np.float32).T, Placement(corner + centre, radius), len(rows))


def without_strays(points: np.ndarray, found: Candidates) -> Candidates:
    """Returns the candidates that `points` would give if the strays had never been among them."""

    def less(found: Candidates, dropped: np.ndarray) -> Candidates:
        rows = found.rows[~dropped]
        fewer = candidates(points[rows])
        return fewer._replace(rows=rows[fewer.rows], distinct=found.distinct - int(dropped.sum()))

    # Far strays pull the centre, and so may hide nearer ones.
    while 0 < (far := strays.far_count(_radii(found.points), len(found.rows))) <= len(found.rows) - FEWEST_POINTS:
        found = less(found, np.arange(len(found.rows)) < far)
    isolated = strays.isolated(found.points)
    return less(found, isolated) if 0 < isolated.sum() <= len(isolated) - FEWEST_POINTS else found


def _radii(points: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("nx,nx->n", points, points))


def _largest_first(shares: np.ndarray) -> np.ndarray:
    """Returns the stable descending order of `shares` `[N]`, which lie in [0, 1].

    They are rounded, so that equal ones stay equal after a change of units. Sorting integers that end in their own
    position is several times faster than a stable `argsort`.
    """
    levels, positions = np.rint(shares * 1e9).astype(np.int64), np.arange(len(shares))
    return np.sort(positions - levels * 2**32) & (2**32 - 1)


class TracedCandidates(NamedTuple):
    """All N `points` after placing, and an `order` `[N]` of which the first `total` rows count, outermost first."""

    order: Array
    points: Array
    total: Array


def traced_candidates(points: Array, counts: Array) -> TracedCandidates:
    """Places those of `points` `[N, 3]` in the unit sphere for which `counts` `[N]` holds."""
    points -= points[counts.argmax()]
    points -= jnp.where(counts[:, None], points, 0).sum(0) / counts.sum()
    radii = jnp.where(counts, geometry.norm(points), -1)
    return TracedCandidates(jnp.argsort(-radii), points / radii.max(), counts.sum())


def traced_without_strays(points: Array, found: TracedCandidates) -> TracedCandidates:
    places = jnp.arange(points.shape[0])

    def less(found: TracedCandidates, dropped: Array) -> TracedCandidates:
        dropped &= dropped.sum() <= found.total - FEWEST_POINTS
        return traced_candidates(points, jnp.zeros_like(dropped).at[found.order].set((places < found.total) & ~dropped))

    def far(found: TracedCandidates) -> Array:
        count = strays.far_count(geometry.norm(found.points[found.order]), found.total)
        return count * (count <= found.total - FEWEST_POINTS)

    found = lax.while_loop(lambda found: far(found) > 0, lambda found: less(found, places < far(found)), found)
    return less(found, strays.traced_isolated(found.points[found.order], found.total))
