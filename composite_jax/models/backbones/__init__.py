"""The backbones that a config can name."""

from collections.abc import Callable
from functools import partial

from flax import linen as nn

from composite_jax.models.backbones.dgcnn import DGCNN
from composite_jax.models.backbones.pointbert import PointBERT
from composite_jax.models.backbones.pointgpt import PointGPT
from composite_jax.models.backbones.pointmlp import PointMLP
from composite_jax.models.backbones.ri_baseline import RIBaseline
from composite_jax.models.backbones.riconvpp import RIConvPP
from composite_jax.models.backbones.se3_net import SE3Net
from composite_jax.models.layers.se3_levels import Ball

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
    "dgcnn": DGCNN,
    "dgcnn_small": partial(DGCNN, widths=(32, 64), neighbours=12, joint_width=128),
    "pointbert": PointBERT,
    "pointbert_small": partial(PointBERT, width=96, depth=2, heads=3, patch_hidden=(16, 32), patch_width=64),
    "pointgpt_s": PointGPT,
    "pointgpt_b": partial(PointGPT, width=768, heads=12, patch_hidden=(256, 512, 1024), point_width=2048),
    "pointgpt_l": partial(PointGPT, width=1024, depth=24, heads=16, patch_hidden=(256, 512, 1024), point_width=2048),
    "pointgpt_small": partial(
        PointGPT, width=48, depth=2, heads=3, patch_hidden=(16, 32), tapped=(1, 2), point_width=64
    ),
    "riconvpp": RIConvPP,
    "riconvpp_dense": partial(RIConvPP, strides=(1, 2, 4, 8)),
    "riconvpp_segmenter": partial(RIConvPP, widths=(64, 128, 256, 512), strides=(4, 8, 16, 32)),
    "ri_baseline": RIBaseline,
    "ri_small": partial(
        RIBaseline, widths=(64, 128, 256), strides=(4, 8, 32), neighbours=(16, 12, 12), lift=(32,), rich=True
    ),
    # Its last level relates places all over the shape to each other, which needs no centroid.
    "ri_far": partial(
        RIBaseline,
        widths=(64, 128, 192, 256),
        strides=(4, 8, 20, 40),
        neighbours=(12, 10, 10, 24),
        lift=(32,),
        rich=True,
    ),
    "se3": SE3Net,
    "se3_segmenter": partial(
        SE3Net,
        balls=(Ball(1367, 0.08, 32), Ball(861, 0.1, 32), Ball(246, 0.2, 36), Ball(57, 0.4, 32), Ball(13, 0.8, 13)),
        widths=(32, 64, 128, 256),
        blocks=(2, 2, 2, 2),
    ),
    "se3_small": partial(
        SE3Net,
        balls=(Ball(256, 0.22, 16), Ball(96, 0.36, 16), Ball(32, 0.66, 16), Ball(12, 1.2, 12)),
        widths=(24, 48, 96),
        blocks=(1, 1, 1),
        layer_scale=0.3,
    ),
    "se3_small_segmenter": partial(
        SE3Net,
        balls=(Ball(256, 0.16, 16), Ball(128, 0.25, 16), Ball(48, 0.42, 16), Ball(16, 1.0, 16)),
        widths=(16, 32, 64),
        blocks=(1, 1, 1),
        layer_scale=0.3,
    ),
}
