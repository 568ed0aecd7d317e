"""Scoring a model on a split, in the stored pose or under random rotations."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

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
from composite_jax.models.network import Batch, Network, Variables
from composite_jax.run_folder import read_run
from composite_jax.training.metrics import classification_scores, segmentation_scores

Results = dict[str, dict[str, Any]]


class Evaluator:
    """Scores every head. Each shape counts once, and its rotation depends only on its place in the split."""

    def __init__(self, network: Network, info: DataInfo) -> None:
        self._network, self._info = network, info
        self._inference = Inference(self._labels)

    def __call__(self, variables: Variables, split: Split, rotation: str = "none", passes: int = 1) -> dict[str, Any]:
        """The joint head's scores, with the number of `shapes` and each head's scores under `heads`.

        Logits are averaged over `passes`, each with its own rotation and, where they are sampled, its own frames.
        """
        keys = jax.random.split(jax.random.key(0), (len(split), passes))
        rotations = np.asarray(jax.vmap(jax.vmap(lambda k: geometry.sample_rotation(k, rotation, self._info.up)))(keys))
        examples = (example | {"rotations": rotations[row], "row": row} for row, example in enumerate(split))
        results = self._inference(variables, examples)
        predicted = list(tqdm(results, f"Evaluating ({rotation})", len(split), leave=False, unit="shape", disable=None))
        heads = {
            head: self._scores(split, np.stack([labels[head] for labels in predicted]))
            for head in ("joint", "regular", "invariant")
            if head in predicted[0]
        }
        return {**heads["joint"], "shapes": len(split), "heads": heads}

    def _labels(self, variables: Variables, batch: Batch) -> dict[str, Array]:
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
        return {name: chances.argmax(-1) for name, chances in heads.items()}

    def _scores(self, split: Split, predicted: np.ndarray) -> dict[str, Any]:
        labels, info = split.column("labels"), self._info
        if info.segments:
            return segmentation_scores(split.column("parts"), predicted, labels, info.part_offsets, info.class_names)
        return classification_scores(labels, predicted, info.outputs)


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
) -> Results:
    """Scores a run's best checkpoint on test shapes, by rotation family.

    Args:
        workdir: the run folder.
        data: a folder or an archive; by default, the run's own data.
        rotations: any of `none`, `up`, `k90`, `k45` and `so3`; by default, the config's `test.rotations`.
        backbones: the modules of your own that the run was trained with.
    """
    config, info = read_run(Path(workdir))
    names = rotation_names(rotations or config.test.rotations)
    with Checkpoints(Path(workdir)) as checkpoints:
        variables = checkpoints.variables(checkpoints.best)
    path = str(data or config.data.path)
    dataset = prepare_dataset(config.data.name, path, info.preprocessor, config.data.up_axis, config.data.part_labels)
    if not len(dataset.test):
        raise InputError(f"{path} has no test shapes.")
    test = _with_labels_of(info, dataset.info, dataset.test)
    evaluator = Evaluator(build_network(config, info, backbones), info)
    return {name: evaluator(variables, test, name, config.test.passes) for name in names}


def _parts(info: DataInfo) -> tuple:
    return info.part_offsets, info.part_labels, info.class_names


def _with_labels_of(run: DataInfo, data: DataInfo, split: Split) -> Split:
    """Renumbers the split's classes by name, since other data may list them differently."""
    labels = split.arrays["labels"]
    unknown = sorted({data.class_names[label] for label in np.unique(labels)} - set(run.class_names))
    if unknown:
        raise InputError(f"The data has classes that the run was not trained on: {', '.join(unknown)}.")
    if (run.segments or data.segments) and _parts(run) != _parts(data):
        raise InputError("The data's classes and parts are not the ones that the run was trained on.")
    numbers = np.array([run.class_names.index(name) if name in run.class_names else -1 for name in data.class_names])
    return dataclasses.replace(split, arrays=split.arrays | {"labels": numbers[labels].astype(np.int32)})
