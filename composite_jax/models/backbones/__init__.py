"""The backbones that a config can name."""

from collections.abc import Callable
from functools import partial

from flax import linen as nn

from composite_jax.models.backbones.pointmlp import PointMLP
from composite_jax.models.backbones.ri_baseline import RIBaseline

BACKBONES: dict[str, Callable[..., nn.Module]] = {
    "pointmlp": PointMLP,
    "pointmlp_elite": partial(
        PointMLP,
        stem=32,
        widths=(64, 128, 256, 256),
        edge_blocks=(1, 1, 2, 1),
        centre_blocks=(1, 1, 2, 1),
        expansion=0.25,
    ),
    "pointmlp_small": partial(
        PointMLP,
        stem=32,
        widths=(64, 128, 256),
        strides=(4, 8, 32),
        neighbours=(16, 12, 12),
        edge_blocks=(0, 0, 0),
        centre_blocks=(1, 1, 1),
    ),
    "ri_baseline": RIBaseline,
    "ri_small": partial(
        RIBaseline, widths=(64, 128, 256), strides=(4, 8, 32), neighbours=(16, 12, 12), lift=(32,), rich=True
    ),
}
