"""A trained run, ready for shapes in any form."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from composite_jax.checkpoints import Checkpoints
from composite_jax.data.dataset import DataInfo
from composite_jax.data.files import read_shape
from composite_jax.data.preprocess import Prepared
from composite_jax.data.shape import Shape, checked, shape_from_array
from composite_jax.devices import Inference, in_threads
from composite_jax.errors import InputError, choose
from composite_jax.log import logger
from composite_jax.models.build import OwnBackbones, build_model
from composite_jax.models.network import Network, Variables
from composite_jax.run_folder import read_run

ShapeLike = ArrayLike | Shape | str | os.PathLike


def load(workdir: str | os.PathLike, backbones: OwnBackbones = None) -> "Predictor":
    """The best checkpoint of a run. `backbones` are the modules of your own that it was trained with."""
    config, info = read_run(Path(workdir))
    with Checkpoints(Path(workdir)) as checkpoints:
        variables = checkpoints.variables(checkpoints.best)
    return Predictor(Network(build_model(config.model, info.outputs, backbones), config.data.points), variables, info)


class Predictor:
    """Preprocesses as training did, and runs the network.

    `clouds` is an array `[B, N, 3]` or `[B, N, 6]` with normals, or a list of such clouds of any sizes, of `Shape`s
    or of paths. One cloud, shape or path counts as a list of one.
    """

    def __init__(self, network: Network, variables: Variables, info: DataInfo) -> None:
        self.network, self.variables, self.info = network, jax.device_put(variables), info
        self._probabilities = Inference(network.probabilities)
        self._embeddings = Inference(lambda variables, batch: network.infer(variables, batch).embeddings["invariant"])

    @property
    def class_names(self) -> list[str]:
        return list(self.info.class_names)

    def predict(self, clouds: ShapeLike | Iterable[ShapeLike], head: str = "joint") -> np.ndarray:
        """Probabilities `[B, classes]` from the `joint`, `regular` or `invariant` head."""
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

    def _head(self, name: str) -> str:
        """A lone backbone's head answers to its branch's name too."""
        branches = self.network.module.branches
        return choose("head", name, {"joint": "joint"} | {b: b if len(branches) > 1 else "joint" for b in branches})

    def _examples(self, clouds: Any) -> Iterator[dict[str, np.ndarray]]:
        single = isinstance(clouds, Shape | str | os.PathLike) or getattr(clouds, "ndim", 3) < 3
        for prepared in in_threads(lambda item: self._prepare(*item), enumerate([clouds] if single else clouds)):
            yield {name: values for name, values in prepared.arrays.items() if name != "parts"}

    def _prepare(self, index: int, cloud: Any) -> Prepared:
        name = f"Cloud {index}"
        if isinstance(cloud, str | os.PathLike):
            name, cloud = str(cloud), read_shape(cloud)
        try:
            shape = checked(cloud if isinstance(cloud, Shape) else shape_from_array(cloud), name)
            prepared = self.info.preprocessor(shape)
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        if prepared.distinct < self.network.points:
            logger.warning(
                f"{name} has {prepared.distinct} distinct points and the model takes {self.network.points}, "
                "so its answer is less reliable."
            )
        return prepared
