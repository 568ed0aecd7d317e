"""Flax modules: the composite, its backbones, and the contract that a backbone of your own meets."""

from composite_jax.models.backbones import BACKBONES
from composite_jax.models.backbones.dgcnn import DGCNN
from composite_jax.models.backbones.pointbert import PointBERT
from composite_jax.models.backbones.pointgpt import PointGPT
from composite_jax.models.backbones.pointmlp import PointMLP
from composite_jax.models.backbones.ri_baseline import RIBaseline
from composite_jax.models.backbones.riconvpp import RIConvPP
from composite_jax.models.backbones.se3_net import SE3Net
from composite_jax.models.composite import Composite, Outputs
from composite_jax.models.contract import Clouds, Encoding, Level, Search, gather_rows
from composite_jax.models.heads import Head
from composite_jax.models.layers.se3 import Neighbourhoods, SE3Conv
from composite_jax.models.layers.se3_levels import Ball

__all__ = [
    "BACKBONES",
    "DGCNN",
    "Ball",
    "Clouds",
    "Composite",
    "Encoding",
    "Head",
    "Level",
    "Neighbourhoods",
    "Outputs",
    "PointBERT",
    "PointGPT",
    "PointMLP",
    "RIBaseline",
    "RIConvPP",
    "SE3Conv",
    "SE3Net",
    "Search",
    "gather_rows",
]
