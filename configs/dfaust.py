"""DFAUST's bodies, segmented by the SE(3) network. Published: 90.8 mIoU, our `pooled_miou`. Not measured here.

python -m composite_jax.main --config=configs/dfaust.py --config.data.path=FOLDER
"""

from ml_collections import ConfigDict

from composite_jax import recipes
from composite_jax.config import make_config

SETTINGS = {**recipes.SE3_SEGMENTER, "data.name": "dfaust"}
VARIANTS = {
    "small": {
        **recipes.SE3_SMALL,
        **recipes.SCANS,
        "data.kept_points": 2048,
        "data.validation_fraction": 0.05,
        "model.invariant": "se3_small_segmenter",
        "model.se3.train_frames": 2,
        "train.epochs": 25,
    },
    "scans": recipes.SCANS,
    **recipes.SE3_FRAMES,
}


def get_config(variant: str = "") -> ConfigDict:
    return make_config(SETTINGS, VARIANTS, variant)
