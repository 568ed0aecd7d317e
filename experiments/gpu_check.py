"""Checks and times everything that only a GPU can tell, and prints one JSON line for each check.

    python -m experiments.gpu_check [--baseline "python torch_baseline.py --device cuda"]

Each check runs in a process of its own, since a faulty kernel can take the process with it, and the whole stops after
7.5 minutes. A kernel that is `right` and has a `speedup` above 1 may go into `composite_jax.kernels.choice.PROVEN`.
"""

import argparse
import functools
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from composite_jax import geometry, models, testing
from experiments import measuring
from experiments.kernel_cases import convolution, convolution_case, relative_error, with_gradients

SECONDS_IN_ALL, SECONDS_EACH = 450, 150


def _clouds(batch: int = 32, count: int = 1024) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(batch, count, 3)).astype(np.float32) * np.float32([1, 0.7, 0.4])


def _kernel(make: Callable[[str], Callable], argument: Any, error: Callable[[Any, Any], float], limit: float) -> dict:
    """A kernel against plain JAX on the same device."""
    argument, functions = jax.device_put(argument), {name: jax.jit(make(name)) for name in ("pallas", "xla")}
    with jax.default_matmul_precision("highest"):
        difference = error(*(fn(argument) for fn in functions.values()))
    seconds = {
        name: measuring.first_and_median_seconds(lambda fn=fn: fn(argument), 20)[1] for name, fn in functions.items()
    }
    return {
        "right": difference <= limit,
        "error": difference,
        "seconds": seconds,
        "speedup": seconds["xla"] / seconds["pallas"],
    }


def _share_different(a: Any, b: Any) -> float:
    return float((a != b).mean())


def check_sampling(_: str) -> dict:
    # On a grid, distances are exact however they are fused, and tie often.
    points = np.round(_clouds() * 64) / 64
    return _kernel(
        lambda name: jax.vmap(lambda p: geometry.farthest_point_sample(p, 1024, 0, name)), points, _share_different, 0
    )


def check_neighbours(_: str) -> dict:
    points = np.round(_clouds() * 64) / 64
    return _kernel(lambda name: jax.vmap(lambda p: geometry.knn(p, p, 24, name).indices), points, _share_different, 0)


def check_convolution(frames: int, channels: int, _: str) -> dict:
    case = convolution_case(8192, 8192, 32, (frames, frames), (channels, 32, channels))
    case["mask"] = np.random.default_rng(0).random(case["mask"].shape) < 0.9
    return _kernel(lambda name: with_gradients(convolution(name)), case, relative_error, 1e-4)


def check_precision(_: str) -> dict:
    """Geometry must stay exact far from the origin, where TF32 would fail, and the branch invariant."""
    points = np.round(_clouds(1)[0] * 64) / 64
    moved = _share_different(*(geometry.knn(p, p, 16).indices for p in (points, points + 100)))
    module, cloud = models.Composite(models.Head(2), invariant=models.BACKBONES["ri_small"]()), _clouds(1, 512)
    variables = jax.jit(module.init)(jax.random.key(0), cloud)
    embed = jax.jit(lambda points: module.apply(variables, points).embeddings["invariant"])
    exact = testing.equivariance_errors(embed, cloud, jax.random.key(0), rotate_output=lambda output, _: output)
    usual = relative_error(embed(geometry.rotate(cloud, geometry.random_rotation(jax.random.key(0)))), embed(cloud))
    median = float(np.median(exact))
    return {"right": moved == 0 and median < 1e-4, "invariance_in_float32": median, "invariance_by_default": usual}


def check_composite(kernels: str, baseline: str) -> dict:
    record = measuring.time_config("modelnet40", steps=64, settings={"train.kernels": kernels})
    record["peak_device_gb"] = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0) / 1e9
    return measuring.against(record, baseline, "composite", compiled=False) if baseline else record


CHECKS: dict[str, Callable[[str], dict]] = {
    "sampling": check_sampling,
    "neighbours": check_neighbours,
    "precision": check_precision,
    "convolution_2_frames": functools.partial(check_convolution, 2, 64),
    "composite_xla": functools.partial(check_composite, "xla"),
    "convolution_1_frame": functools.partial(check_convolution, 1, 100),
    "convolution_4_frames": functools.partial(check_convolution, 4, 32),
    "composite_pallas": functools.partial(check_composite, "pallas"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=CHECKS, help="run one check, in this process and on any device")
    parser.add_argument("--baseline", default="", help="a command to compare the composite with")
    args = parser.parse_args()
    if args.only:
        record = CHECKS[args.only](args.baseline)
        measuring.show({"check": args.only} | record | measuring.machine())
        raise SystemExit(not record.get("right", True))

    if subprocess.run(
        [sys.executable, "-c", "import jax; assert jax.default_backend() == 'gpu'"], capture_output=True
    ).returncode:
        raise SystemExit("JAX finds no GPU. Install the 'cuda' extra on a machine that has one.")
    deadline, failed = time.monotonic() + SECONDS_IN_ALL, []
    for name in CHECKS:
        command = [sys.executable, "-m", "experiments.gpu_check", "--only", name, "--baseline", args.baseline]
        try:
            # Without preallocation, the baseline finds room on the card.
            environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
            subprocess.run(command, check=True, env=environment, timeout=min(SECONDS_EACH, deadline - time.monotonic()))
        except subprocess.SubprocessError as error:
            failed.append(f"{name} ({type(error).__name__})")
    raise SystemExit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
