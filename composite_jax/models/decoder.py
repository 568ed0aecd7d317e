"""From any backbone's levels back to every point."""

import functools

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from composite_jax import geometry
from composite_jax.errors import InputError
from composite_jax.models.contract import Clouds, Encoding
from composite_jax.models.layers.units import Unit
from composite_jax.parallel.devices import map_clouds


def append_per_cloud(features: Array, shared: Array) -> Array:
    """`[B, N, C]` and `[B, D]` to `[B, N, C + D]`."""
    return jnp.concatenate([features, jnp.repeat(shared[:, None], features.shape[1], 1)], -1)


def spread(features: Array, coarse: Array, fine: Array, implementation: str) -> Array:
    """Interpolates `features` `[B, M, C]` from the points `coarse` `[B, M, 3]` to `fine` `[B, N, 3]`."""
    weigh = functools.partial(geometry.interpolation, implementation=implementation)
    return jax.vmap(geometry.interpolate)(features, map_clouds(weigh, fine, coarse))


class Decoder(nn.Module):
    """Joins the embedding to the coarsest level, then interpolates level by level, each time through a unit.

    It sees distances only, so an invariant backbone stays invariant.
    """

    width: int = 128

    @nn.compact
    def __call__(self, encoding: Encoding, clouds: Clouds, train: bool) -> Array:
        """Returns `[B, N, width]`."""
        if not encoding.levels:
            raise InputError("To segment, a backbone must return levels or point_features in its Encoding.")
        points, x = encoding.levels[-1]
        x = Unit(self.width, name="coarsest")(x, train, shared=encoding.embedding)
        for index, level in reversed(list(enumerate(encoding.levels[:-1]))):
            x = jnp.concatenate([spread(x, points, level.points, clouds.implementation), level.features], -1)
            points, x = level.points, Unit(self.width, name=f"level_{index}")(x, train)
        return x if points.shape == clouds.points.shape else spread(x, points, clouds.points, clouds.implementation)
