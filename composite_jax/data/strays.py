"""Telling stray points from those of a surface.

A stray is either *far*, with a few others beyond an empty shell around the shape, or *isolated*, much farther from its
neighbours than the points around it are from theirs. Neither depends on the pose, the units or the order of rows.
The rules take NumPy or JAX arrays. Only the search for neighbours has two forms, since an export cannot hold a tree.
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
_SAMPLE, _NEARBY = 512, 9  # The usual spacing is the median at this many nearest points, of a sample of that many.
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

    total, tree = len(points), KDTree(points, 32, compact_nodes=False, balanced_tree=False)
    least_gap, found = _least_gap(points, total), np.zeros(total, bool)
    cells = _cells(points, least_gap)
    rows = np.arange(total) if total <= 8 * _SAMPLE else np.flatnonzero(_sparse(np.bincount(cells), cells))
    sample = _sample_rows(np.arange(min(total, _SAMPLE)), total)
    spacings, rows = np.zeros(total), np.union1d(rows, sample)
    spacings[rows] = tree.query(tree.data[rows], [_RANK + 1])[0][:, 0]
    overall = np.median(spacings[sample])
    suspects = np.flatnonzero(_too_wide(spacings, overall, least_gap))
    if len(suspects):
        nearby = sample[KDTree(points[sample]).query(points[suspects], _NEARBY)[1]]
        found[suspects] = _too_wide(spacings[suspects], np.median(spacings[nearby], 1), least_gap)
    return found


def traced_isolated(points: Array, total: Array) -> Array:
    """Does the same inside a compiled function, for the first `total` of `points` `[N, 3]`."""
    rows, places = jnp.arange(points.shape[0]), jnp.arange(_SAMPLE)
    points, least_gap = jnp.where((rows < total)[:, None], points, 1e3), _least_gap(points, total)
    cells, sample = _cells(points, least_gap), _sample_rows(places, total)
    wanted = _sparse(jnp.bincount(cells, length=_CELLS**3 + 1), cells).at[sample].set(True) & (rows < total)
    queue = jnp.argsort(~wanted)

    def measure(block: Array, spacings: Array) -> Array:
        some = jnp.take(queue, block * _BLOCK + jnp.arange(_BLOCK), mode="clip")
        offsets = points[some, None] - points
        return spacings.at[some].set(jnp.sqrt(-lax.top_k(-geometry.dot(offsets, offsets), _RANK + 1)[0][:, -1]))

    spacings = lax.fori_loop(0, -(-wanted.sum() // _BLOCK), measure, jnp.zeros(points.shape[0]))
    overall = jnp.nanmedian(jnp.where(places < total, spacings[sample], jnp.nan))
    nearby = sample[geometry.knn(points, points[sample] + 1e3 * (places >= total)[:, None], _NEARBY, "xla").indices]
    return _too_wide(spacings, jnp.maximum(overall, jnp.median(spacings[nearby], 1)), least_gap) & (rows < total)


def _too_wide(spacings: Any, usual: Any, least_gap: Any) -> Any:
    return (spacings > _ISOLATION * usual) & (spacings > least_gap)


def _least_gap(points: Any, total: Any) -> Any:
    return _LEAST_GAP * (points[total // 2] ** 2).sum() ** 0.5


def _sample_rows(places: Any, total: Any) -> Any:
    """Returns rows that are spread evenly over `total`, or the `places` themselves if there are few enough."""
    xp = places.__array_namespace__()
    step, rest = xp.divmod(xp.maximum(total, _SAMPLE), _SAMPLE)
    return xp.minimum(places * step + places * rest // _SAMPLE, total - 1)


def _cells(points: Any, diagonal: Any) -> Any:
    """Returns each point's cell `[N]` in a grid around the centre, or 0 for those outside it."""
    xp = points.__array_namespace__()
    x, y, z = xp.clip(points.T * (3**0.5 / diagonal) + _CELLS // 2, 0, _CELLS).astype(xp.int32)
    inside = (x % _CELLS > 0) & (y % _CELLS > 0) & (z % _CELLS > 0)
    return inside * ((x * _CELLS + y) * _CELLS + z)


def _sparse(counts: Any, cells: Any) -> Any:
    """Returns which points need a search. One that shares its cell with enough others cannot be isolated."""
    return (counts[cells] <= _RANK) | (cells == 0)
