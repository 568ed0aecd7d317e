"""Linear maps with batch norm, on PyTorch's conventions so that published weights load."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array, lax

from composite_jax.kernels.gelu import gelu_and_slope
from composite_jax.models.layers.storage import product_precision, stored, widened

Activation = Callable[[Array], Array]
_BLOCK = 256
_COVARIANCE_LIMIT = 128  # From this many inputs on, their covariance costs more than it saves.


class Moments(NamedTuple):
    """Per-channel `mean` and biased `variance` `[C]` over so many `rows`."""

    mean: Array
    variance: Array
    rows: int


def identity(x: Array) -> Array:
    return x


def relu(x: Array) -> Array:
    """ReLU whose gradient reads the output, so that the input need not be kept."""
    return _relu(x)  # Modules hold this as a field, and only a plain function can be pickled.


_relu = jax.custom_jvp(lambda x: jnp.maximum(x, 0))
_relu.defjvps(lambda tangent, output, _: jnp.where(output > 0, tangent, 0))


@jax.custom_jvp
def gelu(x: Array) -> Array:
    return gelu_and_slope(widened(x))[0].astype(x.dtype)


gelu.defjvps(lambda tangent, _, x: tangent * gelu_and_slope(widened(x))[1].astype(x.dtype))


def leaky_relu(x: Array) -> Array:
    return jnp.where(x > 0, x, 0.2 * x)


def drop_path(x: Array, rate: float, train: bool) -> Array:
    """Dropout of whole clouds, inside a compact module."""
    return nn.Dropout(rate, broadcast_dims=range(1, x.ndim), deterministic=not train)(x)


def uniform_init(fan_in: int) -> nn.initializers.Initializer:
    """U(±1/√fan_in)."""
    bound = 1 / math.sqrt(fan_in)
    return lambda key, shape, dtype=jnp.float32: jax.random.uniform(key, shape, dtype, -bound, bound)  # type: ignore


def linear_params(module: nn.Module, inputs: int, width: int, use_bias: bool) -> tuple[Array, Array]:
    """Declares `kernel` `[inputs, width]` and `bias` `[width]`; without a bias, that is zeros."""
    kernel = module.param("kernel", uniform_init(inputs), (inputs, width))
    return kernel, module.param("bias", uniform_init(inputs), (width,)) if use_bias else jnp.zeros(width)


def as_rows(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])


def row_products(a: Array, b: Array, precision: str | None = None) -> Array:
    """`a.T @ b` in float32, for rows `[R, I]` and `[R, O]`."""
    return jnp.matmul(a.T, b, precision=product_precision(a, precision), preferred_element_type=jnp.float32)


def outer_sum(a: Array, b: Array, precision: str | None = None) -> Array:
    """`a.T @ b` for rows `[R, I]` and `[R, O]`.

    A CPU shares out a product by its output, so a small output is summed in blocks of rows, four times faster.
    """
    if a.shape[1] * b.shape[1] > 4096 or a.shape[0] % _BLOCK:
        return row_products(a, b, precision)
    if a.shape[1] > b.shape[1]:
        return outer_sum(b, a, precision).T
    # Fused with what comes before or after it, the product would be slow again.
    blocks = lax.optimization_barrier([x.reshape(-1, _BLOCK, x.shape[1]) for x in (a, b)])
    sums = jnp.einsum("sri,sro->sio", *blocks, precision=product_precision(a, precision), preferred_element_type="f4")
    return lax.optimization_barrier(sums).sum(0)


@jax.custom_vjp
def project(x: Array, kernel: Array) -> Array:
    """`[..., I] @ [I, O]` as one two-dimensional product, in the type of `x`."""
    rows = jnp.matmul(as_rows(x), kernel.astype(x.dtype), precision=product_precision(x))
    return rows.reshape(*x.shape[:-1], kernel.shape[1])


project.defvjp(
    lambda x, kernel: (project(x, kernel), (x, kernel)),
    lambda saved, g: (project(g, saved[1].T), outer_sum(as_rows(saved[0]), as_rows(g))),
)


def moments(x: Array) -> Moments:
    """Of `x` `[..., C]` over all leading axes."""
    rows = widened(as_rows(x))
    mean = rows.mean(0)
    # The variance is stationary in the mean, so that path of the gradient is zero and can be skipped.
    return Moments(mean, jnp.square(rows - lax.stop_gradient(mean)).mean(0), rows.shape[0])


@jax.custom_vjp
def _mean_and_covariance(rows: Array) -> tuple[Array, Array]:
    mean = widened(rows).mean(0)
    centred = (rows - mean).astype(rows.dtype)
    return mean, outer_sum(centred, centred, "highest") / rows.shape[0]


def _covariance_forward(rows: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    mean, covariance = _mean_and_covariance(rows)
    return (mean, covariance), (rows, mean)


def _covariance_backward(saved: tuple[Array, Array], cotangents: tuple[Array, Array]) -> tuple[Array]:
    (rows, mean), (d_mean, d_covariance) = saved, cotangents
    both_sides = ((d_covariance + d_covariance.T) / rows.shape[0]).astype(rows.dtype)
    return ((project(rows, both_sides) + (d_mean / rows.shape[0] - mean @ both_sides)).astype(rows.dtype),)


_mean_and_covariance.defvjp(_covariance_forward, _covariance_backward)


def projected_moments(x: Array, kernel: Array) -> Moments:
    """`moments(x @ kernel)` from the covariance of `x`, without forming the product."""
    rows = as_rows(x)
    mean, covariance = _mean_and_covariance(rows)
    variance = (kernel * jnp.matmul(covariance, kernel, precision="highest")).sum(0)
    return Moments(jnp.matmul(mean, kernel, precision="highest"), jnp.maximum(variance, 0), rows.shape[0])


class Norm(nn.Module):
    """Batch norm as a scale and a shift, which the caller applies wherever that is cheapest."""

    momentum: float = 0.9

    @nn.compact
    def __call__(self, bias: Array, batch: Moments | None) -> tuple[Array, Array]:
        """Returns `[C]` arrays with `norm(z + bias) = z * scale + shift`.

        `batch` holds the moments of z in training, and is None to use the running statistics.
        """
        gain = self.param("scale", nn.initializers.ones, bias.shape)
        offset = self.param("bias", nn.initializers.zeros, bias.shape)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, bias.shape)
        running_variance = self.variable("batch_stats", "var", jnp.ones, bias.shape)
        if batch is None:
            mean, variance = running_mean.value - bias, running_variance.value
        else:
            mean, variance, count = batch
            if not self.is_initializing():
                unbiased = variance * (count / max(count - 1, 1))
                running_mean.value += (1 - self.momentum) * (mean + bias - running_mean.value)
                running_variance.value += (1 - self.momentum) * (unbiased - running_variance.value)
        scale = gain * lax.rsqrt(variance + 1e-5)
        return scale, offset - mean * scale


class BatchNorm(nn.Module):
    """Over all axes but the last."""

    momentum: float = 0.9

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        scale, shift = Norm(self.momentum, name="norm")(jnp.zeros(x.shape[-1]), moments(x) if train else None)
        return x * scale + shift


class Linear(nn.Module):
    """`[..., I] -> [..., width]`."""

    width: int
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel, bias = linear_params(self, x.shape[-1], self.width, self.use_bias)
        return stored(project(stored(x), kernel) + bias)


class Unit(nn.Module):
    """Linear map, batch norm and activation: `[..., I] -> [..., width]`."""

    width: int
    use_bias: bool = True
    activation: Activation = relu

    @nn.compact
    def __call__(self, x: Array, train: bool, shared: Array | None = None) -> Array:
        """`shared` `[..., J]` counts as put before every row of `x` `[..., K, I]`, and is multiplied only once."""
        extra = 0 if shared is None else shared.shape[-1]
        kernel, bias = linear_params(self, extra + x.shape[-1], self.width, self.use_bias)
        norm, x = Norm(name="norm"), stored(x)
        if shared is not None or (train and x.shape[-1] >= min(self.width, _COVARIANCE_LIMIT)):
            z = project(x, kernel[extra:])
            z = z if shared is None else z + project(shared, kernel[:extra])[..., None, :]
            scale, shift = norm(bias, moments(z) if train else None)
            return self.activation(stored(z * scale + shift))
        # Statistics that are known beforehand fold into the weights, and the wide array is written only once.
        scale, shift = norm(bias, projected_moments(x, kernel) if train else None)
        return self.activation(stored(project(x, kernel * scale) + shift))
