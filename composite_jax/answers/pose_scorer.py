"""The small network that tells the poses of training from others."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from composite_jax.models.layers.units import gelu


class PoseScorer(nn.Module):
    """Views `[..., VIEW_SIZE]` to `[..., classes]`: the log odds of being that class in a pose of training."""

    classes: int
    widths: tuple[int, ...] = (256, 256)

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for width in self.widths:
            x = gelu(nn.LayerNorm()(nn.Dense(width)(x)))
        return nn.Dense(self.classes)(x) + nn.Dense(1)(x)


def familiarity(odds: Array, belief: Array) -> Array:
    """Returns the log odds `[...]` of a pose of training, from `odds` and a log `belief` `[..., classes]`."""
    return jax.nn.logsumexp(odds + belief, -1)


def scorer_loss(odds: Array, labels: Array) -> Array:
    """Returns the loss for `odds` `[B, K, classes]` of each shape in a pose of training, and then in K - 1 others.

    The first term picks the class and pose out of all pairs. The second gives the odds a meaning of their own, so
    that a familiar pose is known without looking at any other.
    """
    own = jnp.take_along_axis(odds, labels[:, None, None], 2)[..., 0]
    return (jax.nn.logsumexp(odds, (1, 2)) + jax.nn.softplus(own).sum(1) - 2 * own[:, 0]).mean()
