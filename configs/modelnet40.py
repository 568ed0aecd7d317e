"""ModelNet40, with the composite paper's model and recipe.

    python -m composite_jax.main --config=configs/modelnet40.py
    python -m composite_jax.main --config=configs/modelnet40.py:small

docs/results.md has the published figures, and what was measured here.
"""

from ml_collections import ConfigDict

from composite_jax import recipes
from composite_jax.config import make_config

SETTINGS = {**recipes.POINTMLP, "data.name": "modelnet40"}
VARIANTS = {
    **recipes.VARIANTS,
    "frozen": {**recipes.VARIANTS["frozen"], "model.invariant": "riconvpp_dense"},
    "se3": recipes.SE3,
    "se3_monte_carlo": {**recipes.SE3, "model.se3.frames": "random", "model.se3.drop_path": 0.5},
    "se3_small": recipes.SE3_SMALL,
    **recipes.SE3_FRAMES,
}


def get_config(variant: str = "") -> ConfigDict:
    return make_config(SETTINGS, VARIANTS, variant)
