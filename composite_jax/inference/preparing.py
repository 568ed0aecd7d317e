"""From what a user passes to a trained run's input, with a word about whatever was unusual."""

import dataclasses
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from composite_jax.data.example import Example, ShapeValues
from composite_jax.data.files import as_shape, each_shape
from composite_jax.data.preprocess import Preprocessed, Preprocessor
from composite_jax.data.shape import Shape, checked
from composite_jax.errors import InputError, attempting, naming
from composite_jax.log import logger
from composite_jax.parallel.processes import in_processes, worker_count


@dataclasses.dataclass(frozen=True)
class Preparer:
    """Applies a run's `preprocessor`, for a network that takes so many `points`."""

    preprocessor: Preprocessor
    points: int

    def __call__(self, cloud: Any, name: str) -> tuple[Shape, Preprocessed]:
        """Returns the shape with all its rows, and the network's input."""
        if isinstance(cloud, str | os.PathLike):
            cloud = as_shape(cloud)  # Its errors name the file already.
        with naming(name):
            shape = dataclasses.replace(as_shape(cloud), parts=None, face_parts=None)
            preprocessed = self.preprocessor(checked(shape, name))
        if preprocessed.dropped:
            logger.warning(f"{name}: dropped {preprocessed.dropped} points whose scalars are not finite.")
        if preprocessed.strays:
            logger.info(f"{name}: dropped {preprocessed.strays} stray points.")
        if preprocessed.distinct < self.points:
            logger.warning(
                f"{name} has {preprocessed.distinct} distinct points and the model takes {self.points}, "
                "so its answer is less reliable."
            )
        return shape, preprocessed

    def each(self, clouds: Any, category: Any) -> Iterator[Example | InputError]:
        """Yields each cloud's example, or the error that makes it unusable."""

        def example(numbered: tuple[int, Any]) -> Example:
            number, cloud = numbered
            values, placement, *_ = self(cloud, name_of(cloud, f"Cloud {number}"))[1]
            return Example(values, ShapeValues(category, radius=np.float32(placement.radius)))

        shapes = each_shape(clouds)
        # A stream may be short, and other objects may not survive the way to another process.
        listed = shapes if isinstance(shapes, list | tuple | np.ndarray) else ()
        count = len(listed) * all(isinstance(one, str | os.PathLike | np.ndarray) for one in listed)
        return in_processes(attempting(example), enumerate(shapes), worker_count(count))


def name_of(cloud: Any, otherwise: str) -> str:
    return os.fspath(cloud) if isinstance(cloud, str | os.PathLike) else otherwise
