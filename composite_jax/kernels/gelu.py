"""Exact GELU and its slope, from operations that every back end has."""

import math

import jax.numpy as jnp
from jax import Array


def gelu_and_slope(x: Array) -> tuple[Array, Array]:
    """Through Abramowitz and Stegun's formula 7.1.26, which gives erf to 1.5e-7. Both share one exponential."""
    t = 1 / (1 + 0.3275911 / math.sqrt(2) * jnp.abs(x))
    bell = jnp.exp(-0.5 * x * x)
    series = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))
    tail = 0.5 * t * series * bell
    below = jnp.where(x < 0, tail, 1 - tail)
    return x * below, below + x * bell / math.sqrt(2 * math.pi)
