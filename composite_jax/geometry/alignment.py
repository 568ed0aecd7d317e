"""Laying one surface on another, up to rotation, reflection, translation and scale."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from composite_jax.geometry.neighbours import gather, max_and_slot
from composite_jax.geometry.poses import Pose, improved
from composite_jax.geometry.rotations import CUBE_TURNS, axis_rotation, random_rotation, rotate
from composite_jax.geometry.vectors import dot, norm


def first_guesses() -> Array:
    """`[168, 3, 3]` between two principal frames: each way to match their axes, and turns about each axis, for when
    the other two are not well defined.
    """
    axes, angles = np.eye(3)[[0, 0, 0, 1, 1, 2, 2]], np.radians([0, 30, 60, 30, 60, 30, 60])
    turns = jax.vmap(axis_rotation)(jnp.asarray(axes), jnp.asarray(angles))
    return jnp.matmul(turns[:, None], CUBE_TURNS, precision="highest").reshape(-1, 3, 3)


def closest(queries: Array, points: Array) -> Array:
    """The row of `points` `[N, 3]` that is nearest to each of `queries` `[M, 3]`, for small clouds near the origin."""
    return max_and_slot(_nearness(queries, points))[1]


def _nearness(queries: Array, points: Array) -> Array:
    """`[N, M]`: each query's squared length, less its squared distance from each point."""
    return 2 * jnp.matmul(points, queries.T, precision="highest") - dot(points, points)[:, None]


def plane_distances(queries: Array, points: Array, normals: Array) -> tuple[Array, Array]:
    """Each query's signed distance `[M]` from the tangent plane at its nearest point, and that point's row."""
    rows = closest(queries, points)
    return dot(queries - gather(points, rows), gather(normals, rows)), rows


def refine(pose: Pose, source: Array, points: Array, normals: Array, steps: int) -> Pose:
    """Iterative closest points: moves `source` `[M, 3]` onto the surface of `points` and `normals` `[N, 3]`."""

    def step(_: Array, pose: Pose) -> Pose:
        moved = pose.apply(source)
        errors, rows = plane_distances(moved, points, normals)
        # Points whose nearest neighbour lies around an edge must not pull much.
        weights = 1 / (1 + (errors / (2 * jnp.abs(errors).mean() + 1e-6)) ** 2)
        return improved(pose, moved, moved - gather(points, rows), gather(normals, rows), weights, 1e-2, scales=True)

    return lax.fori_loop(0, steps, step, pose)


def search(source: Array, points: Array, normals: Array, axes_known: bool = True) -> tuple[Pose, Array]:
    """The best proper and the best mirrored pose of `source` on a surface, with their errors `[2]`.

    Both clouds must be centred, of unit spread, in their principal frames and in farthest-point order. Where
    all three spreads are alike, those frames mean little: without `axes_known`, rotations of every kind are tried too.
    """
    proper, tries = first_guesses(), 3 if axes_known else 10
    if not axes_known:
        proper = jnp.concatenate([proper, random_rotation(jax.random.key(0), (1000,))])
    guesses = jnp.stack([proper, -proper])
    probes, coarse = rotate(source[:24], guesses[:, :, None]).reshape(-1, 3), points[:128]
    likeliest = lax.top_k(_nearness(probes, coarse).max(0).reshape(2, -1, 24).sum(2), tries)[1]

    def attempt(matrix: Array) -> tuple[Pose, Array]:
        pose = refine(Pose(matrix, jnp.zeros(3)), source[:48], points[:384], normals[:384], 5)
        moved = pose.apply(source[:96])
        errors, rows = plane_distances(moved, points, normals)
        return pose, jnp.abs(errors).mean() + 0.25 * norm(moved - gather(points, rows)).mean()

    poses, errors = jax.vmap(jax.vmap(attempt))(jax.vmap(gather)(guesses, likeliest))
    return jax.tree.map(lambda values: values[jnp.arange(2), errors.argmin(1)], (poses, errors))
