"""The composite: a regular and a rotation-invariant backbone, under a joint head and one head each."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from composite_jax import geometry
from composite_jax.models.contract import Clouds, gather_rows
from composite_jax.models.heads import Head


class Outputs(NamedTuple):
    """What a model returns.

    Attributes:
        logits: `[B, classes]`, of the joint head.
        heads: logits by head: `joint` and, with two backbones, `regular` and `invariant`.
        embeddings: `[B, D]` by branch.
    """

    logits: Array
    heads: dict[str, Array]
    embeddings: dict[str, Array]


class Composite(nn.Module):
    """Two backbones whose embeddings are joined, or either backbone alone under `head`."""

    head: Head
    regular: nn.Module | None = None
    invariant: nn.Module | None = None

    @property
    def branches(self) -> dict[str, nn.Module]:
        both = {"regular": self.regular, "invariant": self.invariant}
        return {name: backbone for name, backbone in both.items() if backbone is not None}

    @nn.compact
    def __call__(
        self,
        points: Array,
        normals: Array | None = None,
        scalars: Array | None = None,
        *,
        train: bool = False,
        ordered: bool = False,
    ) -> Outputs:
        """Runs the network alone: nothing is centred, scaled or resampled.

        Args:
            points: `[B, N, 3]`.
            normals: `[B, N, 3]`; estimated if absent.
            scalars: `[B, N, S]` further values per point.
            train: whether to use batch statistics and dropout.
            ordered: whether the rows are in farthest-point order already. If not, sampling starts from row 0.
        """
        chex.assert_shape(points, (None, None, 3))
        if normals is None:
            normals = jax.vmap(geometry.estimate_normals)(points)
        chex.assert_equal_shape([points, normals])
        clouds, count = Clouds(jnp.asarray(points), jnp.asarray(normals), scalars), points.shape[1]
        if not ordered:
            order = jax.vmap(lambda cloud: geometry.farthest_point_sample(cloud, count))(points)
            clouds = jax.tree.map(lambda values: gather_rows(values, order), clouds)
        declared = [backbone.searches(count) for backbone in self.branches.values() if hasattr(backbone, "searches")]
        clouds = clouds.sharing(search for searches in declared for search in searches)

        embeddings = {name: backbone(clouds, train).embedding for name, backbone in self.branches.items()}
        heads = {"joint": self.head(jnp.concatenate(list(embeddings.values()), -1), train)}
        if len(embeddings) > 1:
            for name, embedding in embeddings.items():
                heads[name] = Head(self.head.classes, widths=(), name=f"{name}_head")(embedding, train)
        return Outputs(heads["joint"], heads, embeddings)
