"""Ways to join two branches' features `[..., D]`."""

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from composite_jax.errors import choose
from composite_jax.models.layers.transformer import attend, layer_norm
from composite_jax.models.layers.units import Linear

_TOKENS = 8


class Fusion(nn.Module):
    """`concatenate`, `sum` or `attention`. Only the first, which is the paper's choice, has no weights."""

    kind: str = "concatenate"

    @nn.compact
    def __call__(self, first: Array, second: Array) -> Array:
        ways = {"concatenate": lambda *both: jnp.concatenate(both, -1), "sum": self._sum, "attention": self._attention}
        return choose("model.fusion", self.kind, ways)(first, second)  # type: ignore[operator]

    @nn.nowrap
    def _sum(self, first: Array, second: Array) -> Array:
        """A narrower branch is mapped to the wider one's width."""
        narrow, wide = sorted([first, second], key=lambda x: x.shape[-1])
        return wide + (narrow if narrow.shape == wide.shape else Linear(wide.shape[-1], name="widen")(narrow))

    @nn.nowrap
    def _attention(self, first: Array, second: Array) -> Array:
        """Each branch becomes eight tokens, which attend to the other's. A single token would have no choice."""
        width = -(-max(first.shape[-1], second.shape[-1]) // _TOKENS)
        tokens = [
            Linear(_TOKENS * width, name=f"tokens_{i}")(x).reshape(-1, _TOKENS, width)
            for i, x in enumerate((first, second))
        ]
        mapped = [
            jnp.split(Linear(3 * width, name=f"qkv_{i}")(layer_norm(f"norm_{i}")(x)), 3, -1)
            for i, x in enumerate(tokens)
        ]
        mixed = [tokens[i] + attend(mapped[i][0], mapped[1 - i][1], mapped[1 - i][2], heads=1) for i in range(2)]
        return jnp.concatenate(mixed, 1).reshape(*first.shape[:-1], -1)
