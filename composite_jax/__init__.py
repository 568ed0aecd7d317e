"""Classify, segment and match 3D shapes in any pose."""

import importlib
from typing import TYPE_CHECKING, Any

from composite_jax.errors import InputError, TrainingError

if TYPE_CHECKING:
    from composite_jax.config import load_config
    from composite_jax.data.files import read_shape
    from composite_jax.data.shape import Shape
    from composite_jax.evaluation.evaluate import evaluate
    from composite_jax.inference.predictor import load
    from composite_jax.matching.alignment import align
    from composite_jax.matching.library import Library
    from composite_jax.models.pretrained.torch_weights import from_torch
    from composite_jax.training.train import train

__version__ = "0.3.0"
__all__ = [
    "InputError",
    "Library",
    "Shape",
    "TrainingError",
    "align",
    "evaluate",
    "from_torch",
    "load",
    "load_config",
    "read_shape",
    "train",
]

# Imported on use, so that `--help` does not wait for JAX.
_HOMES = {
    "Library": "matching.library",
    "Shape": "data.shape",
    "align": "matching.alignment",
    "evaluate": "evaluation.evaluate",
    "from_torch": "models.pretrained.torch_weights",
    "load": "inference.predictor",
    "load_config": "config",
    "read_shape": "data.files",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
