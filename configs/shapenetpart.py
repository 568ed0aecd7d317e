"""ShapeNetPart, segmented by the composite. The paper keeps pretrained backbones fixed, as the variant `frozen` does.

    python -m composite_jax.main --config=configs/shapenetpart.py

docs/results.md has what `small` measured on COSEG.
"""

from ml_collections import ConfigDict

from composite_jax import recipes
from composite_jax.config import make_config

SETTINGS = {
    **recipes.RI_BASELINE,
    "data.name": "shapenetpart",
    "data.points": 2048,
    "data.kept_points": 2048,
    "model.regular": "pointmlp_elite",
    "model.invariant": "riconvpp_segmenter",
    "model.head_widths": (128,),
    "model.use_category": True,
    "augment.dropout": 0.0,
}
VARIANTS = {
    "small": {**recipes.SMALL_SEGMENTER, **recipes.SCANS},
    "scans": recipes.SCANS,
    "regular": {"model.invariant": ""},
    "invariant": {"model.regular": ""},
    "frozen": {
        **recipes.FROZEN,
        "model.regular": "pointgpt_s",
        "model.head_widths": (512, 256),
        "data.normals": "given",
    },
    **recipes.ROTATED,
}


def get_config(variant: str = "") -> ConfigDict:
    return make_config(SETTINGS, VARIANTS, variant)
