"""SHREC 2025 protein surfaces. Published: 89.2%, on a split with related proteins on both sides. Not measured here.

python -m composite_jax.main --config=configs/protein.py:potentials --config.data.path=FOLDER
"""

from ml_collections import ConfigDict

from composite_jax import recipes
from composite_jax.config import make_config

SETTINGS = {**recipes.POINTMLP, "data.name": "protein"}
VARIANTS = {**recipes.VARIANTS, "potentials": {"data.scalars": "Potential,NormalPotential"}}


def get_config(variant: str = "") -> ConfigDict:
    return make_config(SETTINGS, VARIANTS, variant)
