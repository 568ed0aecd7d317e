"""Inputs for checking and timing the SE(3) convolution."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from composite_jax import kernels

WEIGHTS = ("features", "basis_kernel", "basis_bias", "kernel")


def convolution_case(
    points: int, centres: int, k: int, frames: tuple[int, int], widths: tuple[int, int, int], seed: int = 0
) -> dict[str, Array]:
    """Random arguments of `se3_conv`, for `frames` (in, out) and `widths` (in, basis, out). Nothing is masked."""
    rng = np.random.default_rng(seed)
    cloud = rng.normal(size=(points, 3))
    arrays = {
        "features": rng.normal(size=(points, frames[0], widths[0])),
        "points": cloud,
        "frames": np.linalg.qr(rng.normal(size=(points, frames[0], 3, 3)))[0],
        "centres": cloud[:centres],
        "centre_frames": np.linalg.qr(rng.normal(size=(centres, frames[1], 3, 3)))[0],
        "neighbours": rng.integers(0, points, (centres, k)),
        "mask": np.ones((centres, k), bool),
        "basis_kernel": rng.normal(size=(9, widths[1])) / 3,
        "basis_bias": rng.normal(size=widths[1]),
        "kernel": rng.normal(size=widths) / np.sqrt(k * widths[0] * widths[1]),
        "inverse_radius": 0.7,
    }
    return {name: jnp.asarray(values) for name, values in arrays.items()}


def convolution(implementation: str, batched: bool = False) -> Callable[[dict[str, Array]], Array]:
    """`se3_conv` on a case. If `batched`, it is vmapped over clouds that share the weights."""

    def one(case: dict[str, Array]) -> Array:
        return kernels.se3_conv(**case, implementation=implementation)

    return (
        (lambda case: jax.vmap(one, ({name: None if _shared(name) else 0 for name in case},))(case)) if batched else one
    )


def stack_cases(cases: list[dict[str, Array]]) -> dict[str, Array]:
    return {
        name: first if _shared(name) else jnp.stack([case[name] for case in cases]) for name, first in cases[0].items()
    }


def _shared(name: str) -> bool:
    return name in ("basis_kernel", "basis_bias", "kernel", "inverse_radius")


def with_gradients(fn: Callable[[dict[str, Array]], Array]) -> Callable[[dict[str, Array]], Any]:
    """The gradients of half the squared output with respect to `WEIGHTS`, and the output."""

    def objective(weights: dict[str, Array], case: dict[str, Array]) -> tuple[Array, Array]:
        output = fn(case | weights)
        return 0.5 * jnp.square(output).sum(), output

    return lambda case: jax.grad(objective, has_aux=True)({name: case[name] for name in WEIGHTS}, case)


def relative_error(actual: Any, expected: Any) -> float:
    """The largest error in any array, relative to that array's largest magnitude."""
    errors = jax.tree.map(lambda a, b: np.abs(a - b).max() / np.abs(b).max(), *jax.device_get((actual, expected)))
    return float(np.max(jax.tree.leaves(errors)))
