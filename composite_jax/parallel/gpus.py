"""The NVIDIA GPUs of this machine, as seen before JAX has started."""

import functools
import os
import re
from pathlib import Path

import jax

from composite_jax.log import logger


def visible_gpus() -> int:
    """Returns how many this process may use."""
    present, listed = len(list(Path("/dev").glob("nvidia[0-9]*"))), os.environ.get("CUDA_VISIBLE_DEVICES")
    return present if listed is None else min(present, len(re.findall(r"(?:^|,)\w", listed)))


def own_gpus() -> list[int] | None:
    """Returns this process's share of the visible GPUs under Slurm or Open MPI. None leaves the choice to JAX."""
    count, environment = visible_gpus(), os.environ
    if not count or "JAX_LOCAL_DEVICE_IDS" in environment:
        return None
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in environment:
        rank, tasks = (int(environment[f"OMPI_COMM_WORLD_LOCAL_{name}"]) for name in ("RANK", "SIZE"))
    elif "SLURM_STEP_TASKS_PER_NODE" in environment:
        # Such as `2(x3),1`: three nodes with two tasks, and one with one.
        runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", environment["SLURM_STEP_TASKS_PER_NODE"])
        by_node = [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]
        rank, tasks = int(environment["SLURM_LOCALID"]), by_node[int(environment["SLURM_NODEID"])]
    else:
        return None
    # In both cases the launcher has shared them out already.
    if "SLURM_GPUS_PER_TASK" in environment or count < tasks:
        return list(range(count))
    return list(range(rank * (count // tasks), (rank + 1) * (count // tasks)))


@functools.cache
def mention_unused_gpu() -> None:
    """Warns if JAX has fallen back on the CPU without being asked to."""
    if not jax.config.jax_platforms and jax.default_backend() == "cpu" and visible_gpus():
        logger.warning(
            "This machine has an NVIDIA GPU, but JAX runs on the CPU. Install the extra 'cuda13' if nvidia-smi shows "
            "driver 580 or newer, and 'cuda12' for an older driver or a V100. JAX_PLATFORMS=cpu silences this."
        )
