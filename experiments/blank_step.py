"""A config's training step and inputs of the right shapes, without any data."""

from typing import Any

import numpy as np
from ml_collections import ConfigDict

from composite_jax.data.dataset import DataInfo
from composite_jax.models.build import build_network
from composite_jax.training.step import TrainStep, build_step


def blank_step(config: ConfigDict, batch: int) -> tuple[TrainStep, dict[str, Any]]:
    """For 40 classes, with a batch of so many random clouds."""
    kept = max(config.data.points, config.data.kept_points)
    info = DataInfo(list(map(str, range(40))), [], [], "z", kept, "estimated", [], [], "")
    points, normals = np.random.default_rng(0).standard_normal((2, batch, kept, 3), np.float32)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    step = build_step(config, build_network(config, info), info.up, steps_per_epoch=32)
    return step, {"points": points, "normals": normals, "labels": np.arange(batch, dtype=np.int32) % 40}
