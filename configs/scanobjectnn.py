"""ScanObjectNN, by default PB_T50_RS. Published: 86.4% (OBJ_ONLY 91.4%, OBJ_BG 91.1%). Not measured here.

python -m composite_jax.main --config=configs/scanobjectnn.py:obj_bg
"""

from ml_collections import ConfigDict

from composite_jax import recipes
from composite_jax.config import make_config

SETTINGS = {**recipes.POINTMLP_SCANS, "data.name": "scanobjectnn_pb_t50_rs"}
VARIANTS = {
    **recipes.VARIANTS,
    **{name: {"data.name": f"scanobjectnn_{name}"} for name in ("obj_only", "obj_bg", "pb_t50_rs")},
}


def get_config(variant: str = "") -> ConfigDict:
    return make_config(SETTINGS, VARIANTS, variant)
