"""Settings that several config files share."""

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

RI_BASELINE: Settings = {
    "model.regular": "",
    "model.head_dropout": 0.4,
    "train.optimizer": "adam",
    "train.schedule": "steps",
    "train.learning_rate": 1e-3,
    "train.last_rate": 0.0,
    "train.weight_decay": 1e-4,
    "train.batch_size": 16,
    "loss.smoothing": 0.0,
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
    "train.epochs": 30,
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
}

ROTATED: dict[str, Settings] = {
    family: {"augment.rotation": family, "train.epochs": 300} for family in ("up", "k90", "k45", "so3")
}
