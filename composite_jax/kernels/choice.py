"""Which implementation of an operation runs."""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax

from composite_jax.errors import InputError, choose
from composite_jax.kernels.verdicts import verdict

# Inside `with portable(True)`, `auto` means plain JAX, as a function that will run on other machines needs.
portable = jax.make_user_context(default_value=False)
# The operations whose kernels have won on every process of a job.
agreed: set[str] = set()
_LEAST_CAPABILITY = 9.0


def choose_implementation(operation: str, requested: str, *inputs: Any, fits: bool = True) -> str:
    """Resolves `auto` to `xla` or `proven`, and refuses a request that cannot be met.

    `xla` runs anywhere, `pallas` on recent NVIDIA GPUs, and `interpret` is the same kernel in Pallas's interpreter.
    `auto` takes the kernel if the inputs' size `fits` it, and if it has won a trial on this card. Traced `inputs` may
    yet be lowered for another machine, so with them a missing GPU is reported by the lowering.
    """
    choose("implementation", requested, dict.fromkeys(["auto", "xla", "pallas", "interpret"]))
    if requested == "auto":
        return "proven" if not portable.value and fits and _wins(operation) else "xla"
    traced = any(isinstance(array, jax.core.Tracer) for array in inputs)
    if requested == "pallas" and (jax.default_backend() == "gpu" or not traced) and (reason := unsupported()):
        raise InputError(f"{reason} Use 'auto'.")
    return requested


def run_chosen[T](implementation: str, kernel: Callable[[bool], T], plain: Callable[[], T]) -> T:
    """Calls `kernel(interpret)` or `plain()`. A proven kernel gives way where the work is placed on the CPU."""
    if implementation == "proven":
        return lax.platform_dependent(cuda=lambda: kernel(False), default=plain)
    return plain() if implementation == "xla" else kernel(implementation == "interpret")


def card() -> tuple[str, float]:
    """Returns the kind of this process's devices, and their compute capability, which is 0 unless NVIDIA made them."""
    device = jax.local_devices()[0]
    is_nvidia = "cuda" in device.client.platform_version.lower()
    return device.device_kind, float(device.compute_capability) if is_nvidia else 0.0


def unsupported() -> str:
    """Returns why this process's devices cannot run the kernels, or an empty string."""
    kind, capability = card()
    if capability >= _LEAST_CAPABILITY:
        return ""
    return f"The Pallas kernels need an NVIDIA GPU of compute capability 9 or more, such as an H100, not a {kind}."


def _wins(operation: str) -> bool:
    if jax.process_count() > 1:
        return operation in agreed
    return not unsupported() and verdict(operation, card()[0]).wins
