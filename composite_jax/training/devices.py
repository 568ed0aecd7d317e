"""Getting a job's devices ready: what they can do, and what all processes must agree on."""

from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

from composite_jax.errors import InputError
from composite_jax.kernels import choice
from composite_jax.log import logger
from composite_jax.models.backbones.se3_net import SE3Net
from composite_jax.models.composite import Composite
from composite_jax.parallel import cluster


def check_devices(settings: Any) -> None:
    """Refuses a config's `train` settings if the devices cannot follow them. It must come before any compiling."""
    if jax.process_count() > 1 and jax.default_backend() == "gpu":
        # Only process 0 fills this cache. With a hit, it would skip the tuning that the others then wait for.
        jax.config.update("jax_enable_compilation_cache", False)
        compilation_cache.reset_cache()
    if settings.kernels != "auto":
        choice.choose_implementation("training", settings.kernels)
    kind, capability = choice.card()
    if settings.precision == "bfloat16" and 0 < capability < 8:
        raise InputError(f"A {kind} cannot multiply in bfloat16. Set train.precision to float32.")


def settle_kernels(requested: str, module: Composite) -> None:
    """Tries the kernels that `module` needs. In a job, `auto` takes those that win on every process."""
    if requested not in ("auto", "pallas"):
        return
    reason, (kind, capability) = choice.unsupported(), choice.card()
    if reason and capability:
        logger.info(f"{reason} Plain JAX takes their place.")
    convolves = any(isinstance(backbone, SE3Net) for backbone in module.branches.values())
    for operation in ["farthest_point_sample", "knn", *["se3_conv"] * convolves]:
        found = None if reason else choice.verdict(operation, kind)
        wrong, loses = cluster.largest(not (found and found.right), not (found and found.wins))
        if wrong and requested == "pallas":
            raise InputError(f"The kernel for {operation} failed its trial on a card of this job. Use 'auto'.")
        if not loses:
            choice.agreed.add(operation)
        elif found and found.wins:
            logger.info(f"The kernel for {operation} lost on another process, so none of them takes it.")
