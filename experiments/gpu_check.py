"""Checks and times everything that only a GPU can tell, and prints one JSON line for each check.

    python -m experiments.gpu_check [--baseline "python torch_baseline.py --device cuda"]

Each check runs in a process of its own, since a faulty kernel can take the process with it, and the whole stops after
9.5 minutes. `--rehearse` runs them all on a CPU, on small inputs and with the kernels in the interpreter.
"""

import argparse
import functools
import os
import subprocess
import sys
import time
from collections.abc import Callable

import jax
import numpy as np

from composite_jax import geometry, models, testing
from composite_jax.trials.convolution import relative_error
from composite_jax.trials.trial import CASES, trial
from experiments import measuring

SECONDS_IN_ALL, SECONDS_EACH = 570, 300


def _clouds(batch: int = 32, count: int = 1024) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(batch, count, 3)).astype(np.float32) * np.float32([1, 0.7, 0.4])


def check_kernel(operation: str, args: argparse.Namespace) -> dict:
    cases = CASES[operation]
    return trial(cases[:1], "interpret", repeats=1) if args.rehearse else trial(cases)


def check_precision(_: argparse.Namespace) -> dict:
    """Geometry must stay exact far from the origin, where TF32 would fail, and the branch invariant."""
    points = np.round(_clouds(1)[0] * 64) / 64
    moved = relative_error(*(geometry.knn(p, p, 16, "xla").indices for p in (points, points + 100)))
    module, cloud = (
        models.Composite(models.Head(2), invariant=models.BACKBONES["ri_small"](), implementation="xla"),
        _clouds(1, 512),
    )
    variables = jax.jit(module.init)(jax.random.key(0), cloud)
    embed = jax.jit(lambda points: module.apply(variables, points).embeddings["invariant"])
    exact = testing.equivariance_errors(embed, cloud, jax.random.key(0), rotate_output=lambda output, _: output)
    usual = relative_error(embed(geometry.rotate(cloud, geometry.random_rotation(jax.random.key(0)))), embed(cloud))
    median = float(np.median(exact))
    return {"right": moved == 0 and median < 1e-4, "invariance_in_float32": median, "invariance_by_default": usual}


def check_composite(kernels: str, args: argparse.Namespace) -> dict:
    if args.rehearse:  # The interpreter would take hours here.
        record = measuring.time_config("modelnet40:small", 4, 512, 2, {"augment.damage": 0.0})
    else:
        record = measuring.time_config("modelnet40", steps=64, settings={"train.kernels": kernels})
    record["peak_device_gb"] = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0) / 1e9
    return measuring.against(record, args.baseline, "composite", compiled=False) if args.baseline else record


CHECKS: dict[str, Callable[[argparse.Namespace], dict]] = {
    **{operation: functools.partial(check_kernel, operation) for operation in CASES},
    "precision": check_precision,
    "composite_xla": functools.partial(check_composite, "xla"),
    "composite_auto": functools.partial(check_composite, "auto"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=CHECKS, help="run one check, in this process and on any device")
    parser.add_argument("--baseline", default="", help="a command to compare the composite with")
    parser.add_argument("--rehearse", action="store_true")
    args = parser.parse_args()
    if args.only:
        record = CHECKS[args.only](args)
        measuring.show({"check": args.only} | record | measuring.machine())
        raise SystemExit(not record.get("right", True))

    if (
        not args.rehearse
        and subprocess.run(
            [sys.executable, "-c", "import jax; assert jax.default_backend() == 'gpu'"], capture_output=True
        ).returncode
    ):
        raise SystemExit("JAX finds no GPU. Install the 'cuda13' or 'cuda12' extra on a machine that has one.")
    deadline, failed = time.monotonic() + SECONDS_IN_ALL, []
    for name in CHECKS:
        command = [sys.executable, "-m", "experiments.gpu_check", "--only", name, *sys.argv[1:]]
        try:
            # Without preallocation, the baseline finds room on the card.
            environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
            seconds = None if args.rehearse else min(SECONDS_EACH, deadline - time.monotonic())
            subprocess.run(command, check=True, env=environment, timeout=seconds)
        except subprocess.SubprocessError as error:
            failed.append(f"{name} ({type(error).__name__})")
    raise SystemExit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
