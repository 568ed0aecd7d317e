"""Arithmetic on 3-vectors `[..., 3]`, with finite gradients at zero.

Sums over the three components are written out: they fuse under XLA, and never run at a matrix unit's lower precision.
"""

import jax.numpy as jnp
from jax import Array

_NEGLIGIBLE = 1e-24


def dot(a: Array, b: Array) -> Array:
    """`[..., 3], [..., 3] -> [...]`."""
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1] + a[..., 2] * b[..., 2]


def safe_sqrt(squared: Array) -> Array:
    """The square root, with value and gradient 0 at 0 and below."""
    negligible = squared <= _NEGLIGIBLE
    return jnp.where(negligible, 0, jnp.sqrt(jnp.where(negligible, 1, squared)))


def safe_divide(value: Array, length: Array) -> Array:
    """`value / length`, and 0 where the length is 0."""
    return jnp.where(length == 0, 0, value / jnp.where(length == 0, 1, length))


def norm(vectors: Array) -> Array:
    """`[..., 3] -> [...]`."""
    return safe_sqrt(dot(vectors, vectors))


def unit(vectors: Array) -> Array:
    """`[..., 3] -> [..., 3]` of length 1. The zero vector stays zero."""
    return safe_divide(vectors, norm(vectors)[..., None])
