"""The composite paper's rotation-invariant backbone: RIConv++ reduced to three features."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from composite_jax import geometry
from composite_jax.devices import map_clouds
from composite_jax.models.contract import Clouds, Encoding, Level, Search, level_searches
from composite_jax.models.edges import EdgeUnit, max_pool
from composite_jax.models.layers import Unit


class InvariantLayer(nn.Module):
    """Lifts pair features `[B, M, K, F]`, joins the neighbours' `features` `[B, N, I]` and pools: `[B, M, width]`."""

    width: int
    lift: tuple[int, ...] = (32, 64)

    @nn.compact
    def __call__(self, pairs: Array, features: Array | None, neighbours: Array, train: bool) -> Array:
        for index, width in enumerate(self.lift):
            pairs = Unit(width, name=f"lift_{index}")(pairs, train)
        return EdgeUnit(self.width, name="mix")(neighbours, train, edges=pairs, neighbours=features)


class RIBaseline(nn.Module):
    """The defaults are the paper's network. Layer s keeps one point in `strides[s]` of the input.

    Attributes:
        rich: adds the features that relate points to the whole cloud, and a unit on each level's centres.
    """

    widths: tuple[int, ...] = (64, 128, 256, 512)
    strides: tuple[int, ...] = (1, 2, 4, 8)
    neighbours: tuple[int, ...] = (8, 16, 32, 64)
    lift: tuple[int, ...] = (32, 64)
    rich: bool = False

    @nn.nowrap
    def searches(self, count: int) -> list[Search]:
        return level_searches(count, self.strides, self.neighbours)

    @nn.compact
    def __call__(self, clouds: Clouds, train: bool) -> Encoding:
        describe = geometry.rich_pair_features if self.rich else geometry.pair_features
        features, levels = None, []
        if self.rich:
            placement = jax.vmap(geometry.point_features)(clouds.points, clouds.normals)
            features = Unit(self.lift[-1], name="stem")(placement, train)
            levels.append(Level(clouds.points, features))
        for index, (search, width) in enumerate(zip(self.searches(clouds.points.shape[1]), self.widths, strict=True)):
            neighbours = clouds.neighbours(search)
            pairs = map_clouds(describe, clouds.points, clouds.normals, neighbours)
            layer = InvariantLayer(width, self.lift, name=f"layer_{index}")
            features = layer(pairs, _with_scalars(features, clouds), neighbours, train)
            if self.rich:
                features = Unit(width, name=f"centre_{index}")(features, train)
            levels.append(Level(clouds.points[:, : search.centres], features))
        last = _with_scalars(features, clouds)
        assert last is not None
        return Encoding(max_pool(last), tuple(levels))


def _with_scalars(features: Array | None, clouds: Clouds) -> Array | None:
    if features is None or clouds.scalars is None:
        return clouds.scalars if features is None else features
    return jnp.concatenate([features, clouds.scalars[:, : features.shape[1]]], -1)
