"""PointMLP (Ma et al., 2022): residual MLPs on normalised differences of neighbouring features."""

from typing import ClassVar

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from composite_jax.geometry.vectors import safe_sqrt
from composite_jax.models.contract import Clouds, Encoding, Level, Search, gather_rows, level_searches
from composite_jax.models.layers.edges import EdgeUnit, max_pool
from composite_jax.models.layers.storage import widened
from composite_jax.models.layers.units import Unit, identity, relu

_LEAST_SPREAD = 0.01  # Of the features' spread over the whole cloud. An ordinary cloud has ten times as much.


class Residual(nn.Module):
    """`[..., C] -> [..., C]`, before the closing ReLU, which the caller may apply after pooling."""

    expansion: float

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        width = x.shape[-1]
        hidden = Unit(int(width * self.expansion), use_bias=False, name="inner")(x, train)
        return x + Unit(width, use_bias=False, activation=identity, name="outer")(hidden, train)


class Stage(nn.Module):
    """Features `[B, N, I]` and neighbours `[B, M, K]` to the centres' features `[B, M, width]`."""

    width: int
    edge_blocks: int
    centre_blocks: int
    expansion: float

    @nn.compact
    def __call__(self, features: Array, neighbours: Array, train: bool) -> Array:
        centres = neighbours.shape[1]
        alpha = self.param("alpha", nn.initializers.ones, features.shape[-1:])
        beta = self.param("beta", nn.initializers.zeros, features.shape[-1:])
        scaled = features * alpha / (_spread_of_differences(features, neighbours)[:, None, None] + 1e-5)
        x = EdgeUnit(self.width, use_bias=False, pool=not self.edge_blocks, name="transfer")(
            neighbours, train, neighbours=scaled, origins=scaled[:, :centres] - beta, centres=features[:, :centres]
        )
        for block in range(self.edge_blocks):
            x = Residual(self.expansion, name=f"edge_{block}")(x, train)
            x = relu(max_pool(x) if block == self.edge_blocks - 1 else x)
        for block in range(self.centre_blocks):
            x = relu(Residual(self.expansion, name=f"centre_{block}")(x, train))
        return x


def _spread_of_differences(features: Array, neighbours: Array) -> Array:
    """Each cloud's unbiased standard deviation `[B]` over all entries of f_j - f_i, from per-point sums.

    In a tiny cloud every neighbour is a repeat. Dividing by that spread of zero would magnify rounding errors until
    they swamp the whole batch's statistics, so it has a floor.
    """
    _, centres, k = neighbours.shape
    features = widened(features) - features[:, :1]  # Differences stay the same, and less cancels below.
    own = features[:, :centres]
    around = gather_rows(features, neighbours).sum(2)
    lengths = jnp.square(features).sum(-1)
    around_squared = gather_rows(lengths, neighbours).sum((1, 2))
    total = (around - k * own).sum((1, 2))
    squares = around_squared + (own * (k * own - 2 * around)).sum((1, 2))
    count = centres * k * features.shape[-1]
    floor = _LEAST_SPREAD**2 * lengths.mean(1) / features.shape[-1]
    return safe_sqrt(jnp.maximum((squares - total**2 / count) / (count - 1), floor))


class PointMLP(nn.Module):
    """The defaults are the full network. Stage s keeps one point in `strides[s]` of the input."""

    rotation_invariant: ClassVar[bool] = False

    stem: int = 64
    widths: tuple[int, ...] = (128, 256, 512, 1024)
    strides: tuple[int, ...] = (2, 4, 8, 16)
    neighbours: tuple[int, ...] = (24, 24, 24, 24)
    edge_blocks: tuple[int, ...] = (2, 2, 2, 2)
    centre_blocks: tuple[int, ...] = (2, 2, 2, 2)
    expansion: float = 1.0

    @nn.nowrap
    def searches(self, count: int) -> list[Search]:
        return level_searches(count, self.strides, self.neighbours)

    @nn.compact
    def __call__(self, clouds: Clouds, train: bool) -> Encoding:
        inputs = clouds.coordinates_and_scalars()
        levels = [Level(clouds.points, Unit(self.stem, use_bias=False, name="stem")(inputs, train))]
        sizes = zip(self.widths, self.edge_blocks, self.centre_blocks, strict=True)
        for index, (search, size) in enumerate(zip(self.searches(inputs.shape[1]), sizes, strict=True)):
            stage = Stage(*size, self.expansion, name=f"stage_{index}")
            features = clouds.block(stage, levels[-1].features, clouds.neighbours(search), train=train)
            levels.append(Level(clouds.points[:, : search.centres], features))
        return Encoding(max_pool(levels[-1].features), tuple(levels))
