"""Embeddings that are computed once, for training heads on frozen backbones."""

import numpy as np

from composite_jax.data.dataset import Split
from composite_jax.models.network import Network, Variables
from composite_jax.parallel.devices import Inference


def embedded(network: Network, variables: Variables, splits: list[Split]) -> list[Split]:
    """The same splits, with each branch's embeddings in place of the clouds."""
    embed = Inference(lambda variables, batch: network.infer(variables, batch).embeddings)

    def one(split: Split) -> Split:
        arrays = embed.over_all(variables, split.take, len(split), "Embedding")
        names, groups = ([values[row] for row in split.rows] for values in (split.names, split.groups))
        return Split(arrays | {"labels": split.column("labels")}, names, groups, np.arange(len(split)))

    return [one(split) if len(split) else split for split in splits]
