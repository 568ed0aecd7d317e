"""From embeddings to logits."""

from flax import linen as nn
from jax import Array

from composite_jax.models.layers import Linear, Unit


class Head(nn.Module):
    """Units with dropout, then a linear map: `[..., D] -> [..., classes]`. Without `widths` it is linear."""

    classes: int
    widths: tuple[int, ...] = (512, 256)
    dropout: float = 0.5

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        for index, width in enumerate(self.widths):
            x = Unit(width, name=f"hidden_{index}")(x, train)
            x = nn.Dropout(self.dropout, deterministic=not train)(x)
        return Linear(self.classes, name="output")(x)
