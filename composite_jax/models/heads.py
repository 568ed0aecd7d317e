"""From embeddings to logits."""

from flax import linen as nn
from jax import Array

from composite_jax.models.layers.storage import widened
from composite_jax.models.layers.units import Activation, Linear, Unit, relu


class Head(nn.Module):
    """Units with dropout, then a linear map: `[..., D] -> [..., classes]`. Without `widths` it is linear.

    `standardise` first applies batch norm without weights, which leaves a linear head linear. Pooled features have a
    large common mean, on which SGD at PointMLP's rate diverges.

    The last three fields exist for the published classifiers of DGCNN and Point-BERT.
    """

    classes: int
    widths: tuple[int, ...] = (512, 256)
    dropout: float = 0.5
    standardise: bool = False
    activation: Activation = relu
    first_bias: bool = True
    normalise: bool = True

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        if self.standardise:
            x = nn.BatchNorm(not train, momentum=0.9, use_bias=False, use_scale=False, use_fast_variance=False)(x)
        for index, width in enumerate(self.widths):
            if self.normalise:
                x = Unit(width, index > 0 or self.first_bias, self.activation, name=f"hidden_{index}")(x, train)
            else:
                x = self.activation(Linear(width, name=f"hidden_{index}")(x))
            x = nn.Dropout(self.dropout, deterministic=not train)(x)
        return widened(Linear(self.classes, name="output")(x))
