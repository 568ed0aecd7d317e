"""A linear map, batch norm and max over each centre's neighbours, without concatenating per-edge inputs.

The map of a concatenation is a sum of maps, so per-point inputs are multiplied first and gathered afterwards.
Batch statistics follow from the same terms, and the max commutes with the rest once the scale is in the weights.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from composite_jax import geometry
from composite_jax.geometry.neighbours import max_and_slot
from composite_jax.models.contract import gather_rows
from composite_jax.models.layers.storage import stored, widened
from composite_jax.models.layers.units import (
    Activation,
    Moments,
    Norm,
    as_rows,
    linear_params,
    project,
    projected_moments,
    relu,
    row_products,
)
from composite_jax.parallel.devices import map_clouds


class _Terms(NamedTuple):
    """The value on edge (i, j) is `edges[i, j] @ kernel + neighbours[j] + centres[i]`; any term may be absent."""

    edges: Array | None
    kernel: Array | None
    neighbours: Array | None
    centres: Array | None


class EdgeUnit(nn.Module):
    """A `Unit` on `[edges[i, j], neighbours[j] - origins[i], centres[i]]`, then the max over j."""

    width: int
    use_bias: bool = True
    activation: Activation = relu
    pool: bool = True

    @nn.compact
    def __call__(
        self,
        indices: Array,
        train: bool,
        *,
        edges: Array | None = None,
        neighbours: Array | None = None,
        origins: Array | None = None,
        centres: Array | None = None,
    ) -> Array:
        """Maps every edge. The activation must not decrease.

        Args:
            indices: `[B, M, K]` rows of `neighbours`.
            train: whether to use, and update, batch statistics.
            edges: `[B, M, K, E]`; not together with `centres`.
            neighbours: `[B, N, I]`.
            origins: `[B, M, I]`, with `centres` only.
            centres: `[B, M, J]`.

        Returns:
            `[B, M, width]`, or `[B, M, K, width]` without `pool`.
        """
        chex.assert_rank(indices, 3)
        chex.assert_not_both_none(edges, centres)
        # Neighbours differ little from their origins, so the terms for whole points keep every digit.
        edges = jax.tree.map(stored, edges)
        neighbours, origins, centres = jax.tree.map(widened, (neighbours, origins, centres))
        on_edges, on_neighbours, on_centres = (0 if x is None else x.shape[-1] for x in (edges, neighbours, centres))
        kernel, bias = linear_params(self, on_edges + on_neighbours + on_centres, self.width, self.use_bias)
        edge_kernel, neighbour_kernel, centre_kernel = jnp.split(kernel, [on_edges, on_edges + on_neighbours])
        per_centre = None if centres is None else project(centres, centre_kernel)
        if origins is not None and per_centre is not None:
            per_centre -= project(origins, neighbour_kernel)
        per_neighbour = None if neighbours is None else project(neighbours, neighbour_kernel)
        terms = _Terms(edges, None if edges is None else edge_kernel, per_neighbour, per_centre)

        scale, shift = Norm(name="norm")(bias, _edge_moments(terms, indices) if train else None)
        kernel, per_neighbour, per_centre = jax.tree.map(lambda term: term * scale, terms[1:])
        shift = shift if per_centre is None else shift + per_centre
        if self.pool:
            return self.activation(stored(_edge_max(edges, kernel, per_neighbour, indices) + shift))
        values = jax.vmap(_edge_values, (0, None, 0, 0))(edges, kernel, per_neighbour, indices)
        return self.activation(stored(values + shift[..., None, :]))


def scatter_rows(values: Array, indices: Array, count: int) -> Array:
    """Sums `values` `[B, M, K, C]` into the rows `indices` `[B, M, K]` of `[B, count, C]`."""
    return jax.vmap(
        lambda v, i: jnp.zeros((count, v.shape[-1]), v.dtype).at[i].add(v, mode="promise_in_bounds"),
    )(values, indices)


def _edge_moments(terms: _Terms, indices: Array) -> Moments:
    """The variance of a sum: each term's own, and twice each pair's covariance."""
    edges, kernel, neighbours, centres = terms
    count = indices.size
    mean = variance = jnp.zeros(())
    if edges is not None and kernel is not None:
        mean, variance, _ = projected_moments(edges, kernel)
    if neighbours is not None:
        uses = scatter_rows(jnp.ones((*indices.shape, 1)), indices, neighbours.shape[1])
        neighbour_mean = as_rows(uses * neighbours).sum(0) / count
        neighbours = neighbours - neighbour_mean
        products = uses * neighbours
        if edges is not None and kernel is not None:
            products += 2 * project(scatter_rows(widened(edges), indices, neighbours.shape[1]), kernel)
        mean, variance = mean + neighbour_mean, variance + as_rows(products * neighbours).sum(0) / count
    if centres is not None:
        centre_mean = as_rows(centres).mean(0)
        centres = centres - centre_mean
        products = centres if neighbours is None else centres + 2 * gather_rows(neighbours, indices).mean(2)
        mean, variance = mean + centre_mean, variance + as_rows(products * centres).mean(0)
    return Moments(mean, jnp.maximum(variance, 0), count)


def _edge_values(edges: Array | None, kernel: Array | None, neighbours: Array | None, indices: Array) -> Array:
    """One cloud's `[M, K, C]`."""
    terms = [] if edges is None or kernel is None else [project(edges, kernel)]
    terms += [] if neighbours is None else [geometry.gather(neighbours, indices)]
    return sum(terms[1:], widened(terms[0]))


