"""The classifier and segmenter of Weijler and Hermosilla, on levels of farthest-point samples."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import Array

from composite_jax.errors import choose
from composite_jax.models.contract import Clouds, Encoding, Level
from composite_jax.models.layers.se3 import MOMENTUM, Neighbourhoods, SE3Block, SE3Conv
from composite_jax.models.layers.se3_levels import Ball, Levels
from composite_jax.models.layers.units import BatchNorm, Linear, gelu

_MIXED_FRAMES = {1: 0.5, 2: 0.35, 4: 0.15}
_Between = Callable[[int, int], Neighbourhoods]


class SE3Net(nn.Module):
    """The defaults are the paper's classifier. With all four `pca` frames it is exactly invariant.

    Attributes:
        balls: level 0, which the stem reads, then one level per stage.
        frames: `pca`, `pca_up`, `random`, `random_up`, `global` (the whole cloud's) or `none`.
        train_frames: how many per point in training: 1, 2, 4, or 0 to draw that number for each batch.
        test_frames: how many otherwise. They are drawn from the `frames` stream if there is one, or else a fixed key.
        up_axis: the coordinate that the `_up` kinds hold fixed.
        drop_path: the last block's rate; it rises linearly from 0.
        layer_scale: the first value of each residual branch's gain.
    """

    balls: tuple[Ball, ...] = (
        Ball(2245, 0.1, 48),
        Ball(2125, 0.1, 48),
        Ball(502, 0.2, 48),
        Ball(95, 0.4, 32),
        Ball(37, 0.6, 24),
        Ball(16, 0.8, 16),
    )
    widths: tuple[int, ...] = (32, 64, 128, 256, 512)
    blocks: tuple[int, ...] = (2, 3, 4, 6, 4)
    frames: str = "pca"
    train_frames: int = 2
    test_frames: int = 4
    up_axis: int = 2
    drop_path: float = 0.2
    layer_scale: float = 1e-6

    @property
    def rotation_invariant(self) -> bool:
        return self.frames in ("pca", "global") and self.test_frames == 4

    @property
    def ignores_pose(self) -> bool:
        return self.frames in ("pca", "global", "random")

    @nn.compact
    def __call__(self, clouds: Clouds, train: bool) -> Encoding:
        choose("train_frames", str(self.train_frames), dict.fromkeys("0124"))
        choose("test_frames", str(self.test_frames), dict.fromkeys("124"))
        balls, stages = list(self.balls), len(self.widths)
        readers = list(range(stages + 1))
        if clouds.per_point:
            # The output points are one more level, which needs frames but which nothing reads.
            balls.append(Ball(clouds.points.shape[1], 0.0, 1))
            readers = [-1, 0, *[1] * (stages - 1), -1]
        levels = Levels(clouds, balls, readers)
        if not self.is_initializing():
            self.sow("diagnostics", "neighbour_overflow", levels.overflow())
        key = self.make_rng("frames") if self.has_rng("frames") else jax.random.key(0)
        inputs = jnp.ones((*levels.points(0).shape[:2], 1))
        if clouds.scalars is not None:
            inputs = jnp.concatenate([inputs, clouds.scalars[:, : inputs.shape[1]]], -1)

        def run(layers: _Layers, count: int) -> Encoding:
            frames = levels.frames(self.frames, count, self.up_axis, key)
            between = functools.partial(levels.between, frames=frames, oriented=self.frames != "none")
            return layers(jnp.repeat(inputs[:, :, None], frames[0].shape[2], 2), between, clouds, train)

        layers = _Layers(self.widths, self.blocks, self.drop_path, self.layer_scale, name="layers")
        if not train or self.is_initializing():
            return run(layers, self.test_frames)
        if self.train_frames:
            return run(layers, self.train_frames)
        drawn = jax.random.categorical(self.make_rng("frames"), np.log(list(_MIXED_FRAMES.values())))
        return nn.switch(drawn, [functools.partial(run, count=count) for count in _MIXED_FRAMES], layers)


class _Layers(nn.Module):
    """The weights, which are the same for any number of frames. Stage s works on level s + 1."""

    widths: tuple[int, ...]
    blocks: tuple[int, ...]
    drop_path: float
    layer_scale: float

    @nn.compact
    def __call__(self, x: Array, between: _Between, clouds: Clouds, train: bool) -> Encoding:
        x = self._conv_unit("stem_0", x, between(0, 1), train)
        x = self._conv_unit("stem_1", x, between(1, 1), train)
        x = self._norm("stem_2", Linear(self.widths[0], name="stem_2")(x), train)
        rates, stages = iter(np.linspace(0, self.drop_path, sum(self.blocks)).tolist()), []
        for stage, (width, blocks) in enumerate(zip(self.widths, self.blocks, strict=True)):
            if stage:
                name = f"down_{stage}"
                x = SE3Conv(width, name=name)(self._norm(name, x, train), between(stage, stage + 1))
            for index in range(blocks):
                block = SE3Block(next(rates), self.layer_scale, name=f"block_{stage}_{index}")
                x = clouds.block(block, x, between(stage + 1, stage + 1), train=train)
            stages.append(x)
        levels = tuple(Level(between(s, s).points, x.mean(2)) for s, x in enumerate(stages, 1))
        embedding = levels[-1].features.mean(1)
        if clouds.per_point:
            return Encoding(embedding, levels, self._decode(stages, between, train).mean(2))
        return Encoding(BatchNorm(name="embedding_norm")(embedding, train), levels)

    @nn.nowrap
    def _decode(self, stages: list[Array], between: _Between, train: bool) -> Array:
        x, sides = stages[-1], []
        for stage in range(len(stages) - 1, 0, -1):
            side = Linear(self.widths[0], name=f"narrow_{stage}")(self._norm(f"narrow_{stage}", x, train))
            side = SE3Conv(self.widths[0], name=f"side_{stage}")(side, between(stage + 1, 1))
            sides.append(self._norm(f"side_{stage}", side, train))
            width, name = self.widths[stage - 1], f"up_{stage}"
            gain = self.param(f"{name}_gain", nn.initializers.constant(self.layer_scale), (width,))
            x = stages[stage - 1] + gain * SE3Conv(width, name=name)(
                self._norm(name, x, train), between(stage + 1, stage)
            )
        x = sum(sides, self._norm("side_0", Linear(self.widths[0], name="side_0")(x), train))
        return self._conv_unit("output", self._conv_unit("finest", x, between(1, 0), train), between(0, -1), train)

    @nn.nowrap
    def _norm(self, name: str, x: Array, train: bool) -> Array:
        return BatchNorm(MOMENTUM, name=f"{name}_norm")(x, train)

    @nn.nowrap
    def _conv_unit(self, name: str, x: Array, where: Neighbourhoods, train: bool) -> Array:
        return gelu(self._norm(name, SE3Conv(self.widths[0], name=name)(x, where), train))
