"""The layer that RIConv++ and the composite paper's baseline share."""

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from composite_jax.models.layers.edges import EdgeUnit
from composite_jax.models.layers.units import Unit


class InvariantLayer(nn.Module):
    """Lifts pair features `[B, M, K, F]`, joins the neighbours' `features` `[B, N, I]` and pools: `[B, M, width]`."""

    width: int
    lift: tuple[int, ...] = (32, 64)

    @nn.compact
    def __call__(self, pairs: Array, features: Array | None, neighbours: Array, train: bool) -> Array:
        for index, width in enumerate(self.lift):
            pairs = Unit(width, name=f"lift_{index}")(pairs, train)
        return EdgeUnit(self.width, name="mix")(neighbours, train, edges=pairs, neighbours=features)


def with_scalars(features: Array | None, scalars: Array | None) -> Array | None:
    """Appends the first rows of `scalars` `[B, N, S]` to `features` `[B, M, C]`. Either may be absent."""
    if features is None or scalars is None:
        return scalars if features is None else features
    return jnp.concatenate([features, scalars[:, : features.shape[1]]], -1)
