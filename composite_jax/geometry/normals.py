"""Surface normals whose sign turns with the cloud."""

import chex
import jax.numpy as jnp
from jax import Array

from composite_jax.geometry.frames import pca_frames
from composite_jax.geometry.neighbours import knn
from composite_jax.geometry.vectors import dot, norm

NORMAL_NEIGHBOURS = 16
_TIE_BREAK = 1e-3


def estimate_normals(points: Array, k: int = NORMAL_NEIGHBOURS) -> Array:
    """Unit normals `[N, 3]` of `points` `[N, 3]`, from `k` neighbours each, with the signs of `orient_normals`.

    They rotate with the cloud, except where a neighbourhood is a line or a point and so has no one normal.
    """
    return orient_normals(points, flattest_directions(points, knn(points, points, k).indices))


def flattest_directions(points: Array, neighbours: Array) -> Array:
    """The direction `[M, 3]`, of arbitrary sign, in which each row of `neighbours` `[M, K]` varies least."""
    return pca_frames(points, neighbours)[:, 0, :, 0]


def orient_normals(points: Array, normals: Array) -> Array:
    """Turns `normals` `[N, 3]` away from the centroid of `points` `[N, 3]`, whatever their signs were.

    On a plane through the centroid, rounding would decide. The centroid is therefore nudged along an axis that
    rotates with the cloud: the one about which the other points sweep from the first row.
    """
    chex.assert_equal_shape([points, normals])
    offsets = points - points.mean(0)
    radius = norm(offsets).max()
    sweeps = jnp.cross(offsets[0], offsets)
    # The first wide sweep, because a symmetric cloud has several equally wide ones of opposite signs.
    sweep = sweeps[jnp.argmax(norm(sweeps) >= 0.61 * norm(sweeps).max())]
    outward = offsets * radius + _TIE_BREAK * sweep
    return jnp.where(dot(normals, outward)[:, None] < 0, -normals, normals)
