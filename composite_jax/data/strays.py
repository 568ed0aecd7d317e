"""Telling stray points from those of a surface.

A stray is either *far*, with a few others beyond an empty shell around the shape, or *isolated*, much farther from its
neighbours than the points around it are from theirs. Neither depends on the pose, the units or the order of rows.
`isolated` searches with a tree, which an export cannot hold, so `traced_isolated` is its plain twin.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from composite_jax import geometry

_SHELL = 1.25  # The empty shell's outer radius, over its inner one.
_MOST_FAR, _MOST_FAR_SHARE = 3, 0.05  # Whichever is more.
_RANK = 2  # A point's spacing is the distance to this neighbour. A higher one would cost thin parts their points.
_ISOLATION = 3  # Of the usual spacing nearby.
_LEAST_GAP = 0.1  # Of the median radius. A network cannot see smaller gaps, and dense scans are full of them.
_SAMPLE, _NEARBY = 256, 9  # The usual spacing is the median at this many nearest points, of a sample of that many.
_CELLS, _BLOCK = 64, 32


def far_count(radii: Any, total: Any) -> Any:
    """Returns how many of `total` points are far, from the `radii` `[M]` of the outermost in descending order."""
    xp = radii.__array_namespace__()
    counts = xp.arange(1, radii.shape[0])
    few = (counts <= xp.maximum(_MOST_FAR, _MOST_FAR_SHARE * total)) & (counts < total)
    return xp.max(counts * (few & (radii[:-1] > _SHELL * radii[1:])))


def isolated(points: np.ndarray) -> np.ndarray:
    """Returns a mask `[N]` for distinct `points` `[N, 3]`, which lie in the unit sphere with the outermost first."""
    from scipy.spatial import KDTree

    total, tree = len(points), KDTree(points, 8, compact_nodes=False, balanced_tree=False)

    def spacings(rows: np.ndarray) -> np.ndarray:
        return tree.query(tree.data[rows], [_RANK + 1])[0][:, 0]

    sample = _sample_rows(np.arange(min(total, _SAMPLE)), total)
    usual, found = spacings(sample), np.zeros(total, bool)
    least_gap = max(_least_gap(points, total), _ISOLATION * np.median(usual))
    suspects = tree.indices[_alone_in_order(points.T.take(tree.indices, 1), least_gap)]
    gaps = spacings(suspects)
    suspects, gaps = suspects[gaps > least_gap], gaps[gaps > least_gap]
    if len(suspects):
        nearby = KDTree(points[sample]).query(points[suspects], _NEARBY)[1]
        found[suspects] = gaps > _ISOLATION * np.median(usual[nearby], 1)
    return found


def _alone_in_order(axes: np.ndarray, gap: float) -> np.ndarray:
    """Returns which of `axes` `[3, N]` need a search. In a tree's order, most points lie beside their neighbours."""
    close = np.zeros(axes.shape[1], np.int8)
    for shift in range(1, 5):
        offsets = axes[:, shift:] - axes[:, :-shift]
        within = np.einsum("xn,xn->n", offsets, offsets) <= gap**2
        close[shift:] += within
        close[:-shift] += within
    return close < _RANK


def traced_isolated(points: Array, total: Array) -> Array:
    """Does the same inside a compiled function, for the first `total` of `points` `[N, 3]`."""
    rows, places = jnp.arange(points.shape[0]), jnp.arange(_SAMPLE)
    points, least_gap = jnp.where((rows < total)[:, None], points, 1e3), _least_gap(points, total)
    sample = _sample_rows(places, total)
    wanted = _alone_in_cell(points, least_gap).at[sample].set(True) & (rows < total)
    queue = jnp.argsort(~wanted)

    def measure(block: Array, spacings: Array) -> Array:
        some = jnp.take(queue, block * _BLOCK + jnp.arange(_BLOCK), mode="clip")
        offsets = points[some, None] - points
        return spacings.at[some].set(jnp.sqrt(-lax.top_k(-geometry.dot(offsets, offsets), _RANK + 1)[0][:, -1]))

    spacings = lax.fori_loop(0, -(-wanted.sum() // _BLOCK), measure, jnp.zeros(points.shape[0]))
    overall = jnp.nanmedian(jnp.where(places < total, spacings[sample], jnp.nan))
    nearby = sample[geometry.knn(points, points[sample] + 1e3 * (places >= total)[:, None], _NEARBY, "xla").indices]
    usual = jnp.maximum(overall, jnp.median(spacings[nearby], 1))
    return (spacings > jnp.maximum(least_gap, _ISOLATION * usual)) & (rows < total)


def _alone_in_cell(points: Array, gap: Array) -> Array:
    """Returns which of `points` `[N, 3]` need a search. Most have their neighbours in one cell of diagonal `gap`."""
    x, y, z = jnp.clip(points.T * (3**0.5 / gap) + _CELLS // 2, 0, _CELLS).astype(jnp.int32)
    inside, cells = (x % _CELLS > 0) & (y % _CELLS > 0) & (z % _CELLS > 0), (x * _CELLS + y) * _CELLS + z
    return ~inside | (jnp.bincount(cells * inside, length=_CELLS**3)[cells * inside] <= _RANK)


def _least_gap(points: Any, total: Any) -> Any:
    return _LEAST_GAP * (points[total // 2] ** 2).sum() ** 0.5


def _sample_rows(places: Any, total: Any) -> Any:
    """Returns rows that are spread evenly over `total`, or the `places` themselves if there are few enough."""
    xp = places.__array_namespace__()
    step, rest = xp.divmod(xp.maximum(total, _SAMPLE), _SAMPLE)
    return xp.minimum(places * step + places * rest // _SAMPLE, total - 1)
