"""Scoring a model on a split, in the stored pose or under random rotations."""

import dataclasses
import functools
import operator
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from composite_jax import geometry
from composite_jax.answers.any_pose import HEAD, HEADS, Model
from composite_jax.answers.evidence import Evidence, turned
from composite_jax.data.dataset import DataInfo, Split
from composite_jax.data.prepare import prepare_dataset
from composite_jax.errors import InputError, choose
from composite_jax.evaluation.metrics import calibration_error, classification_scores, segmentation_scores
from composite_jax.inference.trained import open_run
from composite_jax.models.build import OwnBackbones, build_network
from composite_jax.models.network import Batch, Network
from composite_jax.parallel.devices import Inference

Results = dict[str, dict[str, Any]]
SAMPLED_POINTS = 64


class Predictions(NamedTuple):
    """`labels` `[S]` or `[S, P]` by head; the default head's probability of its answer; `unfamiliar` poses `[S]`."""

    labels: dict[str, Any]
    confidence: Any
    unfamiliar: Any


class Evaluator:
    """Scores every head. Each shape counts once, and its rotation depends only on its place in the split."""

    def __init__(self, network: Network, info: DataInfo) -> None:
        self.network, self._info = network, info
        self._inference = Inference(self._answer)

    def __call__(self, model: Model, split: Split, rotation: str = "none", passes: int = 1) -> dict[str, Any]:
        return self.scores(split, self.predict(model, split, rotation, passes))

    def predict(self, model: Model, split: Split, rotation: str, passes: int) -> Predictions:
        """Logits are averaged over `passes`, each with its own rotation and, where they are sampled, its own frames."""
        return self._collect("predictions", model, split, self._rotations(split, rotation, passes))

    def evidence(self, model: Model, split: Split, rotation: str) -> Evidence:
        """For a segmenter, at each shape's first `SAMPLED_POINTS`."""
        return self._collect("evidence", model, split, self._rotations(split, rotation, 1))

    def scores(self, split: Split, predictions: Predictions) -> dict[str, Any]:
        """The default head's scores, with the number of `shapes` and each head's scores under `heads`."""
        heads = {head: self._scores(split, predictions.labels[head]) for head in HEADS if head in predictions.labels}
        right = predictions.labels[HEAD] == split.column("parts" if self._info.segments else "labels")
        return {
            **heads[HEAD],
            "calibration_error": calibration_error(predictions.confidence, right),
            "unfamiliar_poses": float(predictions.unfamiliar.mean()),
            "shapes": len(split),
            "heads": heads,
        }

    def tilted(self, model: Model, split: Split, degrees: float) -> dict[str, Any]:
        """Scores after turning each shape by that angle about an axis of its own."""
        axes = np.random.default_rng(0).normal(size=(len(split), 1, 3))
        return self.scores(split, self._collect("predictions", model, split, np.asarray(_tilts(axes, degrees))))

    def _rotations(self, split: Split, family: str, passes: int) -> np.ndarray:
        return np.asarray(sample_rotations((len(split), passes), family, self._info.up))

    def _collect(self, wanted: str, model: Model, split: Split, rotations: np.ndarray) -> Any:
        def example(row: int) -> dict[str, Any]:
            return split.take(row) | {"rotations": rotations[row], "row": row}

        return self._inference.over_all(model, example, len(split), "Evaluating", operator.itemgetter(wanted))

    def _answer(self, model: Model, batch: Batch) -> dict[str, Any]:
        (variables, head), network = model, self.network
        rotations = batch["rotations"].swapaxes(0, 1)
        keys = jax.random.split(jax.random.key(batch["row"][0]), len(rotations))
        passes = jax.lax.map(lambda x: head(network, variables, turned(batch, x[0]), x[1]), (rotations, keys))
        heads = {name: network.probabilities(logits.mean(0), batch) for name, logits in passes.logits.items()}
        evidence = jax.tree.map(lambda values: values[0], passes.evidence)
        if self._info.segments:
            # Every kept point is scored, also those beyond what the network takes.
            plan = jax.vmap(geometry.interpolation)(batch["points"], batch["points"][:, : network.points])
            heads = {name: jax.vmap(geometry.interpolate)(chances, plan) for name, chances in heads.items()}
            evidence = evidence._replace(votes={name: x[:, :, :SAMPLED_POINTS] for name, x in evidence.votes.items()})
        labels = {name: chances.argmax(-1) for name, chances in heads.items()}
        return {"predictions": Predictions(labels, heads[HEAD].max(-1), passes.unfamiliar[0]), "evidence": evidence}

    def _scores(self, split: Split, predicted: np.ndarray) -> dict[str, Any]:
        labels, info = split.column("labels"), self._info
        if info.segments:
            return segmentation_scores(split.column("parts"), predicted, labels, info.part_offsets, info.class_names)
        return classification_scores(labels, predicted, info.outputs)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def sample_rotations(shape: tuple[int, int], family: str, up_axis: int) -> Array:
    keys = jax.random.split(jax.random.key(0), shape)
    return jax.vmap(jax.vmap(lambda key: geometry.sample_rotation(key, family, up_axis)))(keys)


@jax.jit
def _tilts(axes: Array, degrees: float) -> Array:
    return jax.vmap(jax.vmap(lambda axis: geometry.axis_rotation(geometry.unit(axis), degrees * np.pi / 180)))(axes)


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
    config, info, model = open_run(workdir)
    config.model.se3.test_frames = frames or config.model.se3.test_frames
    names = rotation_names(rotations or config.test.rotations)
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
    return {name: evaluator(model, test, name, config.test.passes) for name in names}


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
