"""Fitting the default head to a trained network, on validation shapes."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from composite_jax.answers.any_pose import AnyPose, Weights
from composite_jax.answers.evidence import Evidence
from composite_jax.answers.mixture import UNCALIBRATED, Mixture
from composite_jax.data.augment import Augmentation
from composite_jax.data.dataset import Split
from composite_jax.data.splits import held_out
from composite_jax.evaluation.evaluator import Evaluator
from composite_jax.log import logger
from composite_jax.models.network import Network, Variables
from composite_jax.parallel import cluster
from composite_jax.tasks import Task
from composite_jax.training.pose_scoring import new_scorer, train_scorer

_DOUBTED_SHARE = 0.03  # Of the shapes in a pose of training. Each costs a search, and may be turned the wrong way.
_CAUGHT_SHARE = 0.95  # Of randomly rotated shapes at least, also if some validation shapes lie askew themselves.
_HOPELESS_SHARE = 0.6  # If that means doubting more of them, the data has no pose of its own.
# How much the poses of training, quarter turns and random poses count, for whole shapes and for scans of them.
_SHARES, _SCAN_SHARES = (0.8, 0.1, 0.1), (0.35, 0.0, 0.15)
_MOST_SHAPES, _STEPS = 1000, 300
_PRIOR = Mixture(np.float32(2), np.float32(0.1), np.float32(1))  # type: ignore[arg-type]


class _Trial(NamedTuple):
    """The `evidence` on validation shapes in one condition, their right `targets`, and the `share` that it counts."""

    evidence: Evidence
    targets: Any
    share: float


def unfitted_any_pose(network: Network, augmentation: Augmentation) -> AnyPose:
    """Returns the joint head's answer in arrays of the final shapes, so that evaluation is compiled only once."""
    ignores_pose = augmentation.rotation == "so3" or all(map(network.module.ignores_pose, network.module.branches))
    return AnyPose(None if ignores_pose else new_scorer(len(network.task.class_names), 0))


def fit_any_pose(
    evaluator: Evaluator, variables: Variables, shapes: Split, held: Split, augmentation: Augmentation, seed: int
) -> AnyPose:
    """Trains the pose scorer on `shapes`, and sets its threshold and the mixture on the `held` ones."""
    network, calibrates = evaluator.network, len(held) > 0
    head = unfitted_any_pose(network, augmentation)
    if not calibrates:
        logger.warning("There are no validation shapes, so probabilities are not calibrated.")
        # The threshold needs only shapes that are new to the scorer.
        rows = held_out(shapes.categories, [""] * len(shapes), np.ones(len(shapes), bool), 0.1)
        shapes, held = shapes.subset(np.delete(np.arange(len(shapes)), rows)), shapes.subset(rows)
        held = held if len(held) else shapes
    held, families = held.thinned(_MOST_SHAPES), [augmentation.rotation]
    if head.scorer is not None:
        logger.info("Learning to recognise the poses of training.")
        head = AnyPose(
            cluster.from_leader(lambda: train_scorer(shapes, augmentation, len(network.task.class_names), seed))
        )
        families += ["k90", "so3"]
    elif not calibrates:
        return head
    doubting = Weights(variables, head).with_threshold(np.inf)
    seen = [_trial(evaluator, doubting, held, *pair) for pair in zip(families, _SHARES, strict=False)]
    if head.scorer is not None:
        usual, rotated = (trial.evidence.familiarity[:, 0] for trial in (seen[0], seen[-1]))
        threshold = _threshold(usual, rotated)
        if (usual < threshold).mean() > _HOPELESS_SHARE:
            logger.info("The shapes share no pose, so none will be re-posed.")
            threshold, seen, families = -np.inf, seen[:1], families[:1]
        head = head._replace(threshold=np.float32(threshold))
    if not calibrates:
        return head
    if augmentation.damage:
        scans = _scanned(held, augmentation, seed)
        seen += [
            _trial(evaluator, doubting, scans, *pair) for pair in zip(families, _SCAN_SHARES, strict=False) if pair[1]
        ]
    trials = jax.tree.map(lambda *parts: np.stack(parts), *seen)
    evidence = trials.evidence._replace(doubted=trials.evidence.familiarity[..., 0] < head.threshold)
    mixture = jax.jit(_fit_mixture, static_argnums=0)(network.task, trials._replace(evidence=evidence), held.categories)
    return head._replace(mixture=jax.device_get(mixture))


def _trial(evaluator: Evaluator, weights: Weights, shapes: Split, family: str, share: float) -> _Trial:
    network = evaluator.network
    targets = shapes.read(lambda columns: network.task.targets(network.seen(columns)))
    return _Trial(evaluator.evidence(weights, shapes, family), network.task.sampled(targets, 1), share)


def _scanned(shapes: Split, augmentation: Augmentation, seed: int) -> Split:
    """Returns the shapes, each damaged as in training."""
    whole, always = shapes.take(np.arange(len(shapes))), dataclasses.replace(augmentation, damage=1.0)
    keys, count = jax.random.split(jax.random.key(seed), len(shapes)), whole.per_point.points.shape[1]
    clouds = jax.device_get(jax.jit(always.batch, static_argnums=2)(keys, whole.per_point, count))
    return Split(whole._replace(per_point=clouds), shapes.names, np.arange(len(shapes)))


def _threshold(usual: Array, rotated: Array) -> float:
    """Returns the threshold, from the familiarity `[S]` of validation shapes in usual poses and in random ones."""
    # One new shape in S + 1 falls below even the lowest of S, so a few shapes cannot place so small a share.
    enough = (len(usual) + 1) * _DOUBTED_SHARE >= 1
    return float(max(np.quantile(usual, _DOUBTED_SHARE) if enough else -np.inf, np.quantile(rotated, _CAUGHT_SHARE)))


def _fit_mixture(task: Task, trials: _Trial, categories: Array) -> Mixture:
    """Returns the likeliest mixture under a Gaussian prior, which keeps it near the joint head if shapes are few."""

    def surprise(mixture: Mixture, evidence: Evidence, targets: Array) -> Array:
        chances = task.probabilities(mixture.logits(evidence), categories)
        return task.mean(-jnp.log(jnp.take_along_axis(chances, targets[..., None], -1)[..., 0] + 1e-9), targets)

    def objective(mixture: Mixture) -> Array:
        prior = jax.tree.map(lambda now, first, pull: pull * ((now - first) ** 2).sum(), mixture, UNCALIBRATED, _PRIOR)
        surprises = jax.vmap(surprise, (None, 0, 0))(mixture, trials.evidence, trials.targets)
        return jnp.average(surprises, weights=trials.share) + sum(prior) / len(categories)

    optimizer = optax.adam(optax.cosine_decay_schedule(0.05, _STEPS))

    def step(_: Array, state: tuple[Mixture, optax.OptState]) -> tuple[Mixture, optax.OptState]:
        updates, moments = optimizer.update(jax.grad(objective)(state[0]), state[1])
        return optax.apply_updates(state[0], updates), moments  # type: ignore[return-value]

    return lax.fori_loop(0, _STEPS, step, (UNCALIBRATED, optimizer.init(UNCALIBRATED)))[0]
