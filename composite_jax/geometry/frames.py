"""Local frames: rotations `[3, 3]` whose columns are axes, a few for each point."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from composite_jax.geometry.eigen import principal_axes
from composite_jax.geometry.neighbours import gather
from composite_jax.geometry.rotations import random_rotation
from composite_jax.geometry.vectors import dot, unit

FRAME_NEIGHBOURS = 16
_PROPER_FLIPS = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]], np.float32)


def pca_frames(points: Array, neighbours: Array) -> Array:
    """The four right-handed frames `[M, 4, 3, 3]` along the principal axes of each row of `neighbours` `[M, K]`.

    Axes go from least to most variance. As a set, a point's frames turn with the cloud wherever the three variances
    differ; where they do not, the frames are still finite rotations.
    """
    return principal_axes(_centred_patches(points, neighbours))[:, None] * _PROPER_FLIPS[:, None]


def fixed_axis_frames(points: Array, neighbours: Array, axis: ArrayLike) -> Array:
    """The two frames `[M, 2, 3, 3]` whose last column is `axis` `[3]` and whose first has the most variance across it.

    As a set, they follow rotations about that axis.
    """
    patches = _centred_patches(points, neighbours)
    first, second, _ = _plane_across(axis)
    u, v = dot(patches, first), dot(patches, second)
    cosine, sine = (u * u - v * v).sum(1), 2 * (u * v).sum(1)
    angles = jnp.arctan2(sine, jnp.where(cosine**2 + sine**2 == 0, 1, cosine)) / 2
    return _frames_about(axis, jnp.stack([angles, angles + jnp.pi], 1))


def random_frames(key: Array, shape: tuple[int, ...], axis: ArrayLike | None = None) -> Array:
    """Monte Carlo frames `[*shape, 3, 3]`: uniform over SO(3), or over those whose last column is `axis`."""
    if axis is None:
        return random_rotation(key, shape)
    return _frames_about(axis, jax.random.uniform(key, shape, maxval=2 * jnp.pi))


def sample_frames(key: Array, frames: Array, count: int) -> Array:
    """`count` of each point's `frames` `[M, F, 3, 3]`, without replacement; all of them if there are no more."""
    if count >= frames.shape[1]:
        return frames
    choices = jnp.array(list(itertools.combinations(range(frames.shape[1]), count)))
    return jax.vmap(gather)(frames, choices[jax.random.randint(key, frames.shape[:1], 0, len(choices))])


def _centred_patches(points: Array, neighbours: Array) -> Array:
    patches = gather(points, neighbours)
    return patches - patches.mean(1, keepdims=True)


def _plane_across(axis: ArrayLike) -> tuple[Array, Array, Array]:
    """Right-handed unit vectors, the last of them along `axis`."""
    third = unit(jnp.asarray(axis, jnp.float32))
    first = unit(jnp.cross(jnp.eye(3)[jnp.abs(third).argmin()], third))
    return first, jnp.cross(third, first), third


def _frames_about(axis: ArrayLike, angles: Array) -> Array:
    first, second, third = _plane_across(axis)
    cos, sin = jnp.cos(angles)[..., None], jnp.sin(angles)[..., None]
    return jnp.stack(jnp.broadcast_arrays(cos * first + sin * second, cos * second - sin * first, third), -1)
