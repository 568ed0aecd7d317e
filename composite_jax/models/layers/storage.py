"""The number type in which the layers keep their large arrays. Weights, sums and statistics are always float32."""

import jax
import jax.numpy as jnp
from jax import Array

activation_type = jax.make_user_context(default_value="float32")


def stored(x: Array) -> Array:
    """Returns `x` in the `activation_type` if it has a row for each point or edge. Anything else is `widened`."""
    return x.astype(activation_type.value) if x.ndim > 2 and activation_type.value != "float32" else widened(x)


def widened(x: Array) -> Array:
    """Returns `x` in float32 at least."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def product_precision(x: Array, otherwise: str | None = None) -> str | None:
    """Narrow factors are multiplied as they are. Any other precision would widen them first."""
    return "default" if x.dtype == jnp.bfloat16 else otherwise
