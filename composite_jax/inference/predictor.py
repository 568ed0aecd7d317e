"""A trained run, ready for shapes in any form."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from composite_jax.answers.any_pose import HEAD, Model
from composite_jax.data.dataset import DataInfo
from composite_jax.data.files import read_rows
from composite_jax.data.preprocess import Prepared
from composite_jax.data.shape import Shape, checked, shape_from_array
from composite_jax.errors import InputError, choose, naming
from composite_jax.inference.trained import open_run
from composite_jax.inference.transfer import likeliest_parts
from composite_jax.log import logger
from composite_jax.models.build import OwnBackbones, build_network
from composite_jax.models.network import Batch, Network, Variables
from composite_jax.parallel.devices import Inference, in_threads

ShapeLike = ArrayLike | Shape | str | os.PathLike


def load(workdir: str | os.PathLike, backbones: OwnBackbones = None) -> "Predictor":
    """The best checkpoint of a run. `backbones` are the modules of your own that it was trained with."""
    config, info, model = open_run(workdir)
    if config.model.se3.frames.startswith("pca"):
        config.model.se3.test_frames = 4  # Exactly invariant, whatever number the run was scored with.
    return Predictor(build_network(config, info, backbones), model, info)


class Prediction(NamedTuple):
    """`probabilities` by head; whether the pose was `unfamiliar`; and if so the `rotation` into a familiar one."""

    probabilities: dict[str, Any]
    unfamiliar: Any
    rotation: Any


class Poses(NamedTuple):
    """Which shapes lie in an `unfamiliar` pose `[B]`, and `rotations` `[B, 3, 3]` that take them to a familiar one."""

    unfamiliar: np.ndarray
    rotations: np.ndarray


class Predictor:
    """Preprocesses as training did, and runs the network.

    `clouds` is an array `[B, N, 3]` or `[B, N, 6]` with normals, or a list of such clouds of any sizes, of `Shape`s
    or of paths. One cloud, shape or path counts as a list of one.
    """

    def __init__(self, network: Network, model: Model, info: DataInfo) -> None:
        self.network, self.info = network, info
        self.variables, self.default_head = jax.device_put(model)
        self._inference = Inference(self.answer)

    @property
    def class_names(self) -> list[str]:
        return list(self.info.class_names)

    def predict(self, clouds: ShapeLike | Iterable[ShapeLike], head: str = HEAD) -> np.ndarray:
        """Calibrated probabilities `[B, classes]`, or those of the paper's `joint`, `regular` or `invariant` head."""
        if self.info.segments:
            raise InputError("This run labels points: use segment.")
        head = self.head_name(head)
        found = list(self.predictions(self._examples(clouds), head))
        if unfamiliar := sum(bool(one.unfamiliar) for one in found):
            logger.warning(f"{unfamiliar} of {len(found)} shapes lie in an unfamiliar pose; `poses` says which.")
        return np.array([one.probabilities[head] for one in found], np.float32).reshape(-1, self.info.outputs)

    def poses(self, clouds: ShapeLike | Iterable[ShapeLike], category: str | None = None) -> Poses:
        """`points @ rotations[i].T` is shape i as the network prefers it. A familiar pose gets the identity."""
        told = self.category_arrays(category) if self.info.segments else {}
        found = list(self.predictions(example | told for example in self._examples(clouds)))
        rotations = np.array([one.rotation for one in found], np.float32).reshape(-1, 3, 3)
        return Poses(np.array([one.unfamiliar for one in found], bool), rotations)

    def embed(self, clouds: ShapeLike | Iterable[ShapeLike]) -> np.ndarray:
        """The invariant branch's embeddings `[B, D]`, which rotation leaves unchanged."""
        rows = list(self.embeddings(self.variables, self._examples(clouds)))
        return np.stack(rows) if rows else np.zeros((0, 0), np.float32)

    def segment(
        self, cloud: ShapeLike, category: str | None = None, head: str = HEAD, name: str = "The cloud"
    ) -> np.ndarray:
        """One part label `[N]` for each point or vertex of one shape, in its order. A row that is not finite gets -1.

        `category` limits the parts to that class's; without it, the likeliest class is taken. `name` is for messages.
        """
        if not self.info.segments:
            raise InputError("This run classifies whole shapes: use predict.")
        shape, prepared = self._prepare(cloud, name)
        head = self.head_name(head)
        (found,) = self.predictions([prepared.arrays | self.category_arrays(category)], head)
        warn_if_unfamiliar(found, name)
        finite = np.isfinite(shape.points).all(1)
        queries, seen = (shape.points[finite] - prepared.centre) / prepared.radius, prepared.arrays["points"]
        parts = likeliest_parts(queries, seen[: self.network.points], found.probabilities[head])
        labels = np.full(len(finite), -1)
        labels[finite] = np.array(self.info.part_labels)[parts]
        return labels

    @functools.cached_property
    def embeddings(self) -> Inference:
        backbone = self.network.module.invariant
        if backbone is None or not getattr(backbone, "rotation_invariant", True):
            raise InputError("This run has no rotation-invariant backbone. Train one with model.invariant set.")

        def embed(variables: Variables, batch: Batch) -> Array:
            any_category = {"labels": jnp.zeros(len(batch["points"]), jnp.int32)}  # Only heads read it.
            return self.network.infer(variables, batch | any_category).embeddings["invariant"]

        return Inference(embed)

    def predictions(self, examples: Iterable[dict[str, np.ndarray]], head: str = HEAD) -> Iterator[Prediction]:
        """For a stream of `example`s."""
        return self._inference(self.weights_for(head), examples)

    def weights_for(self, head: str) -> Model:
        """The paper's heads take every pose as it comes."""
        return self.variables, self.default_head if head == HEAD else self.default_head.with_threshold(-np.inf)

    def answer(self, model: Model, batch: Batch) -> Prediction:
        """The pure function behind `predictions`."""
        logits, unfamiliar, evidence = model[1](self.network, model[0], batch)
        probabilities = {name: self.network.probabilities(values, batch) for name, values in logits.items()}
        return Prediction(
            probabilities, unfamiliar, jnp.where(unfamiliar[:, None, None], evidence.rotation, jnp.eye(3))
        )

    def head_name(self, name: str) -> str:
        """Checks it. A lone backbone's head answers to its branch's name too."""
        branches = self.network.module.branches
        own = {branch: branch if len(branches) > 1 else "joint" for branch in branches}
        return choose("head", name, {HEAD: HEAD, "joint": "joint"} | own)

    def category_arrays(self, category: str | None) -> dict[str, np.ndarray]:
        """What an example needs to tell a segmenter its category."""
        if category is not None:
            labels = {name: label for label, name in enumerate(self.class_names)}
            return {"labels": np.array(choose("category", category, labels), np.int32)}
        if self.network.module.categories:
            raise InputError(
                f"This run must be told the shape's category (--category): one of {', '.join(self.class_names)}."
            )
        return {}

    def example(self, cloud: ShapeLike, name: str = "The cloud") -> dict[str, np.ndarray]:
        """One shape as the network takes it."""
        return self._prepare(cloud, name)[1].arrays

    def _examples(self, clouds: Any) -> Iterator[dict[str, np.ndarray]]:
        single = isinstance(clouds, Shape | str | os.PathLike) or getattr(clouds, "ndim", 3) < 3
        return in_threads(
            lambda item: self.example(item[1], f"Cloud {item[0]}"), enumerate([clouds] if single else clouds)
        )

    def _prepare(self, cloud: Any, name: str) -> tuple[Shape, Prepared]:
        if isinstance(cloud, str | os.PathLike):
            name, cloud = str(cloud), read_rows(cloud)
        with naming(name):
            shape = cloud if isinstance(cloud, Shape) else shape_from_array(cloud)
            prepared = self.info.preprocessor(checked(dataclasses.replace(shape, parts=None), name))
        if prepared.distinct < self.network.points:
            logger.warning(
                f"{name} has {prepared.distinct} distinct points and the model takes {self.network.points}, "
                "so its answer is less reliable."
            )
        return shape, prepared


def warn_if_unfamiliar(prediction: Prediction, name: object) -> None:
    if prediction.unfamiliar:
        logger.warning(f"{name} lies in an unfamiliar pose, and was re-posed.")
