"""Farthest-point sampling."""

import functools

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from composite_jax.kernels.choice import choose_implementation, run_chosen
from composite_jax.kernels.limits import MOST_POINTS

_GROUP = 64  # The farthest row is found in two steps: its group, and its place there.


def farthest_point_sample(points: Array, count: int, start: Array | int = 0, implementation: str = "auto") -> Array:
    """Picks `count` rows, each the farthest from all earlier ones.

    The order is nested: its first m entries are the sample of size m. No row is picked twice, and ties go to the
    lowest index. Rotation leaves the result unchanged, except where rounding breaks a tie.

    Args:
        points: `[N, 3]`.
        count: at most N.
        start: the first row to pick.
        implementation: see `kernels.choose_implementation`.

    Returns:
        `[count]` indices.
    """
    chex.assert_shape(points, (None, 3))
    total = points.shape[0]
    if not 0 < count <= total:
        raise ValueError(f"Cannot sample {count} of {total} points.")
    fits = not jax.export.is_symbolic_dim(total) and total <= MOST_POINTS
    chosen = choose_implementation("farthest_point_sample", implementation, points, fits=fits)
    return _sample(points, count, start, chosen)


@functools.partial(jax.jit, static_argnames=("count", "implementation"))
def _sample(points: Array, count: int, start: Array, implementation: str) -> Array:
    points, start = lax.stop_gradient(points).astype(jnp.float32), jnp.asarray(start, jnp.int32)

    def kernel(interpret: bool) -> Array:
        from composite_jax.kernels.mosaic import searches

        return searches.farthest_point_sample(points, count, start, interpret)

    return run_chosen(implementation, kernel, lambda: _pick_by_pick(points, count, start))


def _pick_by_pick(points: Array, count: int, start: Array) -> Array:
    total = points.shape[0]
    rows = jnp.arange((total + _GROUP - 1) // _GROUP * _GROUP, dtype=jnp.int32)
    axes = tuple(jnp.take(points, rows, 0, mode="clip").T)  # Unlike padding, this allows an export's symbolic size.

    def first_largest(values: Array) -> Array:
        # Two plain reductions vectorise on a CPU, where `argmax` is five times slower.
        return jnp.where(values == values.max(), jnp.arange(values.size, dtype=jnp.int32), values.size - 1).min()

    def by_groups(gaps: Array) -> Array:
        groups = gaps.reshape(-1, _GROUP)
        group = first_largest(lax.optimization_barrier(groups.max(1)))
        return group * _GROUP + first_largest(_at(groups, group))

    def pick(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        gaps, last = state
        picked = lax.optimization_barrier([_at(axis, last) for axis in axes])
        # Floats without a sign order as their bits do, and integers compare faster.
        squared = jnp.abs(sum((axis - at) ** 2 for axis, at in zip(axes, picked, strict=True))).view(jnp.int32)
        # The barriers stop XLA from computing the gaps twice, with different rounding.
        gaps = lax.optimization_barrier(jnp.where(rows == last, -1, jnp.minimum(gaps, squared)))
        return (gaps, lax.platform_dependent(gaps, cpu=by_groups, default=_in_one_launch)), last

    unpicked = jnp.where(rows < total, jnp.iinfo(jnp.int32).max, -1).astype(jnp.int32)
    return lax.scan(pick, (unpicked, start), length=count)[1]


def _in_one_launch(gaps: Array) -> Array:
    return lax.argmax(gaps, 0, jnp.int32)


def _at(values: Array, index: Array) -> Array:
    return lax.dynamic_index_in_dim(values, index, keepdims=False, allow_negative_indices=False)
