"""Fitting the default head to a trained network, on validation shapes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from composite_jax.answers.any_pose import AnyPose, Weights
from composite_jax.answers.evidence import Evidence, PoseSearch
from composite_jax.answers.mixture import UNCALIBRATED, Mixture
from composite_jax.answers.sizes import Sizes
from composite_jax.data.augment import Augmentation
from composite_jax.data.dataset import Split
from composite_jax.data.splits import held_out
from composite_jax.evaluation.evaluator import Evaluator
from composite_jax.log import logger
from composite_jax.models.network import Network, Variables
from composite_jax.parallel import cluster
from composite_jax.tasks import Task
from composite_jax.training.losses import smoothed_share
from composite_jax.training.pose_scoring import new_scorer, train_scorer
from composite_jax.training.scanned import scanned
from composite_jax.training.step import TrainStep

_DOUBTED_SHARE = 0.08  # Of the shapes in a pose of training. Each costs a search, and may be turned the wrong way.
_CAUGHT_SHARE = 0.95  # Of randomly rotated shapes at least, also if some validation shapes lie askew themselves.
_HOPELESS_SHARE = 0.6  # If that means doubting more of them, the data has no pose of its own.
_HEAD_START = np.float32(2.5)
# How much each family of poses counts, for whole shapes and for scans of them. The first stands for those of training.
_SHARES, _SCAN_SHARES = {"": 0.7, "tilt": 0.15, "k90": 0.15, "so3": 0.15}, {"": 0.2, "so3": 0.15}
_FEWEST_SHOWN, _MOST_SHAPES, _STEPS = 96, 1000, 300
_PRIOR = Mixture(np.float32(2), np.float32(0.1), np.float32(1), np.float32(0))


class _Trial(NamedTuple):
    """The `evidence` on validation shapes in one condition, their right `targets`, and the `share` that it counts."""

    evidence: Evidence
    targets: Any
    share: float


def unfitted_any_pose(network: Network, augmentation: Augmentation) -> AnyPose:
    """Returns the joint head's answer in arrays of the final shapes, so that evaluation is compiled only once."""
    ignores_pose = augmentation.rotation == "so3" or all(map(network.module.ignores_pose, network.module.branches))
    classes = len(network.task.class_names)
    return AnyPose(PoseSearch(None if ignores_pose else new_scorer(classes, 0)), sizes=Sizes.unused(classes))


def fit_any_pose(
    evaluator: Evaluator, variables: Variables, shapes: Split, held: Split, step: TrainStep, seed: int
) -> AnyPose:
    """Trains the pose scorer on `shapes`, and sets its threshold and the mixture on the `held` ones."""
    network, augmentation, calibrates = evaluator.network, step.augmentation, len(held) > 0
    head, families = unfitted_any_pose(network, augmentation), [""]
    if not calibrates:
        smoothing = smoothed_share(step.loss_settings, len(network.task.output_names))
        head = head._replace(mixture=UNCALIBRATED._replace(smoothing=np.float32(smoothing)))
        if head.search.scorer is None:
            return head
        # The threshold needs only shapes that are new to the scorer.
        rows = held_out(shapes.categories, [""] * len(shapes), np.ones(len(shapes), bool), 0.1)
        shapes, held = shapes.subset(np.delete(np.arange(len(shapes)), rows)), shapes.subset(rows)
        held = held if len(held) else shapes
    held = held.thinned(_MOST_SHAPES)
    shown = held.subset(np.arange(max(len(held), _FEWEST_SHOWN)) % len(held))  # A few are each shown in many poses.
    if head.search.scorer is not None:
        logger.info("Learning to recognise the poses of training.")
        scorer = cluster.from_leader(lambda: train_scorer(shapes, augmentation, len(network.task.class_names), seed))
        head, families = head.searching(scorer=scorer, head_start=_HEAD_START), list(_SHARES)
    doubting = Weights(variables, head).with_threshold(np.inf)
    seen = [_trial(evaluator, doubting, shown, name or augmentation.rotation, _SHARES[name]) for name in families]
    if head.search.scorer is not None:
        usual, rotated = (trial.evidence.familiarity[:, 0] for trial in (seen[0], seen[-1]))
        threshold = _threshold(usual[: len(held)], rotated)
        if (usual < threshold).mean() > _HOPELESS_SHARE:
            logger.info("The shapes share no pose, so none will be re-posed.")
            threshold, seen, families = -np.inf, seen[:1], families[:1]
        head = head.searching(threshold=np.float32(threshold))
    if not calibrates:
        return head
    if augmentation.damage:
        scans = scanned(shown, augmentation, seed)
        shares = {name: share for name, share in _SCAN_SHARES.items() if name in families}
        seen += [_trial(evaluator, doubting, scans, name or augmentation.rotation, shares[name]) for name in shares]
    trials = jax.tree.map(lambda *parts: np.stack(parts), *seen)
    evidence = trials.evidence._replace(doubted=trials.evidence.familiarity[..., 0] < head.search.threshold)
    fit = jax.jit(_fit_mixture, static_argnums=0)
    mixture = fit(network.task, trials._replace(evidence=evidence), shown.categories, len(held))
    return head._replace(mixture=jax.device_get(mixture))


def _trial(evaluator: Evaluator, weights: Weights, shapes: Split, family: str, share: float) -> _Trial:
    network = evaluator.network
    targets = shapes.read(lambda columns: network.task.targets(network.seen(columns)))
    return _Trial(evaluator.evidence(weights, shapes, family), network.task.sampled(targets, 1), share)


def _threshold(usual: Array, rotated: Array) -> float:
    """Returns the threshold, from the familiarity `[S]` of validation shapes in usual poses and in random ones."""
    # One new shape in S + 1 falls below even the lowest of S, so a few shapes cannot place so small a share.
    enough = (len(usual) + 1) * _DOUBTED_SHARE >= 1
    return float(max(np.quantile(usual, _DOUBTED_SHARE) if enough else -np.inf, np.quantile(rotated, _CAUGHT_SHARE)))


def _fit_mixture(task: Task, trials: _Trial, categories: Array, shapes: int) -> Mixture:
    """Returns the likeliest mixture under a Gaussian prior, which keeps it near the joint head if `shapes` are few."""

    def surprise(mixture: Mixture, evidence: Evidence, targets: Array) -> Array:
        chances = task.probabilities(mixture._replace(smoothing=0).logits(evidence), categories)
        return task.mean(-jnp.log(jnp.take_along_axis(chances, targets[..., None], -1)[..., 0] + 1e-9), targets)

    def objective(mixture: Mixture) -> Array:
        prior = jax.tree.map(lambda now, first, pull: pull * ((now - first) ** 2).sum(), mixture, UNCALIBRATED, _PRIOR)
        surprises = jax.vmap(surprise, (None, 0, 0))(mixture, trials.evidence, trials.targets)
        return jnp.average(surprises, weights=trials.share) + sum(prior) / shapes

    optimizer = optax.adam(optax.cosine_decay_schedule(0.05, _STEPS))

    def step(_: Array, state: tuple[Mixture, optax.OptState]) -> tuple[Mixture, optax.OptState]:
        updates, moments = optimizer.update(jax.grad(objective)(state[0]), state[1])
        return optax.apply_updates(state[0], updates), moments  # type: ignore[return-value]

    return lax.fori_loop(0, _STEPS, step, (UNCALIBRATED, optimizer.init(UNCALIBRATED)))[0]
