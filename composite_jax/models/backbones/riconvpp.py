"""RIConv++ (Zhang, Hua and Yeung, 2022), with the choices fixed that made the published code depend on the pose."""

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from composite_jax import geometry
from composite_jax.models.contract import Clouds, Encoding, Level, Search, level_searches
from composite_jax.models.layers.invariant import InvariantLayer, with_scalars
from composite_jax.models.layers.units import Unit
from composite_jax.parallel.devices import map_clouds


class RIConvPP(nn.Module):
    """Layer s keeps one point in `strides[s]`. A classifier ends in a global layer, and a segmenter in a decoder."""

    widths: tuple[int, ...] = (32, 64, 128, 256)
    strides: tuple[int, ...] = (2, 4, 8, 16)
    neighbours: tuple[int, ...] = (8, 16, 32, 64)
    global_width: int = 512
    decoder_neighbours: tuple[int, ...] = (8, 16, 32, 32)

    @nn.nowrap
    def searches(self, count: int) -> list[Search]:
        return level_searches(count, self.strides, self.neighbours)

    @nn.compact
    def __call__(self, clouds: Clouds, train: bool) -> Encoding:
        def layer(name: str, width: int, search: Search, features: Array | None) -> Array:
            pairs, ordered = map_clouds(
                geometry.ordered_features, clouds.points, clouds.normals, clouds.neighbours(search)
            )
            features = with_scalars(features, clouds.scalars)
            return clouds.block(InvariantLayer(width, name=name), pairs, features, ordered, train=train)

        levels: list[Level] = []
        for index, (search, width) in enumerate(zip(self.searches(clouds.points.shape[1]), self.widths, strict=True)):
            features = layer(f"layer_{index}", width, search, levels[-1].features if levels else None)
            levels.append(Level(clouds.points[:, : search.centres], features))
        points, x = levels[-1]
        if not clouds.per_point:
            # The authors measure from the origin, which is this centroid in their centred data.
            last = points, clouds.normals[:, : points.shape[1]], clouds.points.mean(1)
            pairs, ordered = map_clouds(geometry.global_ordered_features, *last)
            pooled = InvariantLayer(self.global_width, name=f"layer_{len(levels)}")(pairs, x, ordered, train)
            return Encoding(pooled[:, 0], tuple(levels))

        for index, k in zip(reversed(range(len(levels))), self.decoder_neighbours, strict=True):
            finer = levels[index - 1].points if index else clouds.points
            x = layer(f"up_{index}", x.shape[-1], Search(finer.shape[1], x.shape[1], k), x)
            if index:
                x = Unit(self.widths[index], name=f"skip_{index}")(
                    jnp.concatenate([x, levels[index - 1].features], -1), train
                )
        return Encoding(levels[-1].features.max(1), tuple(levels), x)
