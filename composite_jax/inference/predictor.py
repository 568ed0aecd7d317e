"""A trained run, ready for shapes in any form."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from composite_jax import geometry
from composite_jax.checkpoints import Checkpoints
from composite_jax.data.dataset import DataInfo
from composite_jax.data.files import read_shape
from composite_jax.data.preprocess import Prepared
from composite_jax.data.shape import Shape, checked, shape_from_array
from composite_jax.devices import Inference, in_threads
from composite_jax.errors import InputError, choose, naming
from composite_jax.log import logger
from composite_jax.models.build import OwnBackbones, build_network
from composite_jax.models.network import Batch, Network, Variables
from composite_jax.run_folder import read_run

ShapeLike = ArrayLike | Shape | str | os.PathLike
_QUERIES_AT_ONCE = 4096


def load(workdir: str | os.PathLike, backbones: OwnBackbones = None) -> "Predictor":
    """The best checkpoint of a run. `backbones` are the modules of your own that it was trained with."""
    config, info = read_run(Path(workdir))
    with Checkpoints(Path(workdir)) as checkpoints:
        variables = checkpoints.variables(checkpoints.best)
    if config.model.se3.frames.startswith("pca"):
        config.model.se3.test_frames = 4  # Exactly invariant, whatever number the run was scored with.
    return Predictor(build_network(config, info, backbones), variables, info)


class Predictor:
    """Preprocesses as training did, and runs the network.

    `clouds` is an array `[B, N, 3]` or `[B, N, 6]` with normals, or a list of such clouds of any sizes, of `Shape`s
    or of paths. One cloud, shape or path counts as a list of one.
    """

    def __init__(self, network: Network, variables: Variables, info: DataInfo) -> None:
        self.network, self.variables, self.info = network, jax.device_put(variables), info
        self._probabilities = Inference(self._head_probabilities)
        self._embeddings = Inference(lambda variables, batch: network.infer(variables, batch).embeddings["invariant"])

    @property
    def class_names(self) -> list[str]:
        return list(self.info.class_names)

    def predict(self, clouds: ShapeLike | Iterable[ShapeLike], head: str = "joint") -> np.ndarray:
        """Probabilities `[B, classes]` from the `joint`, `regular` or `invariant` head."""
        if self.info.segments:
            raise InputError("This run labels points: use segment.")
        head = self._head(head)
        rows = [heads[head] for heads in self._probabilities(self.variables, self._examples(clouds))]
        return np.array(rows, np.float32).reshape(-1, self.info.outputs)

    def embed(self, clouds: ShapeLike | Iterable[ShapeLike]) -> np.ndarray:
        """The invariant branch's embeddings `[B, D]`, which rotation leaves unchanged."""
        backbone = self.network.module.invariant
        if backbone is None or not getattr(backbone, "rotation_invariant", True):
            raise InputError("This run has no rotation-invariant backbone. Train one with model.invariant set.")
        rows = list(self._embeddings(self.variables, self._examples(clouds)))
        return np.stack(rows) if rows else np.zeros((0, 0), np.float32)

    def segment(self, cloud: ShapeLike, category: str | None = None, head: str = "joint") -> np.ndarray:
        """One part label `[N]` for each point or vertex of one shape, in its order. A row that is not finite gets -1.

        `category` limits the parts to that class's; without it, the likeliest class is taken.
        """
        if not self.info.segments:
            raise InputError("This run classifies whole shapes: use predict.")
        name, shape = _as_shape(0, cloud)
        prepared = self._prepare(name, shape)
        (heads,) = self._probabilities(self.variables, [self._example(prepared, category)])
        finite = np.isfinite(shape.points).all(1)
        queries = ((shape.points[finite] - prepared.centre) / prepared.radius).astype(np.float32)
        known = jax.device_put((prepared.arrays["points"][: self.network.points], heads[self._head(head)]))
        blocks = np.resize(queries, (-(-len(queries) // _QUERIES_AT_ONCE), _QUERIES_AT_ONCE, 3))
        parts = np.concatenate(list(in_threads(lambda block: np.asarray(_likeliest(block, *known)), blocks)))
        labels = np.full(len(finite), -1)
        labels[finite] = np.array(self.info.part_labels)[parts[: len(queries)]]
        return labels

    def _head_probabilities(self, variables: Variables, batch: Batch) -> dict[str, Array]:
        heads = self.network.infer(variables, batch).heads
        return {name: self.network.probabilities(logits, batch) for name, logits in heads.items()}

    def _head(self, name: str) -> str:
        """A lone backbone's head answers to its branch's name too."""
        branches = self.network.module.branches
        return choose("head", name, {"joint": "joint"} | {b: b if len(branches) > 1 else "joint" for b in branches})

    def _examples(self, clouds: Any) -> Iterator[dict[str, np.ndarray]]:
        single = isinstance(clouds, Shape | str | os.PathLike) or getattr(clouds, "ndim", 3) < 3
        # Backbones are never told the category, so any will do for an embedding.
        category = self.class_names[0] if self.network.module.categories else None
        for prepared in in_threads(
            lambda item: self._prepare(*_as_shape(*item)), enumerate([clouds] if single else clouds)
        ):
            yield self._example(prepared, category)

    def _example(self, prepared: Prepared, category: str | None) -> dict[str, np.ndarray]:
        example = {name: values for name, values in prepared.arrays.items() if name != "parts"}
        if category is not None:
            labels = {name: np.array(label, np.int32) for label, name in enumerate(self.class_names)}
            example["labels"] = choose("category", category, labels)
        elif self.network.module.categories:
            raise InputError(f"This run must be told the shape's category: one of {', '.join(self.class_names)}.")
        return example

    def _prepare(self, name: str, shape: Shape) -> Prepared:
        with naming(name):
            prepared = self.info.preprocessor(checked(shape, name))
        if prepared.distinct < self.network.points:
            logger.warning(
                f"{name} has {prepared.distinct} distinct points and the model takes {self.network.points}, "
                "so its answer is less reliable."
            )
        return prepared


def _as_shape(index: int, cloud: Any) -> tuple[str, Shape]:
    """A name for messages, and the shape."""
    if isinstance(cloud, str | os.PathLike):
        return str(cloud), read_shape(cloud)
    with naming(name := f"Cloud {index}"):
        return name, cloud if isinstance(cloud, Shape) else shape_from_array(cloud)


@jax.jit
def _likeliest(queries: Array, points: Array, probabilities: Array) -> Array:
    return geometry.interpolate(probabilities, geometry.interpolation(queries, points)).argmax(1)
