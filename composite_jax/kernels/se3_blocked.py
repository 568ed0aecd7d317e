"""The SE(3) convolution a block of centres at a time, so that its temporaries do not grow with the edges.

An aggregator sums basis values times features over each centre's edges. This file holds the loop around it, which the
Pallas kernels share, and the aggregator for XLA. The backward pass computes basis values again instead of keeping them.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from composite_jax.kernels.gelu import gelu_and_slope
from composite_jax.kernels.se3_reference import Edges, Inputs

CPU_BLOCK_FLOATS, ACCELERATOR_BLOCK_FLOATS = 2**20, 2**25


class Aggregator(NamedTuple):
    """One way to sum over edges.

    Attributes:
        forward: `(features, basis, inputs, edges)` to the sums, `[M, F', B, C]` or `[M, F', C, B]`.
        backward: takes the sums' cotangent too. Returns the sums, and the gradients of the gathered features
            `[M, K, F, C]` and of the basis.
        basis_first: whether the sums have the first of those two layouts.
        block_floats: about how many values a block's temporaries may hold.
    """

    forward: Callable[[Array, Array, Inputs, Edges], Array]
    backward: Callable[[Array, Array, Inputs, Edges, Array], tuple[Array, Array, Array]]
    basis_first: bool
    block_floats: int


@functools.partial(jax.jit, static_argnums=0)
def convolve(
    aggregator: Aggregator, features: Array, basis: Array, kernel: Array, inputs: Inputs, edges: Edges
) -> Array:
    """Takes and returns what `se3_reference.convolve` does."""
    (count, k), out_frames = edges.mask.shape, edges.frames.shape[1]
    (_, in_frames, channels), size = features.shape, basis.shape[1]
    per_centre = k * in_frames * (out_frames * size + channels) + out_frames * size * channels
    # A block must also be worth reading the weights for.
    fitting = max(aggregator.block_floats, 4 * kernel.size, per_centre) / per_centre
    blocks = math.ceil(count / 2 ** round(math.log2(fitting)))
    edges = jax.tree.map(lambda values: _in_blocks(values, blocks), edges)
    kernel = kernel.swapaxes(0, 1) if aggregator.basis_first else kernel
    outputs = _differentiable(aggregator)(features, basis, kernel, inputs, edges)
    return outputs.reshape(-1, out_frames, kernel.shape[2])[:count]


def _in_blocks(values: Array, blocks: int) -> Array:
    """`[blocks, M / blocks, ...]`. The padding is zeros, which the mask takes as empty neighbourhoods."""
    padded = jnp.pad(values, [(0, -len(values) % blocks)] + [(0, 0)] * (values.ndim - 1))
    return padded.reshape(blocks, -1, *values.shape[1:])


def _forward(
    aggregator: Aggregator, features: Array, basis: Array, kernel: Array, inputs: Inputs, blocks: Edges
) -> Array:
    weights = kernel.reshape(-1, kernel.shape[2])
    return lax.map(
        lambda edges: aggregator.forward(features, basis, inputs, edges).reshape(-1, len(weights)) @ weights, blocks
    )


def _backward(aggregator: Aggregator, saved: tuple, cotangents: Array) -> tuple:
    features, basis, kernel, inputs, blocks = saved
    weights = kernel.reshape(-1, kernel.shape[2])
    transposed = lax.optimization_barrier(weights.T)

    def add_block(totals: tuple[Array, Array, Array], block: tuple[Edges, Array]) -> tuple[Any, None]:
        edges, cotangent = block
        d_sums = (cotangent @ transposed).reshape(*edges.frames.shape[:2], *kernel.shape[:2])
        sums, d_gathered, d_basis = aggregator.backward(features, basis, inputs, edges, d_sums)
        d_features = totals[0].at[edges.neighbours].add(d_gathered, mode="promise_in_bounds")
        return (d_features, totals[1] + d_basis, totals[2] + cotangent.T @ sums.reshape(len(cotangent), -1)), None

    zeros = jax.tree.map(jnp.zeros_like, (features, basis, transposed))
    d_features, d_basis, d_transposed = lax.scan(add_block, zeros, (blocks, cotangents))[0]
    return d_features, d_basis, d_transposed.T.reshape(kernel.shape)


def _differentiable(aggregator: Aggregator) -> Callable[..., Any]:
    forward, backward = (functools.partial(fn, aggregator) for fn in (_forward, _backward))
    if aggregator.block_floats == CPU_BLOCK_FLOATS:
        # Under `vmap`, a block would grow with the batch and leave the cache.
        forward, backward = map(jax.custom_batching.sequential_vmap, (forward, backward))
    convolve_blocks = jax.custom_vjp(lambda *arguments: forward(*arguments))
    convolve_blocks.defvjp(lambda *arguments: (forward(*arguments), arguments), lambda *x: (*backward(*x), None, None))
    return convolve_blocks


def xla_aggregator() -> Aggregator:
    floats = CPU_BLOCK_FLOATS if jax.default_backend() == "cpu" else ACCELERATOR_BLOCK_FLOATS
    return Aggregator(_aggregate, _aggregate_backward, True, floats)


def _rows(values: Array, edges: Edges) -> Array:
    return values.at[edges.neighbours].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _raw_geometry(inputs: Inputs, edges: Edges) -> Array:
    """`[M, K·F, 13]`: each edge's offset, its input frame's three axes, and a 1, all in the cloud's coordinates."""
    axes = _rows(inputs.frames, edges).swapaxes(-1, -2)
    pairs = axes.shape[:3]
    offsets = jnp.broadcast_to((_rows(inputs.points, edges) - edges.centres[:, None])[:, :, None], (*pairs, 3))
    raw = jnp.concatenate([offsets, axes.reshape(*pairs, 9), jnp.ones((*pairs, 1))], -1)
    return jnp.where(edges.mask[:, :, None, None], raw, 0).reshape(pairs[0], -1, 13)


