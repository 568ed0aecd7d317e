"""The poses that are worth trying for one cloud, and a coarse picture of the cloud in each."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from composite_jax import geometry
from composite_jax.geometry.rotations import CUBE_TURNS

VIEW_POINTS = 512
_CELLS = 6
_SWEEPS = 4
VIEW_SIZE = 3 * _CELLS**3 + 6


def candidate_frames(points: Array, normals: Array) -> Array:
    """Returns rotations `[3, 3, 3]` that may square a cloud with the axes: none, by flat faces, by principal axes.

    With `CUBE_TURNS`, the last two give 48 poses which as a set do not depend on the pose that the cloud came in.
    """
    principal = geometry.principal_axes(points - points.mean(0)).T

    def square_two_axes(_: Array, axes: Array) -> Array:
        u, v = geometry.dot(normals, axes[0]), geometry.dot(normals, axes[1])
        # Four times a normal's angle is the same for all walls of a box. Those already near an axis count most.
        weights, cosine, sine = jnp.maximum(u * u, v * v) ** 2, u * u - v * v, 2 * u * v
        angle = jnp.arctan2((weights * 2 * cosine * sine).sum(), (weights * (cosine**2 - sine**2)).sum()) / 4
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        return jnp.stack([cos * axes[1] - sin * axes[0], axes[2], cos * axes[0] + sin * axes[1]])

    return jnp.stack([jnp.eye(3), lax.fori_loop(0, 3 * _SWEEPS, square_two_axes, principal), principal])


def view(points: Array, normals: Array, rotation: Array) -> Array:
    """Returns a coarse picture `[VIEW_SIZE]` of the cloud's first rows after `rotation`.

    It says how much surface faces each axis in each cell of a grid over the bounding box, and how far that box reaches
    from the centroid.
    """
    points, normals = (geometry.rotate(rows[:VIEW_POINTS], rotation).T for rows in (points, normals))
    points -= points.mean(1, keepdims=True)
    low, high = points.min(1, keepdims=True), points.max(1, keepdims=True)
    places = ((2 * points - low - high) / (high - low + 0.05) + 1) * (_CELLS - 1) / 2
    x, y, z = jnp.maximum(1 - jnp.abs(places[:, None] - jnp.arange(_CELLS)[:, None]), 0)
    columns, facing = (x[:, None] * y).reshape(_CELLS**2, -1), (z[:, None] * normals**2).reshape(3 * _CELLS, -1)
    area = jnp.matmul(columns, facing.T, precision="highest") * (256 / points.shape[1])
    return jnp.concatenate([jnp.sqrt(area.ravel() + 0.1) - 0.6, 3 * jnp.concatenate([-low, high], 1).ravel() - 1.5])


def _turned_entries(turn: np.ndarray) -> np.ndarray:
    """Returns where a view's entries come from after a quarter turn, which only reorders them."""
    axes, flipped = np.abs(turn).argmax(1), turn.sum(1) < 0
    cells, reaches = np.split(np.arange(VIEW_SIZE), [3 * _CELLS**3])
    cells = np.flip(cells.reshape(_CELLS, _CELLS, _CELLS, 3).transpose(*axes, 3), tuple(np.flatnonzero(flipped)))
    reaches = reaches.reshape(3, 2)[axes]
    return np.concatenate([cells[..., axes].ravel(), np.where(flipped[:, None], reaches[:, ::-1], reaches).ravel()])


_TURNED = np.stack([_turned_entries(turn) for turn in CUBE_TURNS])


def turned_views(views: Array, turns: Array) -> Array:
    """Returns what each of `views` `[K, VIEW_SIZE]` becomes after its entry `[K]` of `CUBE_TURNS`."""
    return jax.vmap(geometry.gather)(views, geometry.gather(_TURNED, turns))


def candidates(points: Array, normals: Array) -> tuple[Array, Array]:
    """Returns the rotations `[72, 3, 3]` to try, the identity first, and the view `[72, VIEW_SIZE]` after each."""
    frames = candidate_frames(points, normals)
    views = jax.vmap(view, (None, None, 0))(points, normals, frames)
    rotations = jnp.matmul(CUBE_TURNS[:, None], frames, precision="highest")
    return rotations.reshape(-1, 3, 3), geometry.gather(views.T, _TURNED).swapaxes(1, 2).reshape(-1, VIEW_SIZE)
