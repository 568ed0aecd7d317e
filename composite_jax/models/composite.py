"""The composite: a regular and a rotation-invariant backbone, under a joint head and one head each."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from composite_jax import geometry
from composite_jax.models.contract import Clouds, Encoding, gather_rows
from composite_jax.models.decoder import Decoder, append_per_cloud
from composite_jax.models.heads import Head


class Outputs(NamedTuple):
    """What a model returns.

    Attributes:
        logits: `[B, classes]`, or `[B, N, parts]` for segmentation, of the joint head.
        heads: logits by head: `joint` and, with two backbones, `regular` and `invariant`.
        embeddings: `[B, D]` by branch.
    """

    logits: Array
    heads: dict[str, Array]
    embeddings: dict[str, Array]


class Composite(nn.Module):
    """Two backbones whose embeddings are joined, or either backbone alone under `head`.

    Attributes:
        decoder_width: if positive, the heads label every point, from each branch's decoded features.
        categories: if positive, a segmenter's heads are also told which of so many categories the shape has.
        implementation: of the operations that have kernels; see `kernels.choose_implementation`.
    """

    head: Head
    regular: nn.Module | None = None
    invariant: nn.Module | None = None
    decoder_width: int = 0
    categories: int = 0
    implementation: str = "auto"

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
        category: Array | None = None,
        train: bool = False,
        ordered: bool = False,
    ) -> Outputs:
        """Runs the network alone: nothing is centred, scaled or resampled.

        Args:
            points: `[B, N, 3]`.
            normals: `[B, N, 3]`; estimated if absent.
            scalars: `[B, N, S]` further values per point.
            category: `[B]`, if the module has `categories`.
            train: whether to use batch statistics and dropout.
            ordered: whether the rows are in farthest-point order already. If not, sampling starts from row 0.
        """
        chex.assert_shape(points, (None, None, 3))
        if normals is None:
            normals = jax.vmap(geometry.estimate_normals)(points)
        chex.assert_equal_shape([points, normals])
        clouds, count = (
            Clouds(jnp.asarray(points), jnp.asarray(normals), scalars, {}, self.decoder_width > 0, self.implementation),
            points.shape[1],
        )
        if not ordered:
            order = jax.vmap(lambda cloud: geometry.farthest_point_sample(cloud, count, 0, self.implementation))(points)
            clouds = jax.tree.map(lambda values: gather_rows(values, order), clouds)
        declared = [backbone.searches(count) for backbone in self.branches.values() if hasattr(backbone, "searches")]
        clouds = clouds.sharing(search for searches in declared for search in searches)

        encodings = {name: backbone(clouds, train) for name, backbone in self.branches.items()}
        features = {name: self._features(name, encoding, clouds, train) for name, encoding in encodings.items()}
        heads = self._heads(features, category, train)
        if clouds.per_point and not ordered:
            heads = {name: gather_rows(logits, jnp.argsort(order)) for name, logits in heads.items()}
        return Outputs(heads["joint"], heads, {name: encoding.embedding for name, encoding in encodings.items()})

    @nn.nowrap
    def _features(self, branch: str, encoding: Encoding, clouds: Clouds, train: bool) -> Array:
        """What a branch gives the heads: `[B, D]`, or `[B, N, D]` for segmentation."""
        if not clouds.per_point:
            return encoding.embedding
        if encoding.point_features is not None:
            return encoding.point_features
        return Decoder(self.decoder_width, name=f"{branch}_decoder")(encoding, clouds, train)

    @nn.nowrap
    def _heads(self, features: dict[str, Array], category: Array | None, train: bool) -> dict[str, Array]:
        def told(x: Array) -> Array:
            return append_per_cloud(x, jax.nn.one_hot(category, self.categories)) if self.categories else x

        heads = {"joint": self.head(told(jnp.concatenate(list(features.values()), -1)), train)}
        if len(features) > 1:
            for name, x in features.items():
                heads[name] = Head(self.head.classes, widths=(), name=f"{name}_head")(told(x), train)
        return heads
