"""Features of points and their neighbours that rotation and translation leave unchanged."""

import jax.numpy as jnp
from jax import Array, lax

from composite_jax.geometry.eigen import principal_axes
from composite_jax.geometry.neighbours import gather
from composite_jax.geometry.rotations import rotate
from composite_jax.geometry.vectors import dot, norm, safe_divide, safe_sqrt, unit


def pair_features(points: Array, normals: Array, neighbours: Array) -> Array:
    """The composite paper's three features: a distance, and the cosines of its direction with both normals.

    Args:
        points: `[N, 3]`; the first M rows are the centres.
        normals: `[N, 3]`.
        neighbours: `[M, K]` rows of `points`.

    Returns:
        `[M, K, 3]`; zeros where a neighbour coincides with its centre.
    """
    count = neighbours.shape[0]
    points = lax.optimization_barrier(points)  # Computed twice, a point could differ from itself by rounding.
    offsets = gather(points, neighbours) - points[:count, None]
    distance = norm(offsets)
    cosines = [safe_divide(dot(offsets, n), distance) for n in (normals[:count, None], gather(normals, neighbours))]
    return jnp.stack([distance, *cosines], -1)


def rich_pair_features(points: Array, normals: Array, neighbours: Array) -> Array:
    """`pair_features`, then nine that relate the pair to the whole cloud and hardly depend on the normals' signs.

    Those are: the cosine between the normals; the offset's length along the centre's normal and along its direction
    from the centroid; its lengths along the cloud's principal axes; and its steps outward along them.

    Returns:
        `[M, K, 12]`.
    """
    count = neighbours.shape[0]
    placed, turned, _ = _in_principal_frame(points, normals)
    there, here, normal = gather(placed, neighbours), placed[:count, None], turned[:count, None]
    offsets = there - here
    relations = [dot(gather(turned, neighbours), normal), jnp.abs(dot(offsets, normal)), dot(offsets, unit(here))]
    parts = [jnp.stack(relations, -1), jnp.abs(offsets), jnp.abs(there) - jnp.abs(here)]
    return jnp.concatenate([pair_features(points, normals, neighbours), *parts], -1)


def point_features(points: Array, normals: Array) -> Array:
    """Where each of `points` `[N, 3]` lies in the whole cloud, and how its normal is set there: `[N, 17]`.

    A principal axis has no sign of its own, so coordinates along it enter as magnitudes, or multiplied by the
    cloud's skew along it, which fades out where the cloud is symmetric.
    """
    placed, turned, spreads = _in_principal_frame(points, normals)
    skew = jnp.tanh(5 * (placed**3).mean(0) / (spreads**3 + 1e-6))
    radial = jnp.stack([norm(placed), dot(unit(placed), turned)], -1)
    along_axes = [jnp.abs(placed), jnp.abs(turned), placed * skew, placed * turned]
    return jnp.concatenate([radial, *along_axes, jnp.broadcast_to(spreads, placed.shape)], -1)


def _in_principal_frame(points: Array, normals: Array) -> tuple[Array, Array, Array]:
    offsets = points - points.mean(0)
    axes = principal_axes(offsets)
    placed = rotate(offsets, axes.T)
    # Measured again, since the root of an eigenvalue near zero magnifies its rounding error.
    return placed, rotate(normals, axes.T), safe_sqrt((placed**2).mean(0))
