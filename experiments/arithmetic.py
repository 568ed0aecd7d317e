"""The least time that a function's matrix products could take on this machine."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from experiments import measuring


def product_flops(jaxpr: core.Jaxpr) -> float:
    """Of all matrix products. A scan counts once per step, and of a choice the dearest branch counts."""
    total = 0.0
    for equation in jaxpr.eqns:
        inner = [product_flops(part) for part in core.jaxprs_in_params(equation.params)]
        if equation.primitive.name == "dot_general":
            contracted, shape = equation.params["dimension_numbers"][0][0], equation.invars[0].aval.shape
            total += 2 * equation.outvars[0].aval.size * math.prod(shape[axis] for axis in contracted)
        elif equation.primitive.name == "cond":
            total += max(inner)
        else:
            total += sum(inner) * (equation.params["length"] if equation.primitive.name == "scan" else 1)
    return total


@functools.cache
def flops_per_second() -> float:
    """Of one large square product."""
    matrix, square = jnp.ones((2048, 2048)), jax.jit(lambda matrix: matrix @ matrix)
    return 2 * 2048**3 / measuring.first_and_median_seconds(lambda: square(matrix), 9)[1]


def floor_seconds(fn: Callable[..., Any], *arguments: Any) -> float:
    return product_flops(jax.make_jaxpr(fn)(*arguments).jaxpr) / flops_per_second()
