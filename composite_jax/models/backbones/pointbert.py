"""The Point-BERT classifier (Yu et al., 2022): a transformer on patches."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import Array

from composite_jax.models.contract import Clouds, Encoding, Level, Search
from composite_jax.models.layers.edges import max_pool
from composite_jax.models.layers.transformer import MLP, PatchEncoder, SelfAttention, layer_norm, patch_search, prepend
from composite_jax.models.layers.units import Linear, drop_path


class _Block(nn.Module):
    heads: int
    drop_rate: float

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        attention = SelfAttention(self.heads, qkv_bias=False, causal=False, name="attention")
        x += drop_path(attention(layer_norm("norm_1")(x)), self.drop_rate, train)
        mlp = MLP(4 * x.shape[-1], x.shape[-1], name="mlp")
        return x + drop_path(mlp(layer_norm("norm_2")(x)), self.drop_rate, train)


class PointBERT(nn.Module):
    """One patch of 32 neighbours for every 16 points."""

    rotation_invariant: ClassVar[bool] = False

    width: int = 384
    depth: int = 12
    heads: int = 6
    patch_hidden: tuple[int, ...] = (128, 256)
    patch_width: int = 256
    drop_path: float = 0.1

    @nn.nowrap
    def searches(self, count: int) -> list[Search]:
        return [patch_search(count)]

    @nn.compact
    def __call__(self, clouds: Clouds, train: bool) -> Encoding:
        neighbours = clouds.neighbours(*self.searches(clouds.points.shape[1]))
        centres = clouds.points[:, : neighbours.shape[1]]
        encoder = PatchEncoder(self.patch_width, self.patch_hidden, name="patches")
        patches = clouds.block(encoder, clouds, neighbours, train=train)
        class_token = self.param("cls_token", nn.initializers.zeros, (self.width,))
        class_position = self.param("cls_pos", nn.initializers.normal(1.0), (self.width,))
        x = prepend([class_token], Linear(self.width, name="widen")(patches))
        positions = prepend([class_position], MLP(128, self.width, name="position")(centres))
        for index, rate in enumerate(np.linspace(0, self.drop_path, self.depth).tolist()):
            x = clouds.block(_Block(self.heads, rate, name=f"block_{index}"), x + positions, train=train)
        x = layer_norm("final_norm")(x)
        levels = Level(clouds.points, clouds.coordinates_and_scalars()), Level(centres, x[:, 1:])
        return Encoding(jnp.concatenate([x[:, 0], max_pool(x[:, 1:])], -1), levels)
