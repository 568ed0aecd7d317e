"""The SE(3) convolution as its formula reads."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


class Inputs(NamedTuple):
    """`points` `[N, 3]` and `frames` `[N, F, 3, 3]`."""

    points: Array
    frames: Array


class Edges(NamedTuple):
    """`centres` `[M, 3]`, their `frames` `[M, F', 3, 3]`, and `neighbours` and `mask` `[M, K]`."""

    centres: Array
    frames: Array
    neighbours: Array
    mask: Array


def relative_poses(inputs: Inputs, edges: Edges) -> Array:
    """`[M, F', K, F, 10]`: the offset in the centre's frame, two rows of the relative rotation, and a 1.

    Masked edges have zeros throughout, and GELU(0) is 0.
    """
    offsets = inputs.points[edges.neighbours] - edges.centres[:, None]
    offsets = jnp.einsum("maxy,mkx->maky", edges.frames, offsets, precision="highest")
    turns = jnp.einsum(
        "maxy,mkfxz->makfyz", edges.frames[..., :2], inputs.frames[edges.neighbours], precision="highest"
    )
    pairs = turns.shape[:4]
    parts = [jnp.broadcast_to(offsets[:, :, :, None], (*pairs, 3)), turns.reshape(*pairs, 6), jnp.ones((*pairs, 1))]
    return jnp.where(edges.mask[:, None, :, None, None], jnp.concatenate(parts, -1), 0)


def convolve(features: Array, basis: Array, kernel: Array, inputs: Inputs, edges: Edges) -> Array:
    """`features` `[N, F, C]`, `basis` `[10, B]` and `kernel` `[C, B, O]` to `[M, F', O]`."""
    values = jax.nn.gelu(relative_poses(inputs, edges) @ basis, approximate=False)
    sums = jnp.einsum("makfb,mkfc->macb", values, features[edges.neighbours])
    return jnp.einsum("macb,cbo->mao", sums, kernel)
