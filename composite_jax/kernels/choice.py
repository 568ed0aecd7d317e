"""Which implementation of an operation runs."""

import functools
import logging
from typing import Any

import jax

from composite_jax.errors import InputError, choose
from composite_jax.log import logger

# Pairs of operation and `device_kind` for which `experiments/gpu_check.py` has shown the kernel right and faster.
PROVEN: frozenset[tuple[str, str]] = frozenset()


def choose_implementation(operation: str, requested: str, *inputs: Any) -> str:
    """Resolves `auto`, and refuses a request that cannot be met.

    `xla` runs anywhere, `pallas` on NVIDIA GPUs, and `interpret` is the same kernel in Pallas's interpreter. Traced
    `inputs` may yet be lowered for another machine, so with them a missing GPU is reported by the lowering.
    """
    choose("implementation", requested, dict.fromkeys(["auto", "xla", "pallas", "interpret"]))
    if requested == "auto":
        return _automatic(operation)
    traced = any(isinstance(array, jax.core.Tracer) for array in inputs)
    if requested == "pallas" and not traced and jax.default_backend() != "gpu":
        raise InputError(f"The Pallas kernels need an NVIDIA GPU, and JAX runs on {jax.default_backend()}. Use 'auto'.")
    return requested


@functools.cache
def _automatic(operation: str) -> str:
    kind = jax.devices()[0].device_kind
    chosen = "pallas" if (operation, kind) in PROVEN else "xla"
    level = logging.DEBUG if chosen == "xla" else logging.INFO  # The usual choice is no news.
    logger.log(level, "Using the %s implementation of %s on %s.", chosen, operation, kind)
    return chosen
