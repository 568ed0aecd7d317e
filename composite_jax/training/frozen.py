"""Embeddings that are computed once, for training heads on frozen backbones."""

import numpy as np

from composite_jax.data.dataset import Split
from composite_jax.data.example import Example, ShapeValues
from composite_jax.models.network import Network, Variables
from composite_jax.parallel.inference import Inference


def embedded(network: Network, variables: Variables, splits: list[Split]) -> list[Split]:
    """Returns the same splits, with each branch's embeddings in place of the clouds."""
    embed = Inference(lambda variables, batch: network.infer(variables, batch).embeddings)

    def one(split: Split) -> Split:
        embeddings = embed.over_all(variables, split.take, len(split), "Embedding")
        columns = Example(None, ShapeValues(split.categories, embeddings))  # type: ignore[arg-type]
        return Split(columns, split.names, np.arange(len(split)))

    return [one(split) if len(split) else split for split in splits]
