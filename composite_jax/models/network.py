"""A module bound to its task and the form of its data: what training, evaluation and prediction all call."""

import dataclasses
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict
from jax import Array

from composite_jax.data.example import Example
from composite_jax.models.composite import Composite, Outputs
from composite_jax.tasks import Task

Variables = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Network:
    """Runs `module` on the first `points` rows of each cloud, after dividing its scalars by `scalar_scales`."""

    module: Composite
    task: Task
    points: int
    scalar_scales: tuple[float, ...] = ()

    def init(self, key: Array, batch: Example) -> Variables:
        return dict(self.module.init(key, **self._inputs(batch)))

    def train(self, variables: Variables, batch: Example, key: Array) -> tuple[Outputs, Variables, dict[str, Array]]:
        """Returns the outputs with batch statistics and dropout, the new running statistics, and any diagnostics."""
        keys = dict(zip(("dropout", "frames"), jax.random.split(key), strict=True))
        mutable = ["batch_stats", "diagnostics"]
        outputs, changed = self.module.apply(variables, **self._inputs(batch), train=True, mutable=mutable, rngs=keys)
        statistics = dict(changed)
        sown = flatten_dict(statistics.pop("diagnostics", {}))
        return outputs, statistics, {path[-1]: values[-1] for path, values in sown.items()}

    def infer(self, variables: Variables, batch: Example, key: Array | None = None) -> Outputs:
        """Returns the outputs. `key` draws frames, where a backbone samples them; without it they never change."""
        keys = {} if key is None else {"frames": key}
        return self.module.apply(variables, **self._inputs(batch), rngs=keys)  # type: ignore[return-value]

    def turned(self, batch: Example, rotations: Array) -> Example:
        """Returns the batch as the network would get it after `rotations` `[B, 3, 3]`."""
        return batch.turned(rotations)

    def seen(self, batch: Example) -> Example:
        """Returns the batch with only those points that the network takes."""
        return batch._replace(per_point=jax.tree.map(lambda values: values[:, : self.points], batch.per_point))

    def _inputs(self, batch: Example) -> dict[str, Any]:
        """Returns the arguments of `apply`."""
        points, normals, scalars, _ = self.seen(batch).per_point
        return {
            "points": points,
            "normals": normals,
            "scalars": None if scalars is None else scalars / np.array(self.scalar_scales, np.float32),
            "category": batch.per_shape.category if self.module.categories else None,
            "ordered": True,
        }


class HeadsOnly(Network):
    """Runs only the module's heads, on examples that hold the embeddings of frozen backbones."""

    def turned(self, batch: Example, rotations: Array) -> Example:
        return batch

    def seen(self, batch: Example) -> Example:
        return batch

    def _inputs(self, batch: Example) -> dict[str, Any]:
        return {"features": batch.per_shape.embeddings, "method": "classify"}
