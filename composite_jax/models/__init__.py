"""Flax modules: the composite, its backbones, and the contract that a backbone of your own meets."""

from composite_jax.models.backbones import BACKBONES
from composite_jax.models.backbones.pointmlp import PointMLP
from composite_jax.models.backbones.ri_baseline import RIBaseline
from composite_jax.models.composite import Composite, Outputs
from composite_jax.models.contract import Clouds, Encoding, Level, Search, gather_rows
from composite_jax.models.heads import Head

__all__ = [
    "BACKBONES",
    "Clouds",
    "Composite",
    "Encoding",
    "Head",
    "Level",
    "Outputs",
    "PointMLP",
    "RIBaseline",
    "Search",
    "gather_rows",
]
