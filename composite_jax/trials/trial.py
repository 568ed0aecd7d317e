"""One kernel's trial, printed as JSON: `python -m composite_jax.trials.trial OPERATION`."""

import functools
import json
import statistics
import sys
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from composite_jax import geometry
from composite_jax.trials.convolution import convolution, convolution_case, relative_error, with_gradients


class Case(NamedTuple):
    """A function for each implementation's name, and the argument to call it with."""

    function: Callable[[str], Callable[[Any], Any]]
    argument: Any


def _clouds(batch: int, count: int) -> np.ndarray:
    """On a grid, distances are exact however they are fused, and tie often."""
    return np.round(np.random.default_rng(0).normal(size=(batch, count, 3)) * 64).astype(np.float32) / 64


def _sampling(batch: int, total: int, count: int) -> Case:
    return Case(
        lambda name: jax.vmap(lambda p: geometry.farthest_point_sample(p, count, 1, name)), _clouds(batch, total)
    )


def _neighbours(batch: int, total: int, centres: int, k: int) -> Case:
    return Case(lambda name: jax.vmap(lambda p: geometry.knn(p[:centres], p, k, name).indices), _clouds(batch, total))


def _convolution(points: int, centres: int, k: int, frames: tuple[int, int], widths: tuple[int, int, int]) -> Case:
    case = convolution_case(points, centres, k, frames, widths)
    mask = np.random.default_rng(0).random((centres, k)) < 0.9
    return Case(lambda name: with_gradients(convolution(name)), case | {"mask": mask})


# Each has a small case that fills no block evenly, and one of the size that training uses.
CASES: dict[str, list[Callable[[], Case]]] = {
    "farthest_point_sample": [functools.partial(_sampling, 2, 150, 6), functools.partial(_sampling, 256, 1024, 1024)],
    "knn": [functools.partial(_neighbours, 2, 13, 9, 4), functools.partial(_neighbours, 32, 1024, 512, 24)],
    "se3_conv": [
        functools.partial(_convolution, 9, 2, 5, (2, 1), (3, 5, 3)),
        functools.partial(_convolution, 8192, 8192, 32, (2, 2), (64, 32, 64)),
    ],
}


def trial(cases: list[Callable[[], Case]], kernel: str = "pallas", repeats: int = 15) -> dict[str, Any]:
    """Returns whether the kernel is `right` in every case, its largest `error`, and its `speedup` in the last case."""
    errors = []
    for make in cases:
        function, argument = make()
        calls = [functools.partial(jax.jit(function(name)), jax.device_put(argument)) for name in (kernel, "xla")]
        with jax.default_matmul_precision("highest"):
            errors.append(relative_error(*(call() for call in calls)))
    ours, plain = (_seconds(call, repeats) for call in calls)
    error = float(np.max(errors))  # One index that is off by one, among a thousand, gives 1e-3.
    return {"right": error < 1e-4, "error": error, "speedup": plain / ours}


def _seconds(call: Callable[[], Any], repeats: int) -> float:
    return statistics.median(timeit.repeat(lambda: jax.block_until_ready(call()), number=1, repeat=repeats + 1)[1:])


def main(operation: str) -> None:
    print(json.dumps(trial(CASES[operation])))


if __name__ == "__main__":
    main(sys.argv[1])
