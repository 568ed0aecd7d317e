"""The composite paper's rotation-invariant backbone: RIConv++ reduced to three features."""

import jax
from flax import linen as nn

from composite_jax import geometry
from composite_jax.models.contract import Clouds, Encoding, Level, Search, level_searches
from composite_jax.models.layers.edges import max_pool
from composite_jax.models.layers.invariant import InvariantLayer, with_scalars
from composite_jax.models.layers.units import Unit
from composite_jax.parallel.devices import map_clouds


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
        *earlier, last = level_searches(count, self.strides, self.neighbours)
        return [*earlier, last._replace(k=min(last.k, last.among)) if self.rich else last]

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
            features = clouds.block(layer, pairs, with_scalars(features, clouds.scalars), neighbours, train=train)
            if self.rich:
                features = Unit(width, name=f"centre_{index}")(features, train)
            levels.append(Level(clouds.points[:, : search.centres], features))
        last = with_scalars(features, clouds.scalars)
        assert last is not None
        return Encoding(max_pool(last), tuple(levels))
