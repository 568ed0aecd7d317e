"""What a run knows of the shapes that it was trained on."""

import os
from typing import Any, NamedTuple

import numpy as np

from composite_jax.data.dataset import Dataset
from composite_jax.data.info import DataInfo
from composite_jax.data.loading import DataRequest, load_dataset
from composite_jax.data.memory import StoredMemory, recall_roles, remember
from composite_jax.data.splits import Shares
from composite_jax.errors import InputError
from composite_jax.runs.reader import read_memory


class OwnData(NamedTuple):
    """Where a run's data was, and its `stored` memory of it, which formats 1 and 2 lack."""

    request: DataRequest
    digest: str
    stored: StoredMemory | None
    shares: Shares

    @classmethod
    def of_run(cls, workdir: str | os.PathLike, data: Any, info: DataInfo) -> OwnData:
        """`data` are the run's settings of that name."""
        request = DataRequest.from_settings(data).as_in(info)
        return cls(request, info.digest, read_memory(workdir), Shares.from_settings(data))

    def roles(self, dataset: Dataset) -> np.ndarray | None:
        return recall_roles(dataset, self.digest, self.stored, self.shares)

    def memory(self) -> StoredMemory | None:
        """A run that has stored none gets it from its data, if that is still as it was."""
        if self.stored is not None or not self.request.path:  # Nothing is downloaded just for this.
            return self.stored
        try:
            dataset = load_dataset(self.request)
        except InputError:
            return None
        roles = self.roles(dataset)
        return None if roles is None else remember(dataset, roles)._asdict()