def _turned_basis(basis: Array, frames: Array) -> Array:
    """`[M, 13, F'·B]`: weights that take `_raw_geometry`. Turning these once per centre spares every edge its pose."""
    axes = frames.transpose(3, 0, 2, 1)[..., None]
    parts = [sum(axes[y] * basis[y] for y in range(3))]
    parts += [axes[0] * basis[3 + z] + axes[1] * basis[6 + z] for z in range(3)]
    parts += [jnp.broadcast_to(basis[9], (len(frames), 1, frames.shape[1], basis.shape[1]))]
    return jnp.concatenate(parts, 1).reshape(len(frames), 13, -1)


def _aggregate(features: Array, basis: Array, inputs: Inputs, edges: Edges) -> Array:
    raw, turned = _raw_geometry(inputs, edges), _turned_basis(basis, edges.frames)
    values, _ = gelu_and_slope(jnp.matmul(raw, turned, precision="highest"))
    return jnp.einsum("meb,mec->mbc", values, _rows(features, edges).reshape(*raw.shape[:2], -1))


def _aggregate_backward(features: Array, basis: Array, inputs: Inputs, edges: Edges, d_sums: Array) -> tuple:
    raw, gathered = _raw_geometry(inputs, edges), _rows(features, edges)
    turned, turn_back = jax.vjp(lambda basis: _turned_basis(basis, edges.frames), basis)
    values, slopes = gelu_and_slope(jnp.matmul(raw, turned, precision="highest"))
    rows, d_sums = gathered.reshape(*raw.shape[:2], -1), d_sums.reshape(len(raw), -1, features.shape[2])
    d_turned = jnp.einsum("mei,meb->mib", raw, slopes * jnp.einsum("mec,mbc->meb", rows, d_sums))
    return jnp.einsum("meb,mec->mbc", values, rows), (values @ d_sums).reshape(gathered.shape), *turn_back(d_turned)
