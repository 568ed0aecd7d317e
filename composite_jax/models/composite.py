"""The composite: a regular and a rotation-invariant backbone, under a joint head and one head each."""

import dataclasses
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array, lax

from composite_jax import geometry
from composite_jax.models.contract import Clouds, Encoding, gather_rows
from composite_jax.models.decoder import Decoder, append_per_cloud
from composite_jax.models.fusion import Fusion
from composite_jax.models.heads import Head
from composite_jax.models.layers.storage import widened

BRANCHES = ("regular", "invariant")


class Outputs(NamedTuple):
    """What a model returns.

    Attributes:
        logits: `[B, classes]`, or `[B, N, segments]` for segmentation, of the joint head.
        heads: logits by head: `joint` and, with two backbones, `regular` and `invariant`.
        embeddings: `[B, D]` by branch.
    """

    logits: Array
    heads: dict[str, Array]
    embeddings: dict[str, Array]


class Composite(nn.Module):
    """Two backbones whose features are joined, or either backbone alone under `head`.

    Attributes:
        fusion: a kind of `Fusion`.
        branch_head_widths: the hidden layers of each branch's own head.
        frozen: whether the backbones keep their weights and statistics, and stay in evaluation mode.
        decoder_width: if positive, the heads label every point, from each branch's decoded features.
        categories: if positive, a segmenter's heads are also told which of so many categories the shape has.
        implementation: of the operations that have kernels; see `kernels.choose_implementation`.
        rematerialise: whether the backbones' blocks are computed twice in training, to save memory.
        regular_axes: the order in which the regular backbone gets x, y and z, if it was trained with another axis up.
    """

    head: Head
    regular: nn.Module | None = None
    invariant: nn.Module | None = None
    fusion: str = "concatenate"
    branch_head_widths: tuple[int, ...] = ()
    frozen: bool = False
    decoder_width: int = 0
    categories: int = 0
    implementation: str = "auto"
    rematerialise: bool = False
    regular_axes: tuple[int, ...] = (0, 1, 2)

    def setup(self) -> None:
        self.join = Fusion(self.fusion)
        self.decoder = {name: Decoder(self.decoder_width) for name in BRANCHES}
        self.own_head = {
            name: Head(self.head.classes, self.branch_head_widths, self.head.dropout, standardise=True)
            for name in BRANCHES
        }

    @property
    def branches(self) -> dict[str, nn.Module]:
        return {name: getattr(self, name) for name in BRANCHES if getattr(self, name) is not None}

    @property
    def heads_read_embeddings(self) -> bool:
        """Whether nothing but the heads stands between the backbones' embeddings and the logits."""
        return self.decoder_width == 0

    @nn.nowrap
    def ignores_pose(self, branch: str) -> bool:
        """Whether no pose suits the branch's backbone better than another."""
        backbone = self.branches[branch]
        return getattr(backbone, "ignores_pose", getattr(backbone, "rotation_invariant", branch == "invariant"))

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
        count, per_point = points.shape[1], self.decoder_width > 0
        options = per_point, self.implementation, self.rematerialise
        clouds = Clouds(jnp.asarray(points), jnp.asarray(normals), scalars, {}, *options)
        if not ordered:
            order = jax.vmap(lambda cloud: geometry.farthest_point_sample(cloud, count, 0, self.implementation))(points)
            clouds = jax.tree.map(lambda values: gather_rows(values, order), clouds)

        encodings = self._encode(clouds, train)
        features = embeddings = {name: widened(encoding.embedding) for name, encoding in encodings.items()}
        if per_point:
            features = {name: self._decode(name, encoding, clouds, train) for name, encoding in encodings.items()}
        heads = self.classify(features, category, train).heads
        if per_point and not ordered:
            heads = {name: gather_rows(logits, jnp.argsort(order)) for name, logits in heads.items()}
        return Outputs(heads["joint"], heads, embeddings)

    def classify(self, features: dict[str, Array], category: Array | None = None, train: bool = False) -> Outputs:
        """The heads alone, on each branch's `features`: `[B, D]`, or `[B, N, D]` for segmentation."""

        def told(x: Array) -> Array:
            return append_per_cloud(x, jax.nn.one_hot(category, self.categories)) if self.categories else x

        both = [features[name] for name in self.branches]
        heads = {"joint": self.head(told(self.join(*both) if len(both) > 1 else both[0]), train)}
        if len(both) > 1:
            heads |= {name: self.own_head[name](told(features[name]), train) for name in BRANCHES}
        return Outputs(heads["joint"], heads, features)

    def _encode(self, clouds: Clouds, train: bool) -> dict[str, Encoding]:
        declaring = [backbone for backbone in self.branches.values() if hasattr(backbone, "searches")]
        clouds = clouds.sharing(search for b in declaring for search in b.searches(clouds.points.shape[1]))
        learns = train and not self.frozen
        encodings = {name: backbone(self._shown(name, clouds), learns) for name, backbone in self.branches.items()}
        return lax.stop_gradient(encodings) if self.frozen else encodings

    def _decode(self, branch: str, encoding: Encoding, clouds: Clouds, train: bool) -> Array:
        if encoding.point_features is not None:
            return encoding.point_features
        return self.decoder[branch](encoding, self._shown(branch, clouds), train)

    def _shown(self, branch: str, clouds: Clouds) -> Clouds:
        if branch != "regular" or self.regular_axes == (0, 1, 2):
            return clouds
        points, normals = (values[..., list(self.regular_axes)] for values in (clouds.points, clouds.normals))
        return dataclasses.replace(clouds, points=points, normals=normals)
