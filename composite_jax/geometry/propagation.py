"""Carrying values from some points to others."""

from typing import Any, NamedTuple

from jax import Array

from composite_jax.geometry.neighbours import gather, knn


class Interpolation(NamedTuple):
    """`[M, 3]` each; a row's weights sum to 1."""

    indices: Array
    weights: Array


def interpolation(queries: Array, points: Array, implementation: str = "auto") -> Interpolation:
    """The three nearest `points` `[N, 3]` of each of `queries` `[M, 3]`, weighted by inverse squared distance."""
    indices, distances = knn(queries, points, min(3, points.shape[0]), implementation)
    return Interpolation(indices, inverse_square_weights(distances))


def inverse_square_weights(distances: Any) -> Any:
    """`[M, k] -> [M, k]`, in JAX or NumPy."""
    closeness = 1 / (distances**2 + 1e-8)
    return closeness / closeness.sum(1, keepdims=True)


def interpolate(values: Array, plan: Interpolation) -> Array:
    """`[N, C] -> [M, C]`."""
    return (gather(values, plan.indices) * plan.weights[..., None]).sum(1)
