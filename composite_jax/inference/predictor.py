"""A trained run, ready for shapes in any form."""

import collections
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from composite_jax.answers.any_pose import DEFAULT_HEAD, Weights, answer
from composite_jax.data.example import UNLABELLED, Example, ShapeValues
from composite_jax.data.info import DataInfo
from composite_jax.errors import InputError, all_of, choose
from composite_jax.inference.preparing import Preparer, name_of
from composite_jax.inference.trained import open_run
from composite_jax.inference.transfer import likeliest_segments
from composite_jax.log import logger
from composite_jax.models.build import OwnBackbones, build_network
from composite_jax.models.network import Network, Variables
from composite_jax.parallel.gpus import mention_unused_gpu
from composite_jax.parallel.inference import Inference

_SUMMARIES = {
    "unknown": "are unlike the training shapes; `novelty` is above 1 for them.",
    "re-posed": "lie in an unfamiliar pose; `poses` says which.",
    "check-units": "are far from the sizes of training, and were judged by form alone. Their units may differ.",
}


def load(workdir: str | os.PathLike, backbones: OwnBackbones = None) -> Predictor:
    """Opens a run's best checkpoint. `backbones` are the modules of your own that it was trained with."""
    mention_unused_gpu()
    config, info, weights = open_run(workdir)
    if config.model.se3.frames.startswith("pca"):
        config.model.se3.test_frames = 4  # Exactly invariant, whatever number the run was scored with.
    return Predictor(build_network(config.model, config.data.points, info, backbones), weights, info)


class Prediction(NamedTuple):
    """One shape's answer.

    Attributes:
        probabilities: of each class, or of each segment at each point.
        unfamiliar: whether the pose was.
        rotation: `[3, 3]` into a familiar pose.
        odd_size: whether the size was too far from those of training to count.
        novelty: above 1 for a shape that is unlike all of training; NaN if the run cannot tell.
    """

    probabilities: Any
    unfamiliar: Any
    rotation: Any
    odd_size: Any
    novelty: Any

    @property
    def notes(self) -> list[str]:
        """The words for all that is unusual."""
        found = {"unknown": self.novelty > 1, "re-posed": self.unfamiliar, "check-units": self.odd_size}
        return [word for word, holds in found.items() if holds]


class Poses(NamedTuple):
    """Which shapes lie in an `unfamiliar` pose `[B]`, and `rotations` `[B, 3, 3]` that take them to a familiar one."""

    unfamiliar: np.ndarray
    rotations: np.ndarray


