"""Segmentation: one segment for each point."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from composite_jax import geometry
from composite_jax.data.dataset import Split
from composite_jax.data.example import UNLABELLED, Example, PointValues
from composite_jax.data.info import DataInfo
from composite_jax.data.sources.source import SEGMENTATION
from composite_jax.errors import InputError, choose
from composite_jax.tasks.classification import with_classes
from composite_jax.tasks.metrics import segmentation_scores
from composite_jax.tasks.task import Mistake, Task, renumbering

_SAMPLED_POINTS = 64


@dataclasses.dataclass(frozen=True)
class Segmentation(Task):
    """A shape's category may limit its segments, and may be an input.

    Attributes:
        offsets: `DataInfo.part_offsets`.
        labels: each segment's label in the user's files.
        use_category: whether the heads are told the category.
    """

    name: ClassVar[str] = SEGMENTATION
    method: ClassVar[str] = "segment"
    main_score: ClassVar[str] = "instance_miou"
    offsets: tuple[int, ...]
    labels: tuple[int, ...]
    use_category: bool

    @classmethod
    def for_data(cls, info: DataInfo, use_category: bool) -> Task:
        return cls(tuple(info.class_names), tuple(info.part_offsets), tuple(info.part_labels), use_category)

    @property
    def output_names(self) -> list[str]:
        return [f"segment {label}" for label in self.labels]

    @property
    def _by_category(self) -> bool:
        """Whether each category has segments of its own."""
        return len(self.offsets) > 2

    def module_options(self, decoder_width: int) -> dict[str, int]:
        return {"decoder_width": decoder_width, "categories": len(self.class_names) if self.use_category else 0}

    def targets(self, batch: Example) -> Any:
        return batch.per_point.segments

    def mean(self, values: Array, targets: Array) -> Array:
        labelled = targets != UNLABELLED
        return jnp.where(labelled, values, 0).sum() / jnp.maximum(labelled.sum(), 1)

    def probabilities(self, logits: Array, category: Array | None) -> Array:
        """Segments are limited to one category's: the true one, or else the likeliest."""
        if not self._by_category:
            return jax.nn.softmax(logits)
        owners = np.repeat(np.arange(len(self.class_names)), np.diff(self.offsets))
        if category is None:
            category = (jax.nn.softmax(logits).mean(1) @ jax.nn.one_hot(owners, len(self.class_names))).argmax(1)
        return jax.nn.softmax(jnp.where(owners == category[:, None, None], logits, -jnp.inf))

    def carried(self, probabilities: Any, seen: PointValues, wanted: PointValues) -> Any:
        plan = geometry.interpolation(wanted.points, seen.points, "xla")
        return jax.tree.map(lambda values: geometry.interpolate(values, plan), probabilities)

    def sampled(self, values: Any, axis: int) -> Any:
        return values.take(np.arange(min(_SAMPLED_POINTS, values.shape[axis])), axis)

    def class_belief(self, category: Array | None, invariant_logits: Array | None) -> Array | None:
        if category is None or not (self._by_category or self.use_category):
            return None
        return jnp.log(jax.nn.one_hot(category, len(self.class_names)))

    def usable_votes(self, class_logits: dict[str, Array]) -> dict[str, Array]:
        return {}

    def told_category(self, name: str | None) -> np.ndarray | None:
        if name is not None:
            numbers = {known: number for number, known in enumerate(self.class_names)}
            return np.array(choose("category", name, numbers), np.int32)
        if self.use_category:
            names = ", ".join(self.class_names)
            raise InputError(f"This run must be told the shape's category (--category): one of {names}.")
        return None

    def scores(self, split: Split, predicted: np.ndarray) -> dict[str, Any]:
        return segmentation_scores(
            split.read(self.targets), predicted, split.categories, self.offsets, self.class_names
        )

    def mistake(self, truth: np.ndarray, predicted: np.ndarray, confidence: np.ndarray) -> Mistake:
        wrong, labels = float((truth != predicted)[truth != UNLABELLED].mean()), np.array([*self.labels, UNLABELLED])
        caption = f"true (left) and predicted: {wrong:.0%} of points differ"
        return Mistake(wrong, caption, [labels[truth], labels[predicted]])

    def adopt(self, split: Split, data: DataInfo) -> tuple[Task, Split]:
        task = self
        if self._by_category or self.use_category:
            split = with_classes(split, self.class_names, data)
        else:
            task = dataclasses.replace(self, class_names=tuple(data.class_names))  # They only group the scores.
        if self._by_category and len(data.part_offsets) > 2 and tuple(data.part_offsets) != self.offsets:
            raise InputError("The data's classes do not own the segments that the run was trained on.")
        if tuple(data.part_labels) == self.labels:
            return task, split
        numbers = renumbering("segments", self.labels, data.part_labels, split.read(self.targets))
        columns = split.columns.with_points(segments=numbers[self.targets(split.columns)])
        return task, dataclasses.replace(split, columns=columns)

    def describe_output(self) -> dict[str, Any]:
        output = "probabilities [batch, points, part_labels]"
        return {"output": output, "class_names": self.class_names, "part_labels": self.labels}
