"""Your own shapes, in any pose. They may have a class each, or a segment label for each point.

python -m composite_jax.main --config=configs/custom.py --config.data.path=FOLDER

If they have both, say which to learn with --config.data.task. docs/your-data.md has the folder layouts.
"""

from ml_collections import ConfigDict

from composite_jax import recipes
from composite_jax.config import make_config

SETTINGS = {
    **recipes.SMALL_FOR_SCANS,
    "data.name": "custom",
    "data.points": 0,
    "data.normals": "estimated",
    "data.validation_fraction": 0.1,
    "data.min_validation": 20,
    "train.epochs": 0,
    "train.schedule": "adaptive",
    "train.min_steps_per_epoch": 50,
    "train.balance": 0.5,
    "model.decoder_width": 64,
    "augment.stretch": (0.85, 1.18),
    "augment.rotation": "so3",
    "augment.mirror": False,
}
_SE3 = {
    "se3": recipes.SE3,
    "se3_segmenter": recipes.SE3_SEGMENTER,
    "se3_small": recipes.SE3_SMALL,
    "se3_small_segmenter": {**recipes.SE3_SMALL, "model.invariant": "se3_small_segmenter"},
}
VARIANTS = {
    "small": {},
    "aligned": {"augment.rotation": "none"},
    **{name: {**recipe, "augment.rotation": "none", "augment.damage": 0.0} for name, recipe in _SE3.items()},
    **recipes.SE3_FRAMES,
}


def get_config(variant: str = "") -> ConfigDict:
    return make_config(SETTINGS, VARIANTS, variant)
