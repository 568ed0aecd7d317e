"""A config's training step and inputs of the right shapes, without any data."""

import numpy as np
from ml_collections import ConfigDict

from composite_jax.data.augment import Augmentation
from composite_jax.data.example import Example, PointValues, ShapeValues
from composite_jax.data.info import DataInfo
from composite_jax.models.build import OwnBackbones, build_network
from composite_jax.models.network import Network
from composite_jax.training.step import TrainStep, build_step


def blank_network(config: ConfigDict, classes: int = 40, segments: int = 0, own: OwnBackbones = None) -> Network:
    """Returns a classifier or, given a number of `segments` that all classes share, a segmenter."""
    task, offsets = ("segmentation", [0, segments]) if segments else ("classification", [])
    names, kept = list(map(str, range(classes))), max(config.data.points, config.data.kept_points)
    info = DataInfo(task, names, offsets, list(range(segments)), "z", kept, "estimated", [], [], "")
    return build_network(config.model, config.data.points, info, own)


def blank_step(
    config: ConfigDict, batch: int, classes: int = 40, own: OwnBackbones = None
) -> tuple[TrainStep, Example]:
    """Returns a classifier's step, and a batch of so many random clouds."""
    kept = max(config.data.points, config.data.kept_points)
    points, normals = np.random.default_rng(0).standard_normal((2, batch, kept, 3), np.float32)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    augmentation = Augmentation(**config.augment, up_axis=2, implementation=config.train.kernels)
    step = build_step(
        config.train, config.loss, blank_network(config, classes, own=own), augmentation, steps_per_epoch=32
    )
    return step, Example(PointValues(points, normals), ShapeValues(np.arange(batch, dtype=np.int32) % classes))
