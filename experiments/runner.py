"""Trains the runs behind a table, and prints their scores beside the published ones."""

import dataclasses
import hashlib
import json
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

import composite_jax as cj
from composite_jax import recipes
from composite_jax.config import flatten, make_config
from composite_jax.models.composite import BRANCHES

# The published checkpoints that some rows start from.
PUBLISHED = ("pointbert", "pointgpt_s", "pointgpt_b", "pointgpt_l", "riconvpp")
_DEFAULTS = flatten(make_config({}))
_LATER_KEYS = (
    "data.task",
    "data.test_fraction",
    "data.drop_strays",
    "augment.damage",
    "model.use_size",
    "train.start_from",
)
_ADDED_SINCE_FORMAT_2 = {key: _DEFAULTS[key] for key in _LATER_KEYS}
_SMALL_BACKBONES = {
    "pointmlp": "pointmlp_small",
    "pointbert": "pointbert_small",
    "pointgpt": "pointgpt_small",
    "dgcnn": "dgcnn_small",
    "ri": "ri_small",
}


class Row(NamedTuple):
    """One run and its scores.

    Attributes:
        label: what the paper calls it.
        config: a config's name with variants, or empty for a figure that is only quoted.
        published: by rotation family, in percent; None where the paper gives no number.
        settings: changes to the config.
        score: which of the results.
        pretrained: the branches that start from published weights.
        frames: how many frames to test with, if not the run's own number.
    """

    label: str
    config: str
    published: Mapping[str, float | None]
    settings: Mapping[str, Any] = {}
    score: str = "accuracy"
    pretrained: tuple[str, ...] = ()
    frames: int | None = None


@dataclasses.dataclass(frozen=True)
class Runner:
    """A run's folder is named after its settings, so that tables share runs and a repeated command resumes.

    Attributes:
        data: paths by config name. If any is given, rows of other data sets are left out.
        weights: published checkpoint files, by backbone or by `CONFIG/BACKBONE`.
        small: takes small backbones and the small recipe. Frozen ones then come from runs of their own.
    """

    workdir: Path
    seeds: Sequence[int] = (0,)
    small: bool = False
    epochs: int | None = None
    data: Mapping[str, str] = dataclasses.field(default_factory=dict)
    weights: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def table(self, rows: Sequence[Row]) -> str:
        lines = ["| Model | Score | Rotation | Measured | Published |", "|---|---|---|---|---|"]
        for row in rows:
            if self.data and row.config and _dataset(row) not in self.data:
                continue
            problem = "quoted only" if not row.config else self._missing_weights(row)
            results = [] if problem else [self.results(row, seed) for seed in self.seeds]
            for rotation, published in row.published.items():
                measured = problem or _mean_and_spread(
                    [100 * result[rotation]["heads"]["joint"][row.score] for result in results]
                )
                lines.append(f"| {row.label} | {row.score} | {rotation} | {measured} | {published or '-'} |")
        return "\n".join(lines)

    def config(self, row: Row, seed: int) -> ConfigDict:
        config = cj.load_config(row.config)
        config.update_from_flattened_dict(dict(row.settings))
        config.seed, config.data.path = seed, self.data.get(_dataset(row), "")
        if self.small:
            _shrink(config, _dataset(row))
        if self.epochs and not config.model.frozen:
            config.train.epochs = self.epochs
        for branch in row.pretrained:
            if not self.small:
                config.model[f"{branch}_weights"] = self._weights(row, config.model[branch])
            elif config.model.frozen:
                alone = Row(
                    "",
                    f"{_dataset(row)}:{branch}",
                    {},
                    {"data.name": config.data.name, f"model.{branch}": config.model[branch]},
                )
                config.model[f"{branch}_weights"] = str(self._trained(self.config(alone, seed)))
        return config

    def results(self, row: Row, seed: int) -> dict[str, Any]:
        folder = self._trained(self.config(row, seed))
        if row.frames is None:
            return json.loads((folder / "results.json").read_text())
        file = folder / f"results-{row.frames}-frames.json"
        if not file.exists():
            file.write_text(json.dumps(cj.evaluate(folder, frames=row.frames)))
        return json.loads(file.read_text())

    def _trained(self, config: ConfigDict) -> Path:
        settings = {key: value for key, value in flatten(config).items() if key != "name"}
        # A setting that later versions added must not rename the folders of finished runs.
        settings = {key: value for key, value in settings.items() if _ADDED_SINCE_FORMAT_2.get(key) != value}
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]
        parts = [config.data.name, config.model.regular, config.model.invariant, f"seed{config.seed}", digest]
        folder = self.workdir.absolute() / "-".join(filter(None, parts))
        if not (folder / "results.json").exists():
            cj.train(config, folder)
        return folder

    def _weights(self, row: Row, backbone: str) -> str:
        family = next(name for name in PUBLISHED if backbone.startswith(name))
        return self.weights.get(f"{_dataset(row)}/{family}", self.weights.get(family, ""))

    def _missing_weights(self, row: Row) -> str:
        if self.small:
            return ""
        model = self.config(row, 0).model
        missing = [model[branch] for branch in row.pretrained if not model[f"{branch}_weights"]]
        return f"needs --weights for {' and '.join(missing)}" if missing else ""


def _dataset(row: Row) -> str:
    return row.config.partition(":")[0]


def _shrink(config: ConfigDict, dataset: str) -> None:
    """Takes the data set's small recipe, and keeps what the row is about."""
    before = flatten(config)
    is_se3 = config.model.invariant.startswith("se3")
    small = flatten(cj.load_config(f"{dataset}:{'se3_small' if is_se3 and dataset != 'dfaust' else 'small'}"))
    # The papers train on clean shapes, so the tables leave out what `small` does for the sake of scans.
    small |= {"augment.damage": 0.0} | (dict(recipes.SMALL) if small["model.invariant"] == "ri_far" else {})
    kept = (
        "seed",
        "data.name",
        "data.path",
        "data.scalars",
        "augment.rotation",
        "model.fusion",
        "model.branch_head_widths",
        "model.se3.frames",
        "model.se3.train_frames",
        "model.se3.test_frames",
        "loss.joint",
        "loss.regular",
        "loss.invariant",
    )
    small |= {key: before[key] for key in kept}
    for key in (f"model.{branch}" for branch in BRANCHES if not is_se3):
        small[key] = next((ours for family, ours in _SMALL_BACKBONES.items() if before[key].startswith(family)), "")
    config.update_from_flattened_dict(small | (dict(recipes.FROZEN) if before["model.frozen"] else {}))


def _mean_and_spread(values: list[float]) -> str:
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{spread}"
