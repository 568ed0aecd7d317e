"""What a shape's real size says about its class. The network itself never sees sizes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from composite_jax import geometry
from composite_jax.data.example import Example

LEVELS = 512
_OUTERMOST = 64


class Sizes(NamedTuple):
    """`votes` `[LEVELS, classes]` are log likelihoods of `log_widths`, at even steps between the two `ends`."""

    ends: Any
    votes: Any

    @classmethod
    def unused(cls, classes: int) -> Sizes:
        return cls(np.float32([-1e3, 1e3]), np.zeros((LEVELS, classes), np.float32))

    def judge(self, batch: Example) -> tuple[Array, Array]:
        """Returns each shape's votes `[B, classes]`, and `[B]` whether it lies beyond the ends and so has none."""
        if batch.per_shape.radius is None:
            return jnp.zeros((batch.size, 1)), jnp.zeros(batch.size, bool)
        places = (log_widths(batch) - self.ends[0]) / (self.ends[1] - self.ends[0]) * (LEVELS - 1)
        outside = (places < 0) | (places > LEVELS - 1)
        votes = jax.vmap(jnp.interp, (None, None, 1), 1)(places, jnp.arange(LEVELS), self.votes)
        return jnp.where(outside[:, None], 0, votes), outside


def log_widths(batch: Example) -> Array:
    """Returns the log `[B]` of the largest distance within each shape. A view of one side keeps most of that."""
    points = batch.per_point.points[:, :_OUTERMOST]
    widths = geometry.norm(points[:, :, None] - points[:, None]).max((1, 2))
    return jnp.log(widths) + jnp.clip(jnp.log(batch.per_shape.radius), -100, 100)
