"""Scoring a model on a split, in the stored pose or under random rotations."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from composite_jax import geometry
from composite_jax.answers.any_pose import DEFAULT_HEAD, HEADS, Weights, answer
from composite_jax.answers.evidence import Evidence
from composite_jax.answers.novelty import Traits
from composite_jax.data.dataset import Split
from composite_jax.data.example import UNLABELLED, Example
from composite_jax.errors import choose
from composite_jax.models.network import Network
from composite_jax.parallel.inference import Inference
from composite_jax.tasks import Task
from composite_jax.tasks.metrics import calibration_error


class Predictions(NamedTuple):
    """`labels` `[S]` or `[S, P]` by head; the default head's probability of its answer; `unfamiliar` poses `[S]`."""

    labels: dict[str, Any]
    confidence: Any
    unfamiliar: Any


class _Question(NamedTuple):
    """An example, the `rotations` `[passes, 3, 3]` to show it in, and its `place` in the split."""

    example: Example
    rotations: Any
    place: Any


class Evaluator:
    """Scores every head. Each shape counts once, and its rotation depends only on its place in the split."""

    def __init__(self, network: Network, up_axis: int, task: Task | None = None) -> None:
        """`task` replaces the network's own for scoring, where `Task.adopt` has made one for other data."""
        self.network, self.up_axis, self.task = network, up_axis, task or network.task
        self._inference = Inference(self._answer)

    def __call__(self, weights: Weights, split: Split, rotation: str = "none", passes: int = 1) -> dict[str, Any]:
        return self.scores(split, self.predict(weights, split, rotation, passes))

    def predict(self, weights: Weights, split: Split, rotation: str, passes: int) -> Predictions:
        """Averages logits over `passes`, each with its own rotation and, where they are sampled, its own frames."""
        return self._collect("predictions", weights, split, self._rotations(split, rotation, passes))

    def evidence(self, weights: Weights, split: Split, rotation: str) -> Evidence:
        """Returns the evidence behind the default head, with its votes thinned by `Task.sampled`."""
        return self._collect("evidence", weights, split, self._rotations(split, rotation, 1))

    def traits(self, weights: Weights, split: Split) -> Traits:
        """Returns what novelty is judged by, in the stored pose."""
        return self._collect("traits", weights.with_threshold(-np.inf), split, self._rotations(split, "none", 1))

    def scores(self, split: Split, predictions: Predictions) -> dict[str, Any]:
        """Returns the default head's scores, with the number of `shapes` and each head's scores under `heads`."""
        task, labels = self.task, predictions.labels
        heads = {head: task.scores(split, labels[head]) for head in HEADS if head in labels}
        truth = split.read(task.targets)
        labelled, right = truth != UNLABELLED, labels[DEFAULT_HEAD] == truth
        return {
            **heads[DEFAULT_HEAD],
            "calibration_error": calibration_error(predictions.confidence[labelled], right[labelled]),
            "unfamiliar_poses": float(predictions.unfamiliar.mean()),
            "shapes": len(split),
            "heads": heads,
        }

    def tilted(self, weights: Weights, split: Split, degrees: float) -> dict[str, Any]:
        """Returns the scores after turning each shape by that angle about an axis of its own."""
        axes = np.random.default_rng(0).normal(size=(len(split), 1, 3))
        return self.scores(split, self._collect("predictions", weights, split, np.asarray(_tilts(axes, degrees))))

    def _rotations(self, split: Split, family: str, passes: int) -> np.ndarray:
        return np.asarray(sample_rotations((len(split), passes), family, self.up_axis))

    def _collect(self, wanted: str, weights: Weights, split: Split, rotations: np.ndarray) -> Any:
        def question(place: int) -> _Question:
            return _Question(split.take(place), rotations[place], place)

        return self._inference.over_all(weights, question, len(split), "Evaluating", operator.itemgetter(wanted))

    def _answer(self, weights: Weights, questions: _Question) -> dict[str, Any]:
        network, task, batch = self.network, self.network.task, questions.example

        def one_pass(rotations_and_key: tuple[Array, Array]) -> Any:
            rotations, key = rotations_and_key
            return answer(network, weights, network.turned(batch, rotations), key)

        rotations = questions.rotations.swapaxes(0, 1)
        passes = jax.lax.map(
            one_pass, (rotations, jax.random.split(jax.random.key(questions.place[0]), len(rotations)))
        )
        heads = {name: task.probabilities(x.mean(0), batch.per_shape.category) for name, x in passes.logits.items()}
        # Every kept point is scored, also those beyond what the network takes.
        heads = jax.vmap(task.carried)(heads, network.seen(batch).per_point, batch.per_point)
        evidence, traits = jax.tree.map(lambda values: values[0], (passes.evidence, passes.traits))
        evidence = evidence._replace(votes={name: task.sampled(votes, 2) for name, votes in evidence.votes.items()})
        labels = {name: chances.argmax(-1) for name, chances in heads.items()}
        predictions = Predictions(labels, heads[DEFAULT_HEAD].max(-1), passes.unfamiliar[0])
        return {"predictions": predictions, "evidence": evidence, "traits": traits}


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def sample_rotations(shape: tuple[int, int], family: str, up_axis: int) -> Array:
    keys = jax.random.split(jax.random.key(0), shape)
    return jax.vmap(jax.vmap(lambda key: geometry.sample_rotation(key, family, up_axis)))(keys)


@jax.jit
def _tilts(axes: Array, degrees: float) -> Array:
    return jax.vmap(jax.vmap(lambda axis: geometry.axis_rotation(geometry.unit(axis), degrees * np.pi / 180)))(axes)


def rotation_names(rotations: str | Sequence[str]) -> list[str]:
    """Returns the checked names of rotation families, from a list or a comma-separated string."""
    names = [name.strip() for name in (rotations.split(",") if isinstance(rotations, str) else rotations)]
    for name in names:
        choose("rotation", name, geometry.ROTATIONS)
    return names
