"""Every setting with its default, and how a config file's name and variants become one locked config."""

import math
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from composite_jax.errors import InputError, choose

Settings = Mapping[str, Any]

NO_AUGMENTATION: Settings = {
    "scale": (1.0, 1.0),
    "stretch": (1.0, 1.0),
    "shift": 0.0,
    "jitter": 0.0,
    "dropout": 0.0,
    "mirror": False,
    "rotation": "none",
    "damage": 0.0,
}

# docs/configs.md explains each of these. A new one also needs an entry in `runs.migrations.ADDED_SETTINGS`.
_DEFAULTS = {
    "name": "run",
    "seed": 0,
    "data": {
        "name": "modelnet40",
        "path": "",
        "task": "auto",
        "points": 1024,
        "kept_points": 1024,
        "normals": "auto",
        "drop_strays": True,
        "scalars": "",
        "part_labels": "",
        "up_axis": "auto",
        "test_fraction": 0.2,
        "validation_fraction": 0.05,
        "min_validation": 0,
    },
    "augment": NO_AUGMENTATION,
    "model": {
        "regular": "pointmlp_elite",
        "invariant": "ri_baseline",
        "regular_weights": "",
        "invariant_weights": "",
        "regular_up_axis": "auto",
        "frozen": False,
        "use_size": True,
        "fusion": "concatenate",
        "branch_head_widths": (),
        "head_widths": (512, 256),
        "head_dropout": 0.5,
        "decoder_width": 128,
        "use_category": False,
        "se3": {"frames": "pca", "train_frames": 2, "test_frames": 4, "drop_path": 0.2},
    },
    "loss": {"joint": 1.0, "regular": 1.0, "invariant": 1.0, "smoothing": 0.0, "smooth_others_only": False},
    "train": {
        "epochs": 150,
        "batch_size": 32,
        "min_steps_per_epoch": 1,
        "balance": 0.0,
        "optimizer": "adam",
        "schedule": "steps",
        "learning_rate": 1e-3,
        "first_rate": 0.0,
        "last_rate": 0.0,
        "warmup_fraction": 0.0,
        "weight_decay": 0.0,
        "decay_vectors": True,
        "clip_norm": 0.0,
        "kernels": "auto",
        "precision": "float32",
        "accumulate": 1,
        "rematerialise": False,
        "shard_state": False,
        "checkpoint_minutes": 5.0,
        "start_from": "",
    },
    "test": {"rotations": "none,so3", "passes": 1},
}

_POSITIVE = (
    "model.decoder_width",
    "test.passes",
    "train.batch_size",
    "train.accumulate",
    "train.learning_rate",
)
_FRACTIONS = (
    "data.test_fraction",
    "data.validation_fraction",
    "model.se3.drop_path",
    "augment.dropout",
    "model.head_dropout",
    "loss.smoothing",
    "train.warmup_fraction",
)


def make_config(settings: Settings, variants: Mapping[str, Settings] | None = None, chosen: str = "") -> ConfigDict:
    """Applies `settings` and then the comma-separated `chosen` variants to the defaults. Keys are dotted paths."""
    config = ConfigDict(_DEFAULTS).lock()
    names = [name for name in chosen.split(",") if name]
    for changes in [settings, *(choose("config variant", name, variants or {}) for name in names)]:
        try:
            config.update_from_flattened_dict(dict(changes))
        except (KeyError, TypeError) as error:
            raise InputError(f"Bad setting: {error.args[0]}") from error
    return config


def load_config(name: str) -> ConfigDict:
    """Reads `path/to/file.py[:variants]`, or a bundled config given as `NAME` or `configs/NAME.py`."""
    file, _, variant = name.rpartition(":") if ":" in Path(name).name else (name, "", "")
    path = Path(file)
    if not (path.suffix == ".py" and path.is_file()):
        if path.parent not in (Path(), Path("configs")):
            raise InputError(f"There is no config file {file}.")
        path = choose("config", path.stem, bundled_configs())
    return _read_config(path, variant)


def _read_config(path: Path, variant: str) -> ConfigDict:
    get_config = runpy.run_path(str(path)).get("get_config")
    if get_config is None:
        raise InputError(f"{path} is not a config: it has no function get_config.")
    config = get_config(variant) if variant else get_config()
    config.name = "-".join([path.stem, *filter(None, variant.split(","))])
    return config


def bundled_configs() -> dict[str, Path]:
    """Returns the config files by name. A wheel holds them inside the package, and a checkout beside it."""
    package = Path(__file__).parent
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def flatten(config: Any, prefix: str = "") -> dict[str, Any]:
    """Returns the settings of a config, or of its JSON form, by dotted path."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, dict | ConfigDict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = tuple(value) if isinstance(value, list) else value
    return flat


def chosen_settings(config: ConfigDict) -> list[str]:
    """Returns the keys in which a config differs from the bundled one of its name, or else from the defaults."""
    name, *variants = config.name.split("-")
    try:
        recipe = _read_config(choose("config", name, bundled_configs()), ",".join(variants))
    except InputError:
        recipe = make_config({})
    untouched = flatten(recipe)
    return [key for key, value in flatten(config).items() if value != untouched.get(key)]


def validate(config: ConfigDict) -> None:
    """Refuses numbers that are out of range. Names are checked where they are looked up."""
    flat = flatten(config)
    numbers = {key: value for key, value in flat.items() if isinstance(value, int | float)}
    rules = [
        *((key, 0 <= value < math.inf, "be finite and not negative") for key, value in numbers.items()),
        *((key, value < 2**31, "be below 2^31") for key, value in numbers.items() if key != "seed"),
        ("seed", config.seed < 2**63, "be below 2^63"),
        *(
            (key, all(isinstance(width, int) and 0 < width < 2**31 for width in flat[key]), "hold positive integers")
            for key in ("model.head_widths", "model.branch_head_widths")
        ),
        *((key, flat[key] > 0, "be positive") for key in _POSITIVE),
        *((key, 0 <= flat[key] < 1, "be at least 0 and below 1") for key in _FRACTIONS),
        *(
            (key, _is_range(flat[key]), "be a positive range (low, high)")
            for key in ("augment.scale", "augment.stretch")
        ),
        (
            "train.epochs",
            config.train.epochs > 0 or config.train.schedule == "adaptive",
            "be positive unless train.schedule is adaptive",
        ),
        ("augment.damage", config.augment.damage <= 1, "be at most 1"),
        ("train.batch_size", config.train.batch_size > 1, "be 2 or more, for batch norm"),
    ]
    for key, holds, demand in rules:
        if not holds:
            raise InputError(f"config.{key} must {demand}, but is {flat[key]}.")


def _is_range(ends: tuple) -> bool:
    return len(ends) == 2 and all(isinstance(end, int | float) for end in ends) and 0 < ends[0] <= ends[1] < math.inf