def _to_winners(cotangent: Array, winners: Array, slots: int) -> Array:
    return jnp.where(winners[..., None, :] == jnp.arange(slots)[:, None], cotangent[..., None, :], 0)


@jax.custom_vjp
def _edge_max(edges: Array | None, kernel: Array | None, neighbours: Array | None, indices: Array) -> Array:
    return map_clouds(lambda e, n, i: _edge_values(e, kernel, n, i).max(1), edges, neighbours, indices)


def _edge_max_forward(
    edges: Array | None, kernel: Array | None, neighbours: Array | None, indices: Array
) -> tuple[Array, tuple]:
    pooled, winners = map_clouds(
        lambda e, n, i: max_and_slot(_edge_values(e, kernel, n, i)), edges, neighbours, indices
    )
    return pooled, (edges, kernel, neighbours, indices, winners)


def _edge_max_backward(saved: tuple, cotangent: Array) -> tuple:
    edges, kernel, neighbours, indices, winners = saved

    def one_cloud(edges: Array | None, neighbours: Array | None, indices: Array, winners: Array, g: Array) -> tuple:
        d_edges = d_kernel = d_neighbours = None
        if edges is not None:
            d_values = _to_winners(g.astype(edges.dtype), winners, indices.shape[1])
            d_edges, d_kernel = project(d_values, kernel.T), row_products(as_rows(d_values), as_rows(edges))
        if neighbours is not None:
            # One neighbour wins each channel, so this is K times less than scattering whole rows.
            rows = jnp.take_along_axis(indices, winners, 1, mode="promise_in_bounds")
            cells = rows * g.shape[1] + jnp.arange(g.shape[1])
            flat = jnp.zeros(neighbours.size, g.dtype).at[cells].add(g, mode="promise_in_bounds")
            d_neighbours = flat.reshape(neighbours.shape)
        return d_edges, d_kernel, d_neighbours

    d_edges, d_kernels, d_neighbours = map_clouds(one_cloud, edges, neighbours, indices, winners, cotangent)
    return d_edges, None if edges is None else d_kernels.sum(0).T, d_neighbours, None


_edge_max.defvjp(_edge_max_forward, _edge_max_backward)


@jax.custom_jvp
def max_pool(values: Array) -> Array:
    """The max of `[..., K, C]` over K. Its gradient goes to the first winner, and keeps only that index."""
    return values.max(-2)


@max_pool.defjvp
def _max_pool_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    pooled, winners = max_and_slot(*primals)
    won = winners[..., None, :] == jnp.arange(primals[0].shape[-2])[:, None]
    return pooled, jnp.where(won, tangents[0], 0).sum(-2)
