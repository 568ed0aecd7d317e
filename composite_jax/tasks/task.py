"""The interface of a task."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from jax import Array

from composite_jax.data.dataset import Split
from composite_jax.data.example import UNLABELLED, Example, PointValues
from composite_jax.data.info import DataInfo
from composite_jax.errors import InputError


class Mistake(NamedTuple):
    """How badly one shape was answered, from 0 to 1; a `caption`; and the `labels` `[P]` to colour each picture by."""

    badness: float
    caption: str
    labels: Sequence[np.ndarray | None]


@dataclasses.dataclass(frozen=True)
class Task(abc.ABC):
    """Everything that differs between naming a shape's class and labelling its points.

    Shapes of arrays are written with `...` for the axes of the targets: none for classes, and N points for segments.

    Attributes:
        name: its value of `data.task`.
        method: the `Predictor` method that gives its answers.
        main_score: the score that ranks checkpoints.
        class_names: by number. Shapes have a class, also called their category, in every task.
    """

    name: ClassVar[str]
    method: ClassVar[str]
    main_score: ClassVar[str]
    class_names: tuple[str, ...]

    @classmethod
    @abc.abstractmethod
    def for_data(cls, info: DataInfo, use_category: bool) -> Task:
        """Returns the task for a data set's labels."""

    @property
    @abc.abstractmethod
    def output_names(self) -> list[str]:
        """What each logit stands for."""

    @abc.abstractmethod
    def module_options(self, decoder_width: int) -> dict[str, int]:
        """Returns the fields of `Composite` that give its logits the shape of the targets."""

    @abc.abstractmethod
    def targets(self, batch: Example) -> Any:
        """Returns the right outputs `[B, ...]`, of which some may be `UNLABELLED`."""

    @abc.abstractmethod
    def mean(self, values: Array, targets: Array) -> Array:
        """Returns the mean of `values` `[B, ...]` over the targets that are labelled."""

    @abc.abstractmethod
    def probabilities(self, logits: Array, category: Array | None) -> Array:
        """Decodes `logits` `[B, ..., outputs]`, given the shapes' true `category` `[B]` if that is known."""

    @abc.abstractmethod
    def carried(self, probabilities: Any, seen: PointValues, wanted: PointValues) -> Any:
        """Returns one shape's probabilities, or a dict of them, for the points `wanted` in place of those `seen`."""

    @abc.abstractmethod
    def sampled(self, values: Any, axis: int) -> Any:
        """Returns few enough of each shape's `values`, whose `...` begins at `axis`, to hold for a whole split."""

    @abc.abstractmethod
    def class_belief(self, category: Array | None, invariant_logits: Array | None) -> Array | None:
        """Returns log probabilities `[B, classes]` that may be used when answering and ignore the pose, or None."""

    @abc.abstractmethod
    def usable_votes(self, class_logits: dict[str, Array]) -> dict[str, Array]:
        """Returns the named logits of classes if they can join the heads' own in an answer, and else nothing."""

    @abc.abstractmethod
    def told_category(self, name: str | None) -> np.ndarray | None:
        """Returns the number of the category that a user gives at prediction, or refuses a wrong or missing one."""

    @abc.abstractmethod
    def scores(self, split: Split, predicted: np.ndarray) -> dict[str, Any]:
        """Returns the scores of `predicted` outputs `[S, ...]` by name."""

    @abc.abstractmethod
    def mistake(self, truth: np.ndarray, predicted: np.ndarray, confidence: np.ndarray) -> Mistake:
        """Describes one shape's answer for the report."""

    @abc.abstractmethod
    def adopt(self, split: Split, data: DataInfo) -> tuple[Task, Split]:
        """Renumbers other data's labels as this task does, and returns them with the task that scores them."""

    @abc.abstractmethod
    def describe_output(self) -> dict[str, Any]:
        """Returns what an exported model's description says about its output."""

    def check_trainable(self) -> None:
        if len(self.output_names) < 2:
            raise InputError(f"The data has only {self.output_names[0]!r}, so there is nothing to tell apart.")

    def loss(self, logits: Array, batch: Example, smoothing: float) -> Array:
        """Returns the mean cross-entropy, with the share `smoothing` of each target spread over all outputs."""
        import optax  # Prediction starts sooner without it.

        targets = self.targets(batch)
        smoothed = optax.smooth_labels(jax.nn.one_hot(targets, logits.shape[-1]), smoothing)
        return self.mean(optax.softmax_cross_entropy(logits, smoothed), targets)

    def accuracy(self, logits: Array, batch: Example) -> Array:
        targets = self.targets(batch)
        return self.mean(logits.argmax(-1) == targets, targets)


def renumbering(what: str, ours: Sequence[Any], theirs: Sequence[Any], used: np.ndarray) -> np.ndarray:
    """Returns the place in `ours` of each of `theirs`, and keeps `UNLABELLED`. All that are `used` must have one."""
    places = {name: place for place, name in enumerate(ours)}
    if unknown := [str(theirs[n]) for n in np.unique(used) if n != UNLABELLED and theirs[n] not in places]:
        raise InputError(f"The data has {what} that the run was not trained on: {', '.join(unknown)}.")
    return np.array([*(places.get(name, UNLABELLED) for name in theirs), UNLABELLED], np.int32)
