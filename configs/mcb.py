"""MCB-B: mechanical components in no common pose. Published: 95.5%. Not measured here.

python -m composite_jax.main --config=configs/mcb.py --config.data.path=MCB_B.tar.gz
"""

from ml_collections import ConfigDict

from composite_jax import recipes
from composite_jax.config import make_config

SETTINGS = {**recipes.POINTMLP, "data.name": "mcb"}
VARIANTS = recipes.VARIANTS


def get_config(variant: str = "") -> ConfigDict:
    return make_config(SETTINGS, VARIANTS, variant)
