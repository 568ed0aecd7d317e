"""The SE(3) network's geometry: levels of farthest-point samples, their balls and their frames."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from composite_jax import geometry
from composite_jax.errors import choose
from composite_jax.geometry.frames import FRAME_NEIGHBOURS
from composite_jax.models.contract import Clouds, Search, gather_rows
from composite_jax.models.layers.se3 import Neighbourhoods
from composite_jax.parallel.devices import map_clouds


@dataclasses.dataclass(frozen=True)
class Ball:
    """A level of the first `size` rows, which a convolution reads within `radius`: the nearest `cap` at most."""

    size: int
    radius: float
    cap: int


class Levels:
    """One search per level serves its frames and every convolution that reads it."""

    def __init__(self, clouds: Clouds, balls: Sequence[Ball], readers: Sequence[int]) -> None:
        """`readers[s]` is the finest level that reads level s."""
        count = clouds.points.shape[1]
        self.balls = [Ball(min(ball.size, count), ball.radius, min(ball.cap, ball.size, count)) for ball in balls]
        self._clouds, self._neighbours, self._inside = clouds, [], []
        for ball, reader in zip(self.balls, readers, strict=True):
            # One neighbour beyond the cap tells whether the ball overflows.
            search = Search(self.balls[reader].size, ball.size, min(max(ball.cap + 1, FRAME_NEIGHBOURS), ball.size))
            neighbours = clouds.neighbours(search)
            offsets = gather_rows(clouds.points, neighbours) - clouds.points[:, : search.centres, None]
            self._neighbours.append(neighbours)
            self._inside.append(geometry.norm(offsets) < ball.radius)

    def points(self, level: int) -> Array:
        return self._clouds.points[:, : self.balls[level].size]

    def overflow(self) -> Array:
        """The share of balls that hold more points than their cap."""
        cut = [inside[..., ball.cap :].any(2).ravel() for ball, inside in zip(self.balls, self._inside, strict=True)]
        return jnp.concatenate(cut).mean()

    def frames(self, kind: str, count: int, up_axis: int, key: Array) -> list[Array]:
        """`[B, M, F, 3, 3]` for each level, where F is `count` or as many as the kind has."""
        up, batch = jnp.eye(3)[up_axis], self._clouds.points.shape[0]

        def sampled(frames: Array, key: Array) -> Array:
            some = geometry.sample_frames(key, frames.reshape(-1, *frames.shape[2:]), count)
            return some.reshape(batch, -1, *some.shape[1:])

        def of_level(level: int) -> Array:
            points, own_key = self.points(level), jax.random.fold_in(key, level)
            size = points.shape[1]
            local = points, self._neighbours[level][:, :size, :FRAME_NEIGHBOURS]
            everything = jnp.arange(self._clouds.points.shape[1])[None]
            kinds = {
                "pca": lambda: sampled(map_clouds(geometry.pca_frames, *local), own_key),
                "pca_up": lambda: sampled(
                    map_clouds(lambda p, n: geometry.fixed_axis_frames(p, n, up), *local), own_key
                ),
                "random": lambda: geometry.random_frames(own_key, (batch, size, count)),
                "random_up": lambda: geometry.random_frames(own_key, (batch, size, count), up),
                "global": lambda: sampled(
                    jax.vmap(geometry.pca_frames, (0, None))(self._clouds.points, everything), key
                ),
                "none": lambda: jnp.eye(3)[None, None, None],
            }
            frames = choose("kind of frames", kind, kinds)()
            return jnp.broadcast_to(frames, (batch, size, *frames.shape[2:]))

        return [of_level(level) for level in range(len(self.balls))]

    def between(self, source: int, target: int, frames: Sequence[Array], oriented: bool) -> Neighbourhoods:
        ball = self.balls[source]
        rows = slice(None), slice(self.balls[target].size), slice(ball.cap)
        return Neighbourhoods(
            self.points(source),
            frames[source],
            self.points(target),
            frames[target],
            self._neighbours[source][rows],
            self._inside[source][rows],
            ball.radius,
            oriented,
            self._clouds.implementation,
        )
