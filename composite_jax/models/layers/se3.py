"""The SE(3) convolution as a Flax layer, and the residual block around it. Features are `[B, N, F, C]`."""

import functools

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import struct
from jax import Array

from composite_jax import kernels
from composite_jax.models.layers.units import BatchNorm, Linear, drop_path, gelu, uniform_init
from composite_jax.parallel.devices import on_each_device

MOMENTUM = 0.8


@struct.dataclass
class Neighbourhoods:
    """Where a convolution reads and writes.

    Attributes:
        points: `[B, N, 3]`.
        frames: `[B, N, F, 3, 3]`.
        centres: `[B, M, 3]`.
        centre_frames: `[B, M, F', 3, 3]`.
        neighbours: `[B, M, K]` rows of `points`.
        mask: `[B, M, K]`, true within `radius`.
        radius: of the ball.
        oriented: false for the standard convolution, which sees offsets alone.
        implementation: of `kernels.se3_conv`.
    """

    points: Array
    frames: Array
    centres: Array
    centre_frames: Array
    neighbours: Array
    mask: Array
    radius: float = struct.field(pytree_node=False)
    oriented: bool = struct.field(pytree_node=False, default=True)
    implementation: str = struct.field(pytree_node=False, default="auto")


class SE3Conv(nn.Module):
    """`[B, N, F, C] -> [B, M, F', width]`.

    The sum over neighbours is divided by one constant: their mean number in the batch that initialises the layer.
    """

    width: int
    basis: int = 32

    @nn.compact
    def __call__(self, features: Array, where: Neighbourhoods) -> Array:
        inputs, channels = 9 if where.oriented else 3, features.shape[-1]
        basis_kernel = self.param("basis_kernel", uniform_init(inputs), (inputs, self.basis))
        basis_bias = self.param("basis_bias", nn.initializers.zeros, (self.basis,))
        kernel = self.param("kernel", uniform_init(channels * self.basis), (channels, self.basis, self.width))
        density = self.variable("constants", "density", lambda: 1 / jnp.maximum(where.mask.sum(2).mean(), 1))
        weights = jnp.pad(basis_kernel, ((0, 9 - inputs), (0, 0))), basis_bias, kernel * density.value
        return on_each_device(functools.partial(_convolve_clouds, *weights), features, where)


def _convolve_clouds(
    basis_kernel: Array, basis_bias: Array, kernel: Array, features: Array, where: Neighbourhoods
) -> Array:
    """Joins the clouds into one, so that a block's size does not depend on the batch's."""
    batch, count = features.shape[:2]
    shifted = where.replace(neighbours=where.neighbours + count * jnp.arange(batch)[:, None, None])  # type: ignore[attr-defined]
    features, joined = jax.tree.map(lambda values: values.reshape(-1, *values.shape[2:]), (features, shifted))
    output = kernels.se3_conv(
        features,
        points=joined.points,
        frames=joined.frames,
        centres=joined.centres,
        centre_frames=joined.centre_frames,
        neighbours=joined.neighbours,
        mask=joined.mask,
        basis_kernel=basis_kernel,
        basis_bias=basis_bias,
        kernel=kernel,
        inverse_radius=1 / where.radius,
        implementation=where.implementation,
    )
    return output.reshape(batch, -1, *output.shape[1:])


class SE3Block(nn.Module):
    """A convolution and an MLP, each normalised first, scaled per channel and added."""

    drop_rate: float
    layer_scale: float

    @nn.compact
    def __call__(self, x: Array, where: Neighbourhoods, train: bool) -> Array:
        width = x.shape[-1]
        gains = self.param("gains", nn.initializers.constant(self.layer_scale), (2 * width,)).reshape(2, width)
        mixed = SE3Conv(width, name="conv")(BatchNorm(MOMENTUM, name="conv_norm")(x, train), where)
        x += drop_path(gains[0] * mixed, self.drop_rate, train)
        hidden = gelu(Linear(2 * width, name="expand")(BatchNorm(MOMENTUM, name="mlp_norm")(x, train)))
        return x + drop_path(gains[1] * Linear(width, name="shrink")(hidden), self.drop_rate, train)
