"""The SE(3) convolution's sum over edges, fused: basis values exist only in registers and shared memory.

A program takes one centre and 64 channels. It computes basis values for 64 edges at once, so that no two threads
evaluate the same GELU, and then forms its products as sums of outer products. An edge is a (neighbour, frame) pair.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from composite_jax.kernels.gelu import gelu_and_slope
from composite_jax.kernels.mosaic.launch import full, launch, load, pad_to, store
from composite_jax.kernels.se3_blocked import ACCELERATOR_BLOCK_FLOATS, Aggregator
from composite_jax.kernels.se3_reference import Edges, Inputs, relative_poses

_TILE = 64
_MATRIX = plgpu.Layout.WGMMA  # Of 64 rows and a multiple of 8 columns; used here for plain arithmetic.


@cache
def aggregator(interpret: bool) -> Aggregator:
    forward, backward = partial(_forward, interpret=interpret), partial(_backward, interpret=interpret)
    return Aggregator(forward, backward, False, ACCELERATOR_BLOCK_FLOATS)


def _tiled_poses(inputs: Inputs, edges: Edges) -> Array:
    """`[M, F', edge tiles, 10, 64]`."""
    centres, frames = edges.frames.shape[:2]
    poses = pad_to(relative_poses(inputs, edges).reshape(centres, frames, -1, 10), 2, _TILE)
    return poses.reshape(centres, frames, -1, _TILE, 10).swapaxes(3, 4)


def _spread(vector: Any, shape: tuple[int, ...], axis: int) -> Array:
    """Loads a vector along `axis` of a matrix."""
    return plgpu.layout_cast(lax.broadcast_in_dim(load(vector, _MATRIX.reduce(1 - axis)), shape, (axis,)), _MATRIX)


def _add_outer_products(total: Array, count: int | Array, factors: Callable[[Array], tuple[Any, Any]]) -> Array:
    """Adds column ⊗ row to `total`, for the pair of references `factors(i)` of each i below `count`."""

    def add(index: Array, total: Array) -> Array:
        column, row = factors(index)
        return total + _spread(column, total.shape, 0) * _spread(row, total.shape, 1)

    return lax.fori_loop(0, count, add, total)


def _product(left: Any, right: Any, count: int | Array) -> Array:
    """`left[:count].T @ right[:count]`, from two references."""
    zeros = full((left.shape[1], right.shape[1]), 0, _MATRIX)
    return _add_outer_products(zeros, count, lambda index: (left.at[index], right.at[index]))


def _filled(total: int, tile: Array) -> Array:
    """How many entries of a tile are not padding."""
    return jnp.minimum(_TILE, total - tile * _TILE)


def _forward(features: Array, basis: Array, inputs: Inputs, edges: Edges, interpret: bool) -> Array:
    (count, in_frames, channels), size = features.shape, basis.shape[1]
    poses, basis = _tiled_poses(inputs, edges), pad_to(basis, 1, 8)
    (centres, frames, edge_tiles), width = poses.shape[:3], basis.shape[1]
    features = pad_to(features, 2, _TILE).reshape(count * in_frames, -1, _TILE)
    rows = (edges.neighbours[..., None] * in_frames + jnp.arange(in_frames)).reshape(centres, -1)

    def body(features: Any, basis: Any, poses: Any, rows: Any, sums: Any, values: Any) -> None:
        centre, frame, part = (lax.axis_index(name) for name in ("centre", "frame", "channels"))

        def add_tile(tile: Array, total: Array) -> Array:
            store(values, gelu_and_slope(_product(poses.at[centre, frame, tile], basis, 10))[0])
            return _add_outer_products(
                total,
                _filled(rows.shape[1], tile),
                lambda edge: (features.at[rows[centre, tile * _TILE + edge], part], values.at[edge]),
            )

        store(sums.at[centre, frame, part], lax.fori_loop(0, edge_tiles, add_tile, full((_TILE, width), 0, _MATRIX)))

    grid = {"centre": centres, "frame": frames, "channels": features.shape[1]}
    output = jax.ShapeDtypeStruct((*grid.values(), _TILE, width), jnp.float32)
    sums = launch(body, output, grid, interpret, [(_TILE, width)])(features, basis, poses, rows)
    return sums.reshape(centres, frames, -1, width)[:, :, :channels, :size]


def _backward(features: Array, basis: Array, inputs: Inputs, edges: Edges, d_sums: Array, interpret: bool) -> tuple:
    """Here basis functions are the rows of a tile and edges its columns, since only rows can be read back."""
    sums = _forward(features, basis, inputs, edges, interpret)
    gathered, size = features[edges.neighbours], basis.shape[1]
    edge_count, channels = gathered.shape[1] * gathered.shape[2], gathered.shape[3]
    poses, basis = _tiled_poses(inputs, edges), pad_to(basis, 1, _TILE)
    (centres, frames, edge_tiles), height = poses.shape[:3], basis.shape[1]
    d_sums = pad_to(pad_to(d_sums, 2, _TILE), 3, _TILE).reshape(centres, frames, -1, _TILE, height)
    by_channel = pad_to(pad_to(gathered.reshape(centres, edge_count, channels), 1, _TILE), 2, _TILE)
    by_channel = by_channel.reshape(centres, edge_tiles, _TILE, -1, _TILE).transpose(0, 1, 3, 4, 2)

    def body(*refs: Any) -> None:
        by_channel, basis, poses, d_sums, d_sums_by_basis, d_gathered, d_basis, values = refs
        centre, tile, part = (lax.axis_index(name) for name in ("centre", "edges", "channels"))

        def add_frame(frame: Array, total: Array) -> Array:
            own_poses = poses.at[centre, frame, tile]
            fresh, slopes = gelu_and_slope(_product(basis, own_poses, 10))
            store(values, fresh)
            d_values = _product(
                d_sums.at[centre, frame, part], by_channel.at[centre, tile, part], _filled(channels, part)
            )
            d_inner = slopes * d_values

            @pl.loop(0, 10)
            def _(entry: Array) -> None:
                weighted = d_inner * _spread(own_poses.at[entry], d_inner.shape, 1)
                store(d_basis.at[centre, tile, part, frame, entry], weighted.sum(1))

            return _add_outer_products(
                total, size, lambda b: (values.at[b], d_sums_by_basis.at[centre, frame, part, b])
            )

        store(d_gathered.at[centre, tile, part], lax.fori_loop(0, frames, add_frame, full((_TILE, _TILE), 0, _MATRIX)))

    grid = {"centre": centres, "edges": edge_tiles, "channels": d_sums.shape[2]}
    outputs = [jax.ShapeDtypeStruct((*grid.values(), *s), jnp.float32) for s in ((_TILE, _TILE), (frames, 10, height))]
    kernel = launch(body, outputs, grid, interpret, [(height, _TILE)])
    d_gathered, d_basis = kernel(by_channel, basis, poses, d_sums, d_sums.swapaxes(3, 4))
    d_gathered = d_gathered.swapaxes(2, 3).reshape(centres, edge_tiles * _TILE, -1)[:, :edge_count, :channels]
    return sums, d_gathered.reshape(gathered.shape), d_basis.sum((0, 1, 2, 3))[:, :size]