class Predictor:
    """Preprocesses as training did, and runs the network. It can be pickled, to be sent to worker processes.

    A cloud is an array `[N, 3]` or `[N, 6]` with normals, a `Shape`, a `trimesh.Trimesh` or a file's path. `clouds`
    is one of those, a list of them, or an array with a leading axis.
    """

    def __init__(self, network: Network, weights: Weights, info: DataInfo) -> None:
        self.network, self.info, self.weights = network, info, jax.device_put(weights)
        self._prepare, self._predictions = Preparer(info.preprocessor, network.points), Inference(self._predict_batch)

    def __reduce__(self) -> tuple:
        return Predictor, (self.network, jax.device_get(self.weights), self.info)

    @property
    def class_names(self) -> list[str]:
        return list(self.info.class_names)

    @property
    def task(self) -> str:
        """Either `classification` or `segmentation`."""
        return self.network.task.name

    def predict(self, clouds: Any, head: str = DEFAULT_HEAD) -> np.ndarray:
        """Returns probabilities `[B, classes]`: calibrated ones, or the `joint`, `regular` or `invariant` head's."""
        found = all_of(self.predict_each(clouds, head))
        for word, count in collections.Counter(word for one in found for word in one.notes).items():
            logger.warning(f"{count} of {len(found)} shapes {_SUMMARIES[word]}")
        return np.array([one.probabilities for one in found], np.float32).reshape(-1, len(self.class_names))

    def predict_each(self, clouds: Any, head: str = DEFAULT_HEAD) -> Iterator[Prediction | InputError]:
        """Yields each cloud's prediction, or the error that makes it unusable, with only a few clouds in memory."""
        self._require("predict")
        return self._each(clouds, self._with_head(head))

    def novelty(self, clouds: Any, category: str | None = None) -> np.ndarray:
        """Returns `[B]`, higher for shapes that are less like those of training. Above 1, a shape is unknown."""
        self.require_novelty()
        found = all_of(self._each(clouds, self._with_head(DEFAULT_HEAD), self.network.task.told_category(category)))
        return np.array([one.novelty for one in found], np.float32)

    def require_novelty(self) -> None:
        if self.weights.known is None:
            raise InputError("This run cannot tell unknown shapes yet. Repeat its train command to add that.")

    def poses(self, clouds: Any, category: str | None = None) -> Poses:
        """Returns rotations such that `points @ rotations[i].T` is shape i as the network prefers it.

        A familiar pose gets the identity.
        """
        found = all_of(self._each(clouds, self._with_head(DEFAULT_HEAD), self.network.task.told_category(category)))
        rotations = np.array([one.rotation for one in found], np.float32).reshape(-1, 3, 3)
        return Poses(np.array([one.unfamiliar for one in found], bool), rotations)

    def embed(self, clouds: Any) -> np.ndarray:
        """Returns the invariant branch's embeddings `[B, D]`, which rotation leaves unchanged."""
        rows = all_of(self.embed_each(clouds))
        return np.stack(rows) if rows else np.zeros((0, 0), np.float32)

    def embed_each(self, clouds: Any) -> Iterator[np.ndarray | InputError]:
        """Yields each cloud's embedding `[D]`, or the error that makes it unusable."""
        any_category = np.int32(0)  # Only heads read it.
        return self._each(clouds, functools.partial(self._embeddings, self.weights.variables), any_category)

    def segment(
        self, cloud: Any, category: str | None = None, head: str = DEFAULT_HEAD, name: str = "The cloud"
    ) -> np.ndarray:
        """Returns a label `[N]` for each point or vertex of one shape, in its order. A row that is not finite gets -1.

        `category` limits the segments to that class's; without it, the likeliest is taken. `name` is for messages.
        """
        return self.segmenter(category, head)(cloud, name_of(cloud, name))

    def segmenter(self, category: str | None = None, head: str = DEFAULT_HEAD) -> Callable[[Any, str], np.ndarray]:
        """Checks the options of `segment` once, and returns it as a function of a cloud and its name."""
        self._require("segment")
        run, told = self._with_head(head), self.network.task.told_category(category)

        def label(cloud: Any, name: str) -> np.ndarray:
            shape, (values, placement, *_) = self._prepare(cloud, name)
            (found,) = run([Example(values, ShapeValues(told, radius=np.float32(placement.radius)))])
            if found.unfamiliar:
                warn_of_unfamiliar_pose(name)
            if found.novelty > 1:
                logger.warning(f"{name} is unlike the training shapes.")
            points = np.asarray(shape.points, np.float64)
            finite, seen = np.isfinite(points).all(1), values.points[: self.network.points]
            segments = likeliest_segments(placement.apply(points[finite]), seen, found.probabilities)
            labels = np.full(len(points), UNLABELLED)
            labels[finite] = np.array(self.info.part_labels)[segments]
            return labels

        return label

    def as_function(self, head: str = DEFAULT_HEAD) -> Callable[[Example], Prediction]:
        """Returns one head, weights included, as a pure function of a preprocessed batch."""
        head = self._head_name(head)
        weights = jax.device_get(self._weights_for(head))
        return lambda batch: _of_head(self._predict_batch(weights, batch), head)

    def _require(self, method: str) -> None:
        task = self.network.task
        if task.method != method:
            raise InputError(f"This run was trained for {task.name}: use {task.method}.")

    def _head_name(self, name: str) -> str:
        """Returns the checked name. A lone backbone's head answers to its branch's name too."""
        branches = self.network.module.branches
        own = {branch: branch if len(branches) > 1 else "joint" for branch in branches}
        return choose("head", name, {DEFAULT_HEAD: DEFAULT_HEAD, "joint": "joint"} | own)

    def _weights_for(self, head: str) -> Weights:
        """The paper's heads take every pose as it comes, so for them none is doubted."""
        return self.weights if head == DEFAULT_HEAD else self.weights.with_threshold(-np.inf)

    def _with_head(self, head: str) -> Callable[[Iterable[Example]], Iterator[Prediction]]:
        head = self._head_name(head)
        return lambda examples: (_of_head(one, head) for one in self._predictions(self._weights_for(head), examples))

    def _predict_batch(self, weights: Weights, batch: Example) -> Prediction:
        """Returns the probabilities of all heads by name, so that one compiled function serves them all."""
        logits, unfamiliar, odd_size, evidence, traits = answer(self.network, weights, batch)
        chances = {name: self.network.task.probabilities(x, batch.per_shape.category) for name, x in logits.items()}
        rotation = jnp.where(unfamiliar[:, None, None], evidence.rotation, jnp.eye(3))
        novelty = jnp.full(batch.size, jnp.nan) if weights.known is None else weights.known.novelty(traits)
        return Prediction(chances, unfamiliar, rotation, odd_size, novelty)

    @functools.cached_property
    def _embeddings(self) -> Inference:
        backbone = self.network.module.invariant
        if backbone is None or not getattr(backbone, "rotation_invariant", True):
            raise InputError("This run has no rotation-invariant backbone. Train one with model.invariant set.")

        def embed(variables: Variables, batch: Example) -> Array:
            return self.network.infer(variables, batch).embeddings["invariant"]

        return Inference(embed)

    def _each[T](
        self, clouds: Any, run: Callable[[Iterable[Example]], Iterator[T]], category: Any = None
    ) -> Iterator[T | InputError]:
        """Streams the usable clouds through `run`, and yields the others' errors in their places."""
        outcomes: collections.deque[InputError | None] = collections.deque()  # None stands for a result to come.

        def usable() -> Iterator[Example]:
            for outcome in self._prepare.each(clouds, category):
                outcomes.append(outcome if isinstance(outcome, InputError) else None)
                if isinstance(outcome, Example):
                    yield outcome

        for result in run(usable()):
            while error := outcomes.popleft():
                yield error
            yield result
        yield from filter(None, outcomes)


def warn_of_unfamiliar_pose(name: object) -> None:
    logger.warning(f"{name} lies in an unfamiliar pose, and was re-posed.")


def _of_head(prediction: Prediction, head: str) -> Prediction:
    return prediction._replace(probabilities=prediction.probabilities[head])
