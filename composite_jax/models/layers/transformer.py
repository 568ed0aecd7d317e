"""What PointBERT and PointGPT share: patches as tokens, attention, and the MLP."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from composite_jax.models.contract import Clouds, Search, gather_rows
from composite_jax.models.layers.edges import max_pool
from composite_jax.models.layers.storage import widened
from composite_jax.models.layers.units import Linear, Unit, gelu


def layer_norm(name: str) -> nn.Module:
    return nn.LayerNorm(epsilon=1e-5, use_fast_variance=False, name=name)


def patch_search(count: int, points_per_patch: int = 16, size: int = 32) -> Search:
    return Search(count // points_per_patch, count, size)


class PatchEncoder(nn.Module):
    """One token `[B, G, width]` for each centre's neighbours. `hidden` are the widths before the first pooling."""

    width: int
    hidden: tuple[int, ...] = (128, 256)

    @nn.compact
    def __call__(self, clouds: Clouds, neighbours: Array, train: bool) -> Array:
        x = gather_rows(clouds.points, neighbours) - clouds.points[:, : neighbours.shape[1], None]
        if clouds.scalars is not None:
            x = jnp.concatenate([x, gather_rows(clouds.scalars, neighbours)], -1)
        for index, width in enumerate(self.hidden[:-1]):
            x = Unit(width, name=f"first_{index}")(x, train)
        x = Linear(self.hidden[-1], name="first_output")(x)
        x = Unit(2 * self.hidden[-1], name="second")(x, train, shared=max_pool(x))
        return max_pool(Linear(self.width, name="output")(x))


def attend(queries: Array, keys: Array, values: Array, heads: int, causal: bool = False) -> Array:
    """Multi-head attention over `[B, T, D]`."""
    queries, keys, values = (x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2) for x in (queries, keys, values))
    scores = widened(queries @ keys.swapaxes(2, 3)) * queries.shape[-1] ** -0.5
    if causal:
        scores = jnp.where(jnp.tri(scores.shape[-1], dtype=bool), scores, -1e30)
    mixed = (jax.nn.softmax(scores).astype(values.dtype) @ values).swapaxes(1, 2)
    return mixed.reshape(*mixed.shape[:2], -1)


class SelfAttention(nn.Module):
    heads: int
    qkv_bias: bool
    causal: bool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        queries, keys, values = jnp.split(Linear(3 * x.shape[-1], self.qkv_bias, name="qkv")(x), 3, -1)
        return Linear(x.shape[-1], name="output")(attend(queries, keys, values, self.heads, self.causal))


class MLP(nn.Module):
    """Linear, GELU, linear."""

    hidden: int
    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        return Linear(self.width, name="output")(gelu(Linear(self.hidden, name="hidden")(x)))


def prepend(tokens: list[Array], sequence: Array) -> Array:
    """Puts `tokens`, each `[D]`, before every sequence of `[B, T, D]`."""
    first = jnp.broadcast_to(jnp.stack(tokens), (sequence.shape[0], len(tokens), sequence.shape[2]))
    return jnp.concatenate([first, sequence], 1)
