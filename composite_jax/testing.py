"""Assertions that a function is invariant or equivariant, vmapped over random rotations."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from composite_jax import geometry

Rotate = Callable[[Any, Array], Any]


def rotate_vectors(tree: Any, rotation: Array) -> Any:
    """Rotates every array `[..., 3]` in `tree`."""
    return jax.tree.map(lambda vectors: geometry.rotate(vectors, rotation), tree)


def equivariance_errors(
    fn: Callable[[Any], Any], points: Any, key: Array, *, rotations: int = 8, rotate_output: Rotate = rotate_vectors
) -> np.ndarray:
    """How far `fn(R points)` is from `rotate_output(fn(points), R)`, for each of `rotations` random R.

    Args:
        fn: any function that `vmap` can trace.
        points: its argument: an array `[..., 3]` or a tree of them, such as `(points, normals)`.
        key: draws the rotations, uniformly over SO(3).
        rotations: how many.
        rotate_output: how a rotation acts on the result.

    Returns:
        `[rotations]`: the largest error in any output array, relative to that array's largest magnitude.
    """

    @jax.jit
    def both_ways(points: Any, turns: Array) -> tuple[Any, Any]:
        plain = fn(points)
        return jax.vmap(lambda turn: (fn(rotate_vectors(points, turn)), rotate_output(plain, turn)))(turns)

    with jax.default_matmul_precision("highest"):
        actual, expected = both_ways(points, geometry.random_rotation(key, (rotations,)))
    errors = []
    for got, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        got, wanted = (np.asarray(values, np.float64).reshape(rotations, -1) for values in (got, wanted))
        errors.append(np.abs(got - wanted).max(1) / max(np.abs(wanted).max(), 1e-30))
    return np.max(errors, axis=0)


def assert_rotation_equivariant(
    fn: Callable[[Any], Any],
    points: Any,
    key: Array,
    *,
    tolerance: float = 1e-4,
    rotations: int = 8,
    rotate_output: Rotate = rotate_vectors,
) -> None:
    """Fails unless the output turns with the input. The arguments are those of `equivariance_errors`."""
    errors = equivariance_errors(fn, points, key, rotations=rotations, rotate_output=rotate_output)
    failed = ~(errors <= tolerance)
    if failed.any():
        raise AssertionError(
            f"{failed.sum()} of {rotations} rotations exceed the tolerance {tolerance:g}: "
            f"the largest relative error is {errors.max():.3g}."
        )


def assert_rotation_invariant(
    fn: Callable[[Any], Any], points: Any, key: Array, *, tolerance: float = 1e-4, rotations: int = 8
) -> None:
    """Fails unless the output stays the same. The arguments are those of `equivariance_errors`."""
    assert_rotation_equivariant(
        fn, points, key, tolerance=tolerance, rotations=rotations, rotate_output=lambda output, _: output
    )
