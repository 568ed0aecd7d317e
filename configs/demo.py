"""A small composite on furniture that is generated on the spot: no download, and about three minutes on 2 cores.

python -m composite_jax.main --config=configs/demo.py
"""

from ml_collections import ConfigDict

from composite_jax import recipes
from composite_jax.config import make_config

SETTINGS = {
    **recipes.SMALL_FOR_SCANS,
    "data.name": "furniture",
    "data.kept_points": 512,
    "data.validation_fraction": 0.1,
    "train.epochs": 10,
}


def get_config(variant: str = "") -> ConfigDict:
    return make_config(SETTINGS, {"small": {}, "scans": recipes.SCANS}, variant)
