"""`train`: from a config to a finished run folder."""

import dataclasses
import os
from pathlib import Path

from ml_collections import ConfigDict

from composite_jax.answers.any_pose import AnyPose, Weights
from composite_jax.config import flatten, load_config, make_config, validate
from composite_jax.data.augment import Augmentation
from composite_jax.data.copies import originals
from composite_jax.data.dataset import Role
from composite_jax.evaluation.evaluator import Evaluator, rotation_names
from composite_jax.evaluation.results import Results, results_table, score_test
from composite_jax.models.build import OwnBackbones, build_network
from composite_jax.models.network import Variables
from composite_jax.parallel.gpus import mention_unused_gpu
from composite_jax.runs import buckets
from composite_jax.runs.writer import RunWriter
from composite_jax.tasks import Classification
from composite_jax.training.calibration import fit_any_pose
from composite_jax.training.devices import check_devices, settle_kernels
from composite_jax.training.loop import Loop, steps_per_epoch
from composite_jax.training.novelty_fitting import fit_known
from composite_jax.training.plan import Plan, make_plan
from composite_jax.training.pretrained import with_earlier_run, with_pretrained
from composite_jax.training.size_fitting import fit_sizes
from composite_jax.training.step import build_step


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run. `results` is what `evaluate` returns, and printing the run gives its `main_score` as a table."""

    workdir: Path | str
    results: Results
    main_score: str

    def __str__(self) -> str:
        if not self.results:
            return f"Trained {self.workdir}. There were no test shapes."
        return results_table(self.results, self.main_score)


def train(
    config: str | ConfigDict,
    workdir: str | os.PathLike | None = None,
    backbones: OwnBackbones = None,
    start_from: str | os.PathLike | None = None,
) -> Run:
    """Trains, or resumes, and then scores the best checkpoint on the test shapes.

    Args:
        config: a name such as `modelnet40:small`, a file, or what `load_config` returns.
        workdir: the run folder, which may be a bucket's URL; by default `runs/NAME`.
        backbones: modules of your own, under the names that the config's `model` uses.
        start_from: a run whose weights a new one starts with. It replaces the config's `train.start_from`.
    """
    config = load_config(config) if isinstance(config, str) else config
    if start_from:
        config = make_config(flatten(config) | {"train.start_from": os.fspath(start_from)})
    workdir = os.fspath(workdir or Path("runs", config.name))
    validate(config)
    rotation_names(config.test.rotations)
    rotation_names(config.augment.rotation)
    mention_unused_gpu()
    check_devices(config.train)
    return _carry_out(make_plan(config, workdir), workdir, backbones)


def _carry_out(plan: Plan, workdir: str, backbones: OwnBackbones) -> Run:
    config, info, dataset, roles = plan.config, plan.info, plan.dataset, plan.roles
    network = build_network(config.model, config.data.points, info, backbones)
    if not plan.resumes:
        network.task.check_trainable()
    settle_kernels(config.train.kernels, network.module)
    if config.train.kernels == "xla":
        network = dataclasses.replace(network, module=network.module.clone(implementation="xla"))
    shapes, validation, test = (
        network.task.adopt(dataset.select(roles == role), dataset.info)[1]
        for role in (Role.TRAIN, Role.VALIDATION, Role.TEST)
    )
    augmentation = Augmentation(**config.augment, up_axis=info.up, implementation=config.train.kernels)
    step = build_step(config.train, config.loss, network, augmentation, steps_per_epoch(config.train, len(shapes)))
    evaluator = Evaluator(network, info.up)
    loop = Loop(config.train, config.seed, step, evaluator, shapes, validation)

    def start_from(variables: Variables) -> Variables:
        if config.train.start_from:
            variables = with_earlier_run(variables, config.train.start_from, config.model, network)
        return with_pretrained(variables, config.model)

    with RunWriter(workdir, plan.record(), plan.memory, plan.resumes) as writer:
        loop.run(writer, start_from)
        variables, fitted, known = writer.best_weights()
        if fitted:
            any_pose = AnyPose.from_state(fitted)
        else:
            any_pose = fit_any_pose(evaluator, variables, shapes, validation, step, config.seed)
            if config.model.use_size and isinstance(network.task, Classification):
                any_pose = any_pose._replace(sizes=fit_sizes(shapes, len(info.class_names)))
        weights = Weights(variables, any_pose)
        if not known:
            writer.add_any_pose(any_pose, fit_known(evaluator, weights, shapes, validation, augmentation, config.seed))

        from composite_jax.evaluation.report import prepare_report  # Training starts sooner without Matplotlib.

        copies = originals(dataset.fingerprints[test.rows], plan.memory["fingerprints"]) >= 0
        scored = score_test(evaluator, weights, test, copies, rotation_names(config.test.rotations), config.test.passes)
        writer.finish(prepare_report(evaluator, weights, test, info, scored), scored.results)
    return Run(workdir if buckets.is_bucket(workdir) else Path(workdir), scored.results, network.task.main_score)
