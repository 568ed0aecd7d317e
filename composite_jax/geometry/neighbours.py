"""Exact nearest neighbours in bounded memory."""

import functools
import math
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from composite_jax.geometry.vectors import norm
from composite_jax.kernels.choice import choose_implementation, run_chosen
from composite_jax.kernels.limits import MOST_NEIGHBOURS

_DISTANCES_AT_ONCE = 2**20


class Neighbours(NamedTuple):
    """`[M, k]` each, nearest first."""

    indices: Array
    distances: Array


def gather(values: ArrayLike, indices: ArrayLike) -> Array:
    """Rows of `values` `[N, ...]` at `indices`, which must lie in `[0, N)`."""
    return jnp.asarray(values).at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def knn(queries: Array, points: Array, k: int, implementation: str = "auto") -> Neighbours:
    """The `k` nearest of `points` `[N, 3]` to each of `queries` `[M, 3]`.

    Distances come from coordinate differences in float32, on every device. Ties go to the lowest index, and a query
    that is one of the points finds itself. About a million distances (or one query's N) are held at a time. For
    `implementation`, see `kernels.choose_implementation`.
    """
    chex.assert_shape([queries, points], (None, 3))
    if not 0 < k <= points.shape[0]:
        raise ValueError(f"Cannot find {k} neighbours among {points.shape[0]} points.")
    fits = k <= MOST_NEIGHBOURS and not any(jax.export.is_symbolic_dim(rows.shape[0]) for rows in (queries, points))
    return _knn(queries, points, k, choose_implementation("knn", implementation, queries, points, fits=fits))


@functools.partial(jax.jit, static_argnames=("k", "implementation"))
def _knn(queries: Array, points: Array, k: int, implementation: str) -> Neighbours:
    queries, points = queries.astype(jnp.float32), points.astype(jnp.float32)
    fixed = lax.stop_gradient((queries, points))

    def kernel(interpret: bool) -> Array:
        from composite_jax.kernels.mosaic import searches

        return searches.nearest(*fixed, k, interpret)

    indices = run_chosen(implementation, kernel, lambda: _search(*fixed, k))
    return Neighbours(indices, norm(gather(points, indices) - queries[:, None]))


@jax.named_scope("knn")
def _search(queries: Array, points: Array, k: int) -> Array:
    count, axes = queries.shape[0], points.T

    def search_block(block: Array) -> Array:
        x, y, z = (block[:, axis, None] - axes[axis] for axis in range(3))
        return smallest(x * x + y * y + z * z, k)

    most = max(1, _DISTANCES_AT_ONCE // points.shape[0])
    blocks = (count + most - 1) // most
    if jax.export.is_symbolic_dim(count):  # An export cannot pad or slice by an amount that it does not know.
        padded = jnp.take(queries, jnp.arange(blocks * most), 0, mode="clip").reshape(blocks, most, 3)
        return lax.map(search_block, padded).reshape(blocks * most, k)[jnp.arange(count)]
    if blocks <= 1:
        return search_block(queries)
    padded = jnp.pad(queries, ((0, -count % blocks), (0, 0)))
    return lax.map(search_block, padded.reshape(blocks, -1, 3)).reshape(-1, k)[:count]


def max_and_slot(values: Array) -> tuple[Array, Array]:
    """The max of `[..., K, C]` over K, and the first slot that attains it."""
    values = lax.optimization_barrier(values)  # The difference below must see the very values that the max saw.
    best, slots = values.max(-2), values.shape[-2]
    # Any shortfall outweighs the slot number. Unlike `argmax` or `where`, this fuses into one vectorised reduction.
    ranks = (best[..., None, :] - values) * 1e30 + jnp.arange(slots, dtype=jnp.float32)[:, None]
    return best, ranks.min(-2).astype(jnp.int32)


def smallest(values: Array, k: int) -> Array:
    """Columns `[M, k]` of each row's smallest `values` `[M, N]`, in ascending order; ties go to the lowest column."""
    return lax.platform_dependent(values, cpu=lambda v: _tournament(v, k), default=lambda v: lax.top_k(-v, k)[1])


def _tournament(values: Array, k: int) -> Array:
    """Keeps the best of every group of about √N columns, and rescans only the group that has just won.

    All rows advance together in vector registers, while a CPU's `top_k` branches on each value.
    """
    count, total = values.shape
    size = 2 ** (total.bit_length() // 2)
    groups = math.ceil(total / size)
    padded = jnp.pad(values, ((0, 0), (0, -total % size)), constant_values=jnp.inf)
    # Values are compared for equality below, so XLA must not compute them twice with different rounding.
    table = lax.optimization_barrier(padded.reshape(count * groups, size))
    group_ids, slots = jnp.arange(groups, dtype=jnp.int32)[:, None], jnp.arange(size, dtype=jnp.int32)[:, None]
    first_rows = jnp.arange(count, dtype=jnp.int32) * groups

    def take_next(state: tuple[Array, Array, Array], _: None) -> tuple[tuple[Array, Array, Array], Array]:
        leaders, last_value, last_column = state
        value = leaders.min(0)
        group = jnp.where(leaders == value, group_ids, groups - 1).min(0)
        members, columns = gather(table, first_rows + group).T, group * size + slots
        untaken = (members == value) & ((value > last_value) | (columns > last_column))
        column = jnp.where(untaken, columns, total - 1).min(0)
        remaining = (members > value) | ((members == value) & (columns > column))
        leaders = jnp.where(group_ids == group, jnp.where(remaining, members, jnp.inf).min(0), leaders)
        return (leaders, value, column), column

    start = table.min(1).reshape(count, groups).T, jnp.full(count, -jnp.inf, values.dtype), jnp.full(count, -1, "int32")
    return lax.scan(take_next, start, length=k)[1].T
