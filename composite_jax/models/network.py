"""A model bound to the form of its input: what training, evaluation and prediction all call."""

import dataclasses
from typing import Any

import jax
from jax import Array

from composite_jax.models.composite import Composite, Outputs

Batch = dict[str, Array]
Variables = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Network:
    """`module` on the first `points` rows of preprocessed batches."""

    module: Composite
    points: int

    def init(self, key: Array, batch: Batch) -> Variables:
        return dict(self.module.init(key, **self._inputs(batch)))

    def train(self, variables: Variables, batch: Batch, key: Array) -> tuple[Outputs, Variables]:
        """The outputs with batch statistics and dropout, and the updated running statistics."""
        return self.module.apply(variables, **self._inputs(batch), train=True, mutable=["batch_stats"], rngs=key)

    def infer(self, variables: Variables, batch: Batch) -> Outputs:
        return self.module.apply(variables, **self._inputs(batch))  # type: ignore[return-value]

    def probabilities(self, variables: Variables, batch: Batch) -> dict[str, Array]:
        """`[B, classes]` by head."""
        return jax.tree.map(jax.nn.softmax, self.infer(variables, batch).heads)

    def _inputs(self, batch: Batch) -> dict[str, Any]:
        per_point = {name: batch[name][:, : self.points] for name in ("points", "normals", "scalars") if name in batch}
        return {**per_point, "ordered": True}
