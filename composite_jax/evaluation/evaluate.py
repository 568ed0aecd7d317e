"""`evaluate`: a run's scores on its own test shapes or on other data."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from composite_jax.data.copies import originals
from composite_jax.data.dataset import Dataset, Role
from composite_jax.data.loading import load_dataset
from composite_jax.data.memory import remember
from composite_jax.errors import InputError
from composite_jax.evaluation.damage import damage_names
from composite_jax.evaluation.evaluator import Evaluator, rotation_names
from composite_jax.evaluation.recall import OwnData
from composite_jax.evaluation.results import Results, copies_note, score_damage, score_test
from composite_jax.inference.trained import open_run
from composite_jax.log import logger
from composite_jax.models.build import OwnBackbones, build_network


def evaluate(
    workdir: str | os.PathLike,
    data: str | os.PathLike | None = None,
    rotations: str | Sequence[str] | None = None,
    backbones: OwnBackbones = None,
    frames: int | None = None,
    damage: str | Sequence[str] = (),
) -> Results:
    """Scores a run's best checkpoint on test shapes, by rotation family.

    Args:
        workdir: the run folder.
        data: a folder or an archive; by default, the run's own data. Other data without a test split is scored whole,
            less the shapes that the run was trained on.
        rotations: any of `none`, `up`, `k90`, `k45` and `so3`; by default, the config's `test.rotations`.
        backbones: the modules of your own that the run was trained with.
        frames: how many an SE(3) network takes; by default, the config's `model.se3.test_frames`.
        damage: kinds of damage, or `scans`, `modelnet_c` or `all`. Each rotation gets their scores under `damage`.
    """
    config, info, weights = open_run(workdir)
    config.model.se3.test_frames = frames or config.model.se3.test_frames
    names, kinds = rotation_names(rotations or config.test.rotations), damage_names(damage)
    own = OwnData.of_run(workdir, config.data, info)
    dataset = load_dataset(own.request._replace(path=os.fspath(data)) if data else own.request)
    chosen, copies = _test_shapes(dataset, own, os.fspath(data or ""))

    network = build_network(config.model, config.data.points, info, backbones)
    task, test = network.task.adopt(dataset.select(chosen), dataset.info)
    evaluator = Evaluator(network, info.up, task)
    results = score_test(evaluator, weights, test, copies, names, config.test.passes).results
    if kinds:
        for name, scores in score_damage(evaluator, weights, test, info, kinds, names, config.test.passes).items():
            results[name]["damage"] = scores
    if note := copies_note(results[names[0]], task.main_score):
        logger.warning(note)
    return results


def _test_shapes(dataset: Dataset, own: OwnData, path: str) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns a mask of the shapes to score, and which of those are copies of training shapes, if that is known.

    `path` is where the user asked for the data, or empty for the run's own.
    """
    roles, given = own.roles(dataset), dataset.given_roles
    chosen = given == given.max() if roles is None else roles == Role.TEST
    memory = own.memory() if roles is None or own.stored else remember(dataset, roles)._asdict()
    copies = None if memory is None else originals(dataset.fingerprints, memory["fingerprints"]) >= 0
    name, is_whole = path or own.request.path, roles is None and given.max() == Role.TRAIN
    if is_whole and (not path or (copies is None and _overlap(path, own.request.path))):
        raise InputError(f"{name} has changed, so its test shapes may have been trained on. Pass new shapes as --data.")
    if copies is None:
        logger.warning(
            f"This run's format has no memory of its training shapes, and they are no longer at {own.request.path}. "
            f"Any of them in {name} are scored too. Repeat its train command on its own data to add the memory."
        )
    elif is_whole and copies.any():
        if copies.all():
            raise InputError(f"The run was trained on every shape in {name}. Pass new shapes as --data.")
        first = dataset.names[copies.argmax()]
        logger.warning(
            f"Left out {copies.sum():,} of {len(copies):,} shapes that the run was trained on, such as {first}."
        )
        chosen = ~copies
    if not chosen.any():
        raise InputError(f"{name} has no test shapes.")
    return chosen, None if copies is None else copies[chosen]


def _overlap(first: str, second: str) -> bool:
    a, b = (Path(path).expanduser().resolve() for path in (first, second))
    return bool(second) and (a.is_relative_to(b) or b.is_relative_to(a))
