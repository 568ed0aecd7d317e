"""What the timing commands share."""

import json
import os
import platform
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np

import composite_jax as cj

# Without these, page faults would slow PyTorch down severalfold.
_KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**35), "MALLOC_MMAP_MAX_": "0", "MALLOC_ARENA_MAX": "1"}
_WATCH = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def machine() -> dict[str, Any]:
    device = jax.devices()[0]
    return {
        "device": device.device_kind,
        "cores": os.cpu_count(),
        "jax": jax.__version__,
        "python": platform.python_version(),
    }


def first_and_median_seconds(run: Callable[[], Any], repeats: int = 5) -> tuple[float, float]:
    """The first call, which compiles, and the median of `repeats` more."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        jax.block_until_ready(run())
        times.append(time.perf_counter() - started)
    return times[0], statistics.median(times[1:])


def gigabytes(max_rss: int) -> float:
    return max_rss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def run(command: list[str], **environment: str) -> tuple[str, float]:
    """A command's output, and its peak memory in GB.

    A child's peak counts from its parent's size, so a small process stands in between.
    """
    result = subprocess.run(
        [sys.executable, "-S", "-c", _WATCH, *command], stdout=subprocess.PIPE, text=True, env=os.environ | environment
    )
    if result.returncode:
        raise SystemExit(f"This failed: {shlex.join(command)}")
    output, _, peak = result.stdout.rstrip().rpartition("\n")
    return output, gigabytes(int(peak))


def run_baseline(command: str, *arguments: object) -> dict[str, Any]:
    """The JSON that `command` prints last, and its peak memory."""
    output, peak = run([*shlex.split(command), *map(str, arguments)], **_KEEP_MEMORY)
    return json.loads(output.splitlines()[-1]) | {"peak_gb": peak}


def against(ours: dict[str, Any], command: str, *arguments: object, compiled: bool = True) -> dict[str, Any]:
    """`ours` beside the baseline, plain and compiled. Each ratio is against the faster of the two."""
    runs = {"plain": run_baseline(command, *arguments)}
    if compiled:
        runs["compiled"] = run_baseline(command, *arguments, "--compile")
    ratios = {
        f"{task}_ratio": min(run[f"{task}_seconds"] for run in runs.values()) / ours[f"{task}_seconds"]
        for task in ("train", "infer")
    }
    kept = ("train_seconds", "infer_seconds", "peak_gb")
    return ours | ratios | {name: {key: run[key] for key in kept} for name, run in runs.items()}


def time_config(
    name: str, batch: int = 32, points: int = 1024, steps: int = 16, settings: dict | None = None, parts: int = 0
) -> dict[str, Any]:
    """Trains a config for two epochs on random clouds through `cj.train`, then predicts through `cj.load`.

    A step's time is the second epoch's, with loading, augmentation, sampling and neighbour search. Prediction
    includes preprocessing, and is timed with normals given and estimated. With `parts`, the task is segmentation.
    """
    clouds = np.random.default_rng(0).uniform(-1, 1, (batch * steps, points, 6)).astype(np.float32)
    config = cj.load_config(name)
    config.update_from_flattened_dict(settings or {})
    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ, COMPOSITE_JAX_CACHE=scratch):
        pack, workdir = Path(scratch, "pack"), Path(scratch, "run")
        pack.mkdir()
        labels, names = np.arange(len(clouds)) % 40, np.arange(40).astype(str)
        arrays = {"points": clouds[..., :3], "normals": clouds[..., 3:], "labels": labels, "class_names": names}
        arrays |= {"parts": (1000 * np.abs(clouds[..., 0])).astype(int) % parts} if parts else {}
        np.savez(pack / "train.npz", **arrays)
        config.data.update(
            path=str(pack), points=points, kept_points=points, test_fraction=0.0, validation_fraction=0.0
        )
        config.train.update(epochs=2, batch_size=batch)
        cj.train(config, workdir)
        epochs = [json.loads(line)["seconds"] for line in (workdir / "metrics.jsonl").read_text().splitlines()]
        model = cj.load(workdir)

    def predict(clouds: np.ndarray) -> object:
        if parts:
            return [model.segment(cloud, "0", "joint") for cloud in clouds]
        return model.predict(clouds, "joint")

    first, infer = first_and_median_seconds(lambda: predict(clouds[:batch]))
    return {
        "train_seconds": epochs[1] / steps,
        "train_compile_seconds": epochs[0] - epochs[1],
        "infer_seconds": infer,
        "first_infer_seconds": first,
        "infer_without_normals_seconds": first_and_median_seconds(lambda: predict(clouds[:batch, :, :3]))[1],
    }


def show(record: dict[str, Any]) -> None:
    print(json.dumps(json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.4g}"))), flush=True)
