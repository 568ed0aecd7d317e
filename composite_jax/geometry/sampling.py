"""Farthest-point sampling."""

import functools

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from composite_jax.kernels import choose_implementation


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
    return _sample(points, count, start, choose_implementation("farthest_point_sample", implementation, points))


@functools.partial(jax.jit, static_argnames=("count", "implementation"))
def _sample(points: Array, count: int, start: Array, implementation: str) -> Array:
    points, start, total = lax.stop_gradient(points).astype(jnp.float32), jnp.asarray(start, jnp.int32), points.shape[0]
    if implementation != "xla":
        from composite_jax.kernels.mosaic import searches

        return searches.farthest_point_sample(points, count, start, implementation == "interpret")
    axes = tuple(points.T)
    rows = jnp.arange(total, dtype=jnp.int32)

    def pick(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        gaps, last = state
        squared = sum((axis - axis[last]) ** 2 for axis in axes)
        # The barrier stops XLA from computing the gaps twice, with different rounding, for the comparison below.
        gaps = lax.optimization_barrier(jnp.where(rows == last, -1, jnp.minimum(gaps, squared)))
        # Two plain reductions vectorise on a CPU, where `argmax` is five times slower.
        return (gaps, jnp.where(gaps == gaps.max(), rows, total - 1).min()), last

    return lax.scan(pick, (jnp.full(total, jnp.inf, jnp.float32), start), length=count)[1]
