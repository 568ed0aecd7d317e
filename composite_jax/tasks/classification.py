"""Classification: one class for each shape."""

import dataclasses
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array

from composite_jax.data.dataset import Split
from composite_jax.data.example import Example, PointValues
from composite_jax.data.info import DataInfo
from composite_jax.data.sources.source import CLASSIFICATION
from composite_jax.tasks.metrics import classification_scores
from composite_jax.tasks.task import Mistake, Task, renumbering

_SHARPEN = 1.5  # Heads that were trained on smoothed labels are surer than they say.


@dataclasses.dataclass(frozen=True)
class Classification(Task):
    """The category is the target here, so no answer may ever look at it."""

    name: ClassVar[str] = CLASSIFICATION
    method: ClassVar[str] = "predict"
    main_score: ClassVar[str] = "accuracy"

    @classmethod
    def for_data(cls, info: DataInfo, use_category: bool) -> Task:
        return cls(tuple(info.class_names))

    @property
    def output_names(self) -> list[str]:
        return list(self.class_names)

    def module_options(self, decoder_width: int) -> dict[str, int]:
        return {}

    def targets(self, batch: Example) -> Any:
        return batch.per_shape.category

    def mean(self, values: Array, targets: Array) -> Array:
        return values.mean()

    def probabilities(self, logits: Array, category: Array | None) -> Array:
        return jax.nn.softmax(logits)

    def carried(self, probabilities: Any, seen: PointValues, wanted: PointValues) -> Any:
        return probabilities

    def sampled(self, values: Any, axis: int) -> Any:
        return values

    def class_belief(self, category: Array | None, invariant_logits: Array | None) -> Array | None:
        return None if invariant_logits is None else jax.nn.log_softmax(_SHARPEN * invariant_logits)

    def usable_votes(self, class_logits: dict[str, Array]) -> dict[str, Array]:
        return class_logits

    def told_category(self, name: str | None) -> None:
        return None

    def scores(self, split: Split, predicted: np.ndarray) -> dict[str, Any]:
        return classification_scores(split.categories, predicted, len(self.class_names))

    def mistake(self, truth: np.ndarray, predicted: np.ndarray, confidence: np.ndarray) -> Mistake:
        caption = f"{self.class_names[truth]}, taken for {self.class_names[predicted]} ({confidence:.0%})"
        return Mistake(float(confidence) if truth != predicted else 0.0, caption, [None])

    def adopt(self, split: Split, data: DataInfo) -> tuple[Task, Split]:
        return self, with_classes(split, self.class_names, data)

    def describe_output(self) -> dict[str, Any]:
        return {"output": "probabilities [batch, class_names]", "class_names": self.class_names}


def with_classes(split: Split, class_names: tuple[str, ...], data: DataInfo) -> Split:
    """Returns the split with its categories numbered by `class_names`, since other data may have others, or fewer."""
    numbers = renumbering("classes", class_names, data.class_names, split.categories)
    return dataclasses.replace(
        split, columns=split.columns.with_shape(category=numbers[split.columns.per_shape.category])
    )
