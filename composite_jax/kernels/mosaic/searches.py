"""Farthest-point sampling and nearest neighbours, each as a single launch."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from composite_jax.errors import InputError
from composite_jax.kernels.limits import MOST_NEIGHBOURS, MOST_POINTS
from composite_jax.kernels.mosaic.launch import THREADS, full, iota, launch, load, pad_to, store, strided


def farthest_point_sample(points: Array, count: int, start: Array, interpret: bool) -> Array:
    """One program keeps the cloud `[N, 3]` and its gaps in registers, and returns `[count]` indices."""
    total = len(points)
    if total > MOST_POINTS:
        raise InputError(f"The sampling kernel takes up to {MOST_POINTS} points, not {total}. Use 'xla'.")
    axes = pad_to(points.T, 1, THREADS)
    size = axes.shape[1]

    def body(axes: Any, start: Any, order: Any) -> None:
        cloud, rows = [load(axes.at[axis], strided(size)) for axis in range(3)], iota(size)

        def pick(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            gaps, last = state
            order[step] = last
            squared = sum((cloud[axis] - axes[axis, last]) ** 2 for axis in range(3))
            gaps = jnp.where(rows == last, -1.0, jnp.minimum(gaps, squared))
            return gaps, jnp.min(jnp.where(gaps == jnp.max(gaps), rows, total - 1))

        lax.fori_loop(0, count, pick, (jnp.where(rows < total, full((size,), jnp.inf, strided(size)), -2.0), start[0]))

    return launch(body, jax.ShapeDtypeStruct((count,), jnp.int32), {"cloud": 1}, interpret)(axes, start[None])


def nearest(queries: Array, points: Array, k: int, interpret: bool) -> Array:
    """Each thread keeps one query's sorted list in registers while the points stream past. Returns `[M, k]`."""
    if k > MOST_NEIGHBOURS:
        raise InputError(f"The neighbour kernel finds up to {MOST_NEIGHBOURS} neighbours, not {k}. Use 'xla'.")
    blocks = pad_to(queries.T, 1, THREADS).reshape(3, -1, THREADS)
    layout = strided(THREADS)

    def body(blocks: Any, points: Any, found: Any) -> None:
        block = lax.axis_index("block")
        own = [load(blocks.at[axis, block], layout) for axis in range(3)]

        def insert(row: Array, state: tuple[list[Array], list[Array]]) -> tuple[list[Array], list[Array]]:
            distances, rows = list(state[0]), list(state[1])
            squared = sum((own[axis] - points[row, axis]) ** 2 for axis in range(3))
            # Strictly closer, so that ties stay with the earlier row.
            closer = [squared < distance for distance in distances]
            for slot in reversed(range(k)):
                for entries, new in ((distances, squared), (rows, row)):
                    entering = jnp.where(closer[slot - 1], entries[slot - 1], new) if slot else new
                    entries[slot] = jnp.where(closer[slot], entering, entries[slot])
            return distances, rows

        empty = [full((THREADS,), jnp.inf, layout)] * k, [full((THREADS,), 0, layout, jnp.int32)] * k
        for slot, rows in enumerate(lax.fori_loop(0, points.shape[0], insert, empty)[1]):
            store(found.at[slot, block], rows)

    output = jax.ShapeDtypeStruct((k, *blocks.shape[1:]), jnp.int32)
    found = launch(body, output, {"block": blocks.shape[1]}, interpret)(blocks, points)
    return found.reshape(k, -1).T[: len(queries)]
