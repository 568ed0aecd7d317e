"""A model bound to the form of its data: what training, evaluation and prediction all call."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict
from jax import Array

from composite_jax.models.composite import Composite, Outputs

Batch = dict[str, Array]
Variables = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Network:
    """`module` on the first `points` rows of preprocessed batches, or its heads on batches of embeddings by branch.

    `classes` counts the shapes' classes, also for a segmenter. `part_offsets` and `scalar_scales` are `DataInfo`'s.
    """

    module: Composite
    points: int
    classes: int
    part_offsets: tuple[int, ...] = ()
    scalar_scales: tuple[float, ...] = ()

    def init(self, key: Array, batch: Batch) -> Variables:
        return dict(self.module.init(key, **self._inputs(batch)))

    def train(self, variables: Variables, batch: Batch, key: Array) -> tuple[Outputs, Variables, dict[str, Array]]:
        """The outputs with batch statistics and dropout, the new running statistics, and any sown diagnostics."""
        keys = dict(zip(("dropout", "frames"), jax.random.split(key), strict=True))
        mutable = ["batch_stats", "diagnostics"]
        outputs, changed = self.module.apply(variables, **self._inputs(batch), train=True, mutable=mutable, rngs=keys)
        statistics = dict(changed)
        sown = flatten_dict(statistics.pop("diagnostics", {}))
        return outputs, statistics, {path[-1]: values[-1] for path, values in sown.items()}

    def infer(self, variables: Variables, batch: Batch, key: Array | None = None) -> Outputs:
        """`key` draws frames, where a backbone samples them; without it they are always the same."""
        keys = {} if key is None else {"frames": key}
        return self.module.apply(variables, **self._inputs(batch), rngs=keys)  # type: ignore[return-value]

    def knows_category(self, batch: Batch) -> bool:
        """Whether a segmenter is told the batch's `labels`, to limit its parts or as an input."""
        return "labels" in batch and (len(self.part_offsets) > 2 or self.module.categories > 0)

    def probabilities(self, logits: Array, batch: Batch) -> Array:
        """Softmax. Parts are limited to one category's: that in the batch's `labels`, or else the likeliest."""
        if len(self.part_offsets) <= 2:
            return jax.nn.softmax(logits)
        owners = np.repeat(np.arange(len(self.part_offsets) - 1), np.diff(self.part_offsets))
        if "labels" in batch:
            category = batch["labels"]
        else:
            category = (jax.nn.softmax(logits).mean(1) @ jax.nn.one_hot(owners, len(self.part_offsets) - 1)).argmax(1)
        return jax.nn.softmax(jnp.where(owners == category[:, None, None], logits, -jnp.inf))

    def _inputs(self, batch: Batch) -> dict[str, Any]:
        """The arguments of `apply`."""
        if "points" not in batch:
            return {"features": {branch: batch[branch] for branch in self.module.branches}, "method": "classify"}
        per_point: dict[str, Array] = {
            name: batch[name][:, : self.points] for name in ("points", "normals", "scalars") if name in batch
        }
        if self.scalar_scales:
            per_point["scalars"] /= np.array(self.scalar_scales, np.float32)
        return {**per_point, "category": batch["labels"] if self.module.categories else None, "ordered": True}
