"""Rotation matrices: random families, and how to apply them."""

import functools
import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from composite_jax.errors import choose
from composite_jax.geometry.vectors import dot, unit

_SWAPS = np.eye(3, dtype=np.float32)[list(itertools.permutations(range(3)))]
_SIGNED = (_SWAPS[:, None] * np.array(list(itertools.product((1, -1), repeat=3)), np.float32)[:, None]).reshape(
    -1, 3, 3
)
# The 24 rotations that map the axes onto each other, the identity first.
CUBE_TURNS = _SIGNED[np.linalg.det(_SIGNED) > 0]


def rotate(vectors: Array, rotation: Array) -> Array:
    """Applies `rotation` `[3, 3]` to `vectors` `[..., 3]`, in full float32 on every device."""
    return dot(vectors[..., None, :], rotation)


def axis_rotation(axis: Array, angle: Array | float) -> Array:
    """The turn `[3, 3]` by `angle` radians about the unit vector `axis` `[3]`."""
    identity = jnp.eye(3)
    turning = jnp.cos(angle) * identity + jnp.sin(angle) * jnp.cross(identity, axis)
    return turning + (1 - jnp.cos(angle)) * axis[:, None] * axis


def random_rotation(key: Array, shape: tuple[int, ...] = ()) -> Array:
    """`[*shape, 3, 3]`, uniform over SO(3)."""
    quaternion = jax.random.normal(key, (4, *shape))
    w, x, y, z = quaternion / jnp.linalg.norm(quaternion, axis=0)
    rows = [
        [0.5 - y * y - z * z, x * y - z * w, x * z + y * w],
        [x * y + z * w, 0.5 - x * x - z * z, y * z - x * w],
        [x * z - y * w, y * z + x * w, 0.5 - x * x - y * y],
    ]
    return 2 * jnp.stack([jnp.stack(row, -1) for row in rows], -2)


def _about_up(key: Array, up_axis: int) -> Array:
    return axis_rotation(jnp.eye(3)[up_axis], jax.random.uniform(key, maxval=2 * jnp.pi))


def _tilt(key: Array, up_axis: int) -> Array:
    axis_key, angle_key = jax.random.split(key)
    angle = jax.random.uniform(angle_key, minval=np.radians(5), maxval=np.radians(30))
    return axis_rotation(unit(jax.random.normal(axis_key, (3,))), angle)


def _in_steps(key: Array, up_axis: int, steps: int) -> Array:
    angles = jax.random.randint(key, (3,), 0, steps) * (2 * jnp.pi / steps)
    x, y, z = jax.vmap(axis_rotation)(jnp.eye(3), angles)
    return rotate(rotate(x.T, y), z).T


ROTATIONS: dict[str, Callable[[Array, int], Array]] = {
    "none": lambda key, up_axis: jnp.eye(3),
    "tilt": _tilt,
    "up": _about_up,
    "k90": functools.partial(_in_steps, steps=4),
    "k45": functools.partial(_in_steps, steps=8),
    "so3": lambda key, up_axis: random_rotation(key),
}


def sample_rotation(key: Array, family: str, up_axis: int = 2) -> Array:
    """One rotation `[3, 3]` of a family.

    `tilt` turns by 5° to 30° about any axis, and `up` by any angle about coordinate `up_axis`. `k90` and `k45` turn
    about x, then y, then z, each time by a multiple of that many degrees. `so3` is uniform, and `none` is the identity.
    """
    return choose("rotation", family, ROTATIONS)(key, up_axis)
