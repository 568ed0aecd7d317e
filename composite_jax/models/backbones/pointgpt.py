"""PointGPT's extractor (Chen et al., 2023): a causal transformer on a path through the patches."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import Array, lax

from composite_jax import geometry
from composite_jax.models.contract import Clouds, Encoding, Level, Search, gather_rows
from composite_jax.models.decoder import append_per_cloud, spread
from composite_jax.models.layers.edges import max_pool
from composite_jax.models.layers.transformer import MLP, PatchEncoder, SelfAttention, layer_norm, patch_search, prepend
from composite_jax.models.layers.units import Unit, drop_path


class _Block(nn.Module):
    heads: int
    drop_rate: float

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        x = layer_norm("norm_1")(x)  # The residual starts after this norm, as in the published weights.
        attention = SelfAttention(self.heads, qkv_bias=True, causal=True, name="attention")
        x += drop_path(attention(x), self.drop_rate, train)
        mlp = MLP(4 * x.shape[-1], x.shape[-1], name="mlp")
        return x + drop_path(mlp(layer_norm("norm_2")(x)), self.drop_rate, train)


class PointGPT(nn.Module):
    """The defaults are PointGPT-S.

    Attributes:
        tapped: the blocks, counted from 1, that the segmenter reads.
        point_width: of the segmenter's features for each point, before the pooled ones are appended.
    """

    rotation_invariant: ClassVar[bool] = False

    width: int = 384
    depth: int = 12
    heads: int = 6
    patch_hidden: tuple[int, ...] = (128, 256)
    tapped: tuple[int, ...] = (4, 8, 12)
    point_width: int = 1024

    @nn.nowrap
    def searches(self, count: int) -> list[Search]:
        return [patch_search(count)]

    @nn.compact
    def __call__(self, clouds: Clouds, train: bool) -> Encoding:
        neighbours = clouds.neighbours(*self.searches(clouds.points.shape[1]))
        path = jax.vmap(_nearest_first_path)(clouds.points[:, : neighbours.shape[1]])
        centres = gather_rows(clouds.points, path)
        encoder = PatchEncoder(self.width, self.patch_hidden, name="patches")
        patches = clouds.block(encoder, clouds, neighbours, train=train)

        def token(name: str, deviation: float) -> Array:
            return self.param(name, nn.initializers.normal(deviation), (self.width,))

        x = prepend([token("sos", 1.0), token("cls_token", 0.02)], gather_rows(patches, path))
        # These two are in the opposite order to their tokens, as in the published weights.
        positions = prepend([token("cls_pos", 0.02), token("sos_pos", 0.02)], _waves(centres, self.width))
        outputs = []
        for index, rate in enumerate(np.linspace(0, 0.1 * clouds.per_point, self.depth).tolist()):
            x = clouds.block(_Block(self.heads, rate, name=f"block_{index}"), x + positions, train=train)
            outputs.append(x[:, 2:])
        if clouds.per_point:
            return self._segment(clouds, centres, [outputs[block - 1] for block in self.tapped], train)
        x = layer_norm("cls_norm")(layer_norm("ln_f")(x))
        return Encoding(jnp.concatenate([x[:, 1], max_pool(x[:, 2:])], -1), (Level(centres, x[:, 2:]),))

    @nn.nowrap
    def _segment(self, clouds: Clouds, centres: Array, tapped: list[Array], train: bool) -> Encoding:
        patches = jnp.concatenate(list(map(layer_norm("tap_norm"), tapped)), -1)
        embedding = jnp.concatenate([max_pool(patches), patches.mean(1)], -1)
        x = jnp.concatenate([clouds.points, spread(patches, centres, clouds.points, clouds.implementation)], -1)
        for index, width in enumerate((4 * self.width, self.point_width)):
            x = Unit(width, name=f"propagate_{index}")(x, train)
        return Encoding(embedding, (Level(centres, patches),), append_per_cloud(x, embedding))


def _nearest_first_path(centres: Array) -> Array:
    """`[G]` rows of `[G, 3]`: from row 0, always on to the nearest that is not yet visited."""
    distances = geometry.norm(lax.stop_gradient(centres[:, None] - centres))

    def move(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        visited, here = state[0].at[state[1]].set(True), state[1]
        return (visited, jnp.where(visited, jnp.inf, distances[here]).argmin()), here

    return lax.scan(move, (jnp.zeros(len(centres), bool), jnp.int32(0)), length=len(centres))[1]


def _waves(centres: Array, width: int) -> Array:
    """`[B, G, width]`: each coordinate's sine and cosine at one frequency, repeated, then zeros."""
    pairs = jnp.stack([jnp.sin(2 * jnp.pi * centres), jnp.cos(2 * jnp.pi * centres)], -1)
    waves = jnp.tile(pairs, width // 6).reshape(*centres.shape[:2], -1)
    return jnp.pad(waves, ((0, 0), (0, 0), (0, width % 6)))
