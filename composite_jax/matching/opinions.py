"""How alike shapes are in the opinion of a trained run."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from composite_jax.errors import InputError, all_of
from composite_jax.inference.predictor import load
from composite_jax.matching.index import Arrays, Index
from composite_jax.tasks import Classification


class Opinions:
    """Each shape has a vector, and the product of two is 1 if they are surely alike.

    A classifier's is the chance that both are of one class. A run that labels segments compares embeddings.
    """

    def __init__(self, workdir: str | os.PathLike) -> None:
        self._model = load(workdir)

    def learn(self, folder: Path, files: list[Path]) -> list[Path]:
        """Finds or recalls the vectors of a library's files, and returns those that the run can read."""
        digest = hashlib.sha256(repr(self._model.info).encode())
        for leaf in jax.tree.leaves(self._model.weights):
            digest.update(np.asarray(leaf).tobytes())
        index = Index(folder, "run", digest.hexdigest())
        files = index.update(files, self._each)
        self._vectors = np.array([vector for (vector,) in index.read(files, ["vector"])])
        return files

    def distances(self, shape: Any) -> np.ndarray:
        """Returns `[S]`, from 0 for shapes that are surely alike."""
        (found,) = all_of(self._each([shape]))
        return np.maximum(1 - self._vectors @ found["vector"], 0)

    def _each(self, shapes: list) -> Iterator[Arrays | InputError]:
        if self._model.task == Classification.name:
            for found in self._model.predict_each(shapes):
                yield found if isinstance(found, InputError) else {"vector": found.probabilities}
        else:
            for vector in self._model.embed_each(shapes):
                yield vector if isinstance(vector, InputError) else {"vector": vector / np.linalg.norm(vector)}
