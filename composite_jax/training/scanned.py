"""Fixed copies of shapes, damaged as in training."""

import dataclasses
import functools

import jax
import numpy as np
from jax import Array

from composite_jax.data.augment import Augmentation
from composite_jax.data.dataset import Split
from composite_jax.data.example import Example, PointValues
from composite_jax.parallel.inference import Inference


def scanned(shapes: Split, augmentation: Augmentation, seed: int) -> Split:
    """Returns the shapes, each damaged and augmented in its own way."""
    always, first = dataclasses.replace(augmentation, damage=1.0), np.int32(seed % 2**30)
    clouds = _scanner(always).over_all(
        (), lambda row: (first + row, shapes.take(row).per_point), len(shapes), "Damaging"
    )
    per_shape = jax.tree.map(lambda values: values[shapes.rows], shapes.columns.per_shape)
    return Split(Example(clouds, per_shape), shapes.names, np.arange(len(shapes)))


@functools.cache
def _scanner(augmentation: Augmentation) -> Inference:
    def scan(_: tuple, numbered: tuple[Array, PointValues]) -> PointValues:
        numbers, clouds = numbered
        return augmentation.batch(jax.vmap(jax.random.key)(numbers), clouds, clouds.points.shape[1])

    return Inference(scan)
