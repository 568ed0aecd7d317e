"""RIConv++'s eight features, which relate each neighbour to its centre and to the one before it around the normal."""

import jax.numpy as jnp
from jax import Array, lax

from composite_jax.geometry.eigen import eigh3, scatter_matrix
from composite_jax.geometry.neighbours import gather
from composite_jax.geometry.vectors import dot, norm, unit

_COLLINEAR = 1e-6


def ordered_features(points: Array, normals: Array, neighbours: Array) -> tuple[Array, Array]:
    """Features `[M, K, 8]` of `neighbours` `[M, K]`, nearest first, of the first M of `points` and `normals` `[N, 3]`.

    Also returns the neighbours in the angular order that the features have.
    """
    centres = lax.optimization_barrier(points)[: len(neighbours)]
    return _around(points, normals, neighbours, centres, normals[: len(neighbours)], centres)


def global_ordered_features(points: Array, normals: Array, origin: Array) -> tuple[Array, Array]:
    """The same for all `points` as one neighbourhood: ordered about their centroid, measured from `origin` `[3]`."""
    centroid = points.mean(0)
    distances = norm(points - centroid)
    axis = eigh3(scatter_matrix(points - centroid, distances.max() - distances))[1][:, 0]
    axis *= jnp.where(dot(axis, points[distances.argmax()] - centroid) < 0, -1, 1)
    return _around(points, normals, jnp.arange(len(points))[None], centroid[None], axis[None], origin[None])


def _around(
    points: Array, normals: Array, neighbours: Array, centres: Array, axes: Array, origins: Array
) -> tuple[Array, Array]:
    axes = axes[:, None]
    keys = _angular_keys(gather(points, neighbours) - centres[:, None], axes)
    order = jnp.argsort(keys, axis=1, descending=True)
    keys, neighbours = (jnp.take_along_axis(values, order, 1) for values in (keys, neighbours))
    there, normal = lax.optimization_barrier(gather(points, neighbours)), gather(normals, neighbours)
    previous = jnp.roll(normal, 1, 1)
    offsets, along = there - origins[:, None], unit(there - jnp.roll(there, 1, 1))
    features = [
        norm(offsets),
        keys.at[:, 0].set(-3) - jnp.roll(keys, 1, 1),
        dot(unit(offsets), axes),
        dot(unit(offsets), normal),
        _angle(axes, normal),
        dot(along, normal),
        dot(along, previous),
        _angle(normal, previous),
    ]
    return jnp.stack(features, -1), neighbours


def _angular_keys(offsets: Array, axes: Array) -> Array:
    """`[M, K]`, falling from 1 to -3 around the axis, from the neighbour whose projection is longest."""
    flat = offsets - dot(offsets, axes)[..., None] * axes
    directions = unit(flat)
    reference = jnp.take_along_axis(directions, norm(flat).argmax(1)[:, None, None], 1)
    turn = dot(jnp.cross(directions, reference), axes)
    # In line with the reference, the side would be the sign of a rounding error.
    side = jnp.where(jnp.abs(turn) < _COLLINEAR, 0, jnp.sign(turn)).at[:, 0].set(1)
    return side * dot(directions, reference) + side - 1


def _angle(a: Array, b: Array) -> Array:
    """Between unit vectors. Unlike `arccos`, this does not magnify rounding errors near 0."""
    apart, together = norm(a - b), norm(a + b)
    smallest = 4.4721e-4  # Where the authors' clamp of the cosine ends.
    return jnp.clip(2 * jnp.arctan2(apart, together), smallest, jnp.pi - smallest)
