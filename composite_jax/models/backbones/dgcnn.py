"""DGCNN (Wang et al., 2019): edge convolutions on neighbours found in each layer's feature space."""

import functools
from typing import ClassVar

import jax.numpy as jnp
from flax import linen as nn
from jax import Array, lax

from composite_jax.geometry.neighbours import smallest
from composite_jax.models.contract import Clouds, Encoding, Level, Search
from composite_jax.models.layers.edges import EdgeUnit, max_pool
from composite_jax.models.layers.storage import widened
from composite_jax.models.layers.units import Unit, leaky_relu
from composite_jax.parallel.devices import map_clouds


class DGCNN(nn.Module):
    rotation_invariant: ClassVar[bool] = False

    widths: tuple[int, ...] = (64, 64, 128, 256)
    neighbours: int = 20
    joint_width: int = 1024

    @nn.nowrap
    def searches(self, count: int) -> list[Search]:
        return [Search(count, count, self.neighbours)]

    @nn.compact
    def __call__(self, clouds: Clouds, train: bool) -> Encoding:
        x, outputs = clouds.coordinates_and_scalars(), []
        indices = clouds.neighbours(*self.searches(x.shape[1]))
        for index, width in enumerate(self.widths):
            if index:
                indices = map_clouds(functools.partial(_similar_rows, k=self.neighbours), lax.stop_gradient(x))
            layer = EdgeUnit(width, use_bias=False, activation=leaky_relu, name=f"edge_{index}")
            x = layer(indices, train, neighbours=x, origins=x, centres=x)
            outputs.append(x)
        local = jnp.concatenate(outputs, -1)
        x = Unit(self.joint_width, use_bias=False, activation=leaky_relu, name="joint")(local, train)
        return Encoding(jnp.concatenate([max_pool(x), x.mean(1)], -1), (Level(clouds.points, local),))


def _similar_rows(features: Array, k: int) -> Array:
    """`[N, k]` nearest rows of `[N, C]`. So many channels need a product, whose error centring limits."""
    features = widened(features) - features.mean(0)
    return smallest(jnp.square(features).sum(1) - 2 * jnp.matmul(features, features.T, precision="highest"), k)
