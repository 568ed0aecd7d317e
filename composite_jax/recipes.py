"""Settings that several config files share."""

from composite_jax import config
from composite_jax.config import Settings

POINTMLP: Settings = {
    "train.optimizer": "sgd",
    "train.schedule": "cosine",
    "train.learning_rate": 0.1,
    "train.last_rate": 0.005,
    "train.weight_decay": 2e-4,
    "loss.smoothing": 0.2,
    "loss.smooth_others_only": True,
    "augment.stretch": (2 / 3, 3 / 2),
    "augment.shift": 0.2,
}

POINTMLP_SCANS: Settings = {
    **POINTMLP,
    "train.learning_rate": 0.01,
    "train.last_rate": 1e-4,
    "train.weight_decay": 1e-4,
}

_ADAM: Settings = {
    "train.optimizer": "adam",
    "train.schedule": "steps",
    "train.learning_rate": 1e-3,
    "train.last_rate": 0.0,
    "train.weight_decay": 1e-4,
    "loss.smoothing": 0.0,
}

NO_AUGMENTATION: Settings = {f"augment.{name}": value for name, value in config.NO_AUGMENTATION.items()}

FROZEN: Settings = {**_ADAM, **NO_AUGMENTATION, "model.frozen": True, "train.epochs": 100}

RI_BASELINE: Settings = {
    **_ADAM,
    "model.regular": "",
    "model.head_dropout": 0.4,
    "train.batch_size": 16,
    "augment.stretch": (1.0, 1.0),
    "augment.scale": (0.8, 1.25),
    "augment.shift": 0.1,
    "augment.dropout": 0.875,
}

SMALL: Settings = {
    "data.points": 512,
    "model.regular": "pointmlp_small",
    "model.invariant": "ri_small",
    "model.head_widths": (256,),
    "model.head_dropout": 0.3,
    "train.epochs": 24,
    "train.batch_size": 32,
    "train.optimizer": "adamw",
    "train.schedule": "cosine",
    "train.learning_rate": 4e-3,
    "train.last_rate": 0.0,
    "train.warmup_fraction": 0.05,
    "train.weight_decay": 0.05,
    "train.decay_vectors": False,
    "loss.smoothing": 0.2,
    "augment.scale": (1.0, 1.0),
    "augment.stretch": (0.85, 1.18),
    "augment.shift": 0.0,
    "augment.dropout": 0.0,
    "augment.mirror": True,
    "test.passes": 1,
}

SCANS: Settings = {"augment.damage": 0.6}

# `SMALL` stays as the papers' tables use it. This is what the variant `small` and `custom` build on.
SMALL_FOR_SCANS: Settings = {
    **SMALL,
    **SCANS,
    "model.invariant": "ri_far",
    "train.epochs": 17,
    "train.optimizer": "muon",
    "train.learning_rate": 6e-3,
    "augment.stretch": (0.8, 1.25),
}

SMALL_SEGMENTER: Settings = {
    **SMALL,
    "model.decoder_width": 64,
    "model.head_widths": (64,),
    "model.head_dropout": 0.1,
    "train.batch_size": 16,
    "train.learning_rate": 6e-3,
}

_SE3_ALONE: Settings = {"model.regular": "", "model.head_widths": ()}

SE3: Settings = {
    **_SE3_ALONE,
    "data.points": 4096,
    "data.validation_fraction": 0.0,
    "model.invariant": "se3",
    "model.se3.test_frames": 2,
    "train.epochs": 500,
    "train.batch_size": 12,
    "train.optimizer": "adamw",
    "train.schedule": "one_cycle",
    "train.first_rate": 1e-4,
    "train.learning_rate": 1e-2,
    "train.last_rate": 1e-8,
    "train.warmup_fraction": 0.02,
    "train.weight_decay": 1e-4,
    "train.clip_norm": 100.0,
    "loss.smoothing": 0.2,
    "loss.smooth_others_only": False,
    "augment.scale": (0.9, 1.1),
    "augment.stretch": (1.0, 1.0),
    "augment.shift": 0.0,
    "augment.jitter": 0.005,
    "augment.mirror": True,
    "test.passes": 50,
}

SE3_SEGMENTER: Settings = {
    **SE3,
    "model.invariant": "se3_segmenter",
    "model.se3.train_frames": 4,
    "model.se3.test_frames": 4,
    "model.se3.drop_path": 0.5,
    "train.epochs": 150,
    "train.batch_size": 32,
    "train.first_rate": 5e-4,
    "train.learning_rate": 5e-3,
    "train.last_rate": 5e-7,
    "train.warmup_fraction": 0.05,
    "augment.scale": (1.0, 1.0),
    "augment.mirror": False,
    "test.passes": 1,
}

SE3_SMALL: Settings = {
    **SMALL,
    **_SE3_ALONE,
    "model.invariant": "se3_small",
    "model.se3.drop_path": 0.0,
    "train.epochs": 12,
    "train.batch_size": 16,
    "train.learning_rate": 1e-2,
    "augment.stretch": (0.9, 1.1),
    "augment.mirror": False,
}

SE3_FRAMES: dict[str, Settings] = {
    "standard": {"model.se3.frames": "none"},
    "monte_carlo": {"model.se3.frames": "random"},
    "global_pca": {"model.se3.frames": "global", "model.se3.train_frames": 1, "model.se3.test_frames": 1},
    "fixed_axis": {"model.se3.frames": "pca_up"},
    "mixed_frames": {"model.se3.train_frames": 0},
}

ROTATED: dict[str, Settings] = {
    family: {"augment.rotation": family, "train.epochs": 300} for family in ("up", "k90", "k45", "so3")
}

# What every classification benchmark offers.
VARIANTS: dict[str, Settings] = {
    "small": SMALL_FOR_SCANS,
    "scans": SCANS,
    "regular": {"model.invariant": ""},
    "invariant": RI_BASELINE,
    "pointbert": {**_ADAM, "model.regular": "pointbert"},
    "dgcnn": {**_ADAM, "model.regular": "dgcnn"},
    "frozen": {**FROZEN, "model.regular": "pointgpt_s", "model.invariant": "riconvpp", "data.normals": "given"},
    **ROTATED,
}
