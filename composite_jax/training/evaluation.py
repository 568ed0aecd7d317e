"""Scoring a model on a split, in the stored pose or under random rotations."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from tqdm.auto import tqdm

from composite_jax import geometry
from composite_jax.checkpoints import Checkpoints
from composite_jax.data.dataset import DataInfo, Split
from composite_jax.data.prepare import prepare_dataset
from composite_jax.devices import Inference
from composite_jax.errors import InputError, choose
from composite_jax.models.build import OwnBackbones, build_network
from composite_jax.models.composite import BRANCHES
from composite_jax.models.network import Batch, Network, Variables
from composite_jax.run_folder import read_run
from composite_jax.training.metrics import classification_scores, segmentation_scores

Results = dict[str, dict[str, Any]]


class Predictions(NamedTuple):
    """`labels` `[S]` or `[S, P]` by head, and the joint head's probability of its answer."""

    labels: dict[str, np.ndarray]
    confidence: np.ndarray


class Evaluator:
    """Scores every head. Each shape counts once, and its rotation depends only on its place in the split."""

    def __init__(self, network: Network, info: DataInfo) -> None:
        self._network, self._info = network, info
        self._inference = Inference(self._labels)

    def __call__(self, variables: Variables, split: Split, rotation: str = "none", passes: int = 1) -> dict[str, Any]:
        return self.scores(split, self.predict(variables, split, rotation, passes))

    def predict(self, variables: Variables, split: Split, rotation: str, passes: int) -> Predictions:
        """Logits are averaged over `passes`, each with its own rotation and, where they are sampled, its own frames."""
        keys = jax.random.split(jax.random.key(0), (len(split), passes))
        return self._predict(variables, split, np.asarray(_sample_rotations(keys, rotation, self._info.up)))

    def scores(self, split: Split, predictions: Predictions) -> dict[str, Any]:
        """The joint head's scores, with the number of `shapes` and each head's scores under `heads`."""
        heads = {head: self._scores(split, labels) for head, labels in predictions.labels.items()}
        return {**heads["joint"], "shapes": len(split), "heads": heads}

    def by_angle(self, variables: Variables, split: Split, most_shapes: int = 200) -> dict[int, dict[str, Any]]:
        """Scores by the angle, in degrees, of a turn about a random axis, on an even sample of the split."""
        some = dataclasses.replace(split, rows=split.rows[:: -(-len(split) // most_shapes)])
        axes = np.random.default_rng(0).normal(size=(len(some), 3))
        turn = jax.jit(
            jax.vmap(lambda axis, angle: geometry.axis_rotation(geometry.unit(axis), angle)[None], (0, None))
        )
        return {
            degrees: self.scores(some, self._predict(variables, some, np.asarray(turn(axes, np.radians(degrees)))))
            for degrees in (0, 15, 30, 45, 90, 135, 180)
        }

    def _predict(self, variables: Variables, split: Split, rotations: np.ndarray) -> Predictions:
        examples = (example | {"rotations": rotations[row], "row": row} for row, example in enumerate(split))
        results = tqdm(
            self._inference(variables, examples), "Evaluating", len(split), leave=False, delay=1, disable=None
        )
        labels, confidence = jax.tree.map(lambda *rows: np.stack(rows), *results)
        return Predictions({head: labels[head] for head in ("joint", *BRANCHES) if head in labels}, confidence)

    def _labels(self, variables: Variables, batch: Batch) -> tuple[dict[str, Array], Array]:
        def one_pass(drawn: tuple[Array, Array]) -> dict[str, Array]:
            turned = {n: jax.vmap(geometry.rotate)(batch[n], drawn[0]) for n in ("points", "normals") if n in batch}
            return self._network.infer(variables, batch | turned, drawn[1]).heads

        rotations = batch["rotations"].swapaxes(0, 1)
        keys = jax.random.split(jax.random.key(batch["row"][0]), len(rotations))
        heads = jax.lax.map(one_pass, (rotations, keys))
        heads = {name: self._network.probabilities(logits.mean(0), batch) for name, logits in heads.items()}
        if self._info.segments:
            # Every kept point is scored, also those beyond what the network takes.
            plan = jax.vmap(geometry.interpolation)(batch["points"], batch["points"][:, : self._network.points])
            heads = {name: jax.vmap(geometry.interpolate)(chances, plan) for name, chances in heads.items()}
        return {name: chances.argmax(-1) for name, chances in heads.items()}, heads["joint"].max(-1)

    def _scores(self, split: Split, predicted: np.ndarray) -> dict[str, Any]:
        labels, info = split.column("labels"), self._info
        if info.segments:
            return segmentation_scores(split.column("parts"), predicted, labels, info.part_offsets, info.class_names)
        return classification_scores(labels, predicted, info.outputs)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _sample_rotations(keys: Array, family: str, up_axis: int) -> Array:
    return jax.vmap(jax.vmap(lambda key: geometry.sample_rotation(key, family, up_axis)))(keys)


def rotation_names(rotations: str | Sequence[str]) -> list[str]:
    """From a list or a comma-separated string."""
    names = [name.strip() for name in (rotations.split(",") if isinstance(rotations, str) else rotations)]
    for name in names:
        choose("rotation", name, geometry.ROTATIONS)
    return names


def evaluate(
    workdir: str | os.PathLike,
    data: str | os.PathLike | None = None,
    rotations: str | Sequence[str] | None = None,
    backbones: OwnBackbones = None,
    frames: int | None = None,
) -> Results:
    """Scores a run's best checkpoint on test shapes, by rotation family.

    Args:
        workdir: the run folder.
        data: a folder or an archive; by default, the run's own data. Other data without a test split is scored whole.
        rotations: any of `none`, `up`, `k90`, `k45` and `so3`; by default, the config's `test.rotations`.
        backbones: the modules of your own that the run was trained with.
        frames: how many an SE(3) network takes; by default, the config's `model.se3.test_frames`.
    """
    config, info = read_run(Path(workdir))
    config.model.se3.test_frames = frames or config.model.se3.test_frames
    names = rotation_names(rotations or config.test.rotations)
    with Checkpoints(Path(workdir)) as checkpoints:
        variables = checkpoints.variables(checkpoints.best)
    path = str(data or config.data.path)
    dataset = prepare_dataset(config.data.name, path, info.preprocessor, config.data.up_axis, config.data.part_labels)
    if not data and dataset.split_here and dataset.info.digest != info.digest:
        raise InputError(f"{path} has changed, so its test shapes may have been trained on. Pass new shapes as --data.")
    is_new = dataset.info.digest != info.digest
    test = dataset.everything() if is_new and dataset.split_here and len(dataset.train) else dataset.test
    if not len(test):
        raise InputError(f"{path} has no test shapes.")
    test = _with_labels_of(info, dataset.info, test)
    if len(info.part_offsets) == 2 and not config.model.use_category:
        info = dataclasses.replace(info, class_names=dataset.info.class_names)  # They only group the scores.
    evaluator = Evaluator(build_network(config, info, backbones), info)
    return {name: evaluator(variables, test, name, config.test.passes) for name in names}


def _with_labels_of(run: DataInfo, data: DataInfo, split: Split) -> Split:
    """Renumbers the split's classes or parts as the run does, since other data may have others, or fewer."""
    if run.segments != data.segments or (len(run.part_offsets) > 2 and run.part_offsets != data.part_offsets):
        raise InputError("The data is not labelled with the classes and parts that the run was trained on.")
    by_part = len(run.part_offsets) == 2
    key = "parts" if by_part else "labels"
    ours, theirs = (list(map(str, info.part_labels)) if by_part else info.class_names for info in (run, data))
    if unknown := sorted({theirs[number] for number in np.unique(split.arrays[key])} - set(ours)):
        raise InputError(f"The data has {key} that the run was not trained on: {', '.join(unknown)}.")
    numbers = np.array([ours.index(name) if name in ours else -1 for name in theirs], np.int32)
    return dataclasses.replace(split, arrays=split.arrays | {key: numbers[split.arrays[key]]})
