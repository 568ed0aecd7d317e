"""What a backbone receives and returns.

A backbone is any Flax module with `__call__(clouds: Clouds, train: bool) -> Encoding`. It may also have:

- `searches(count) -> Sequence[Search]`, the neighbour lists it will ask for, so that branches can share them;
- `rotation_invariant = False`, which stops `embed` from offering its embedding as invariant;
- `ignores_pose = True`, if it is invariant on average, so that re-posing a shape would gain nothing.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import struct
from jax import Array

from composite_jax import geometry
from composite_jax.errors import InputError
from composite_jax.parallel.devices import map_clouds


class Search(NamedTuple):
    """For each of a cloud's first `centres` rows, the `k` nearest of its first `among` rows."""

    centres: int
    among: int
    k: int


@struct.dataclass
class Clouds:
    """A batch of clouds in farthest-point order, so that the first m rows are an even sample of any size m.

    Attributes:
        points: `[B, N, 3]`.
        normals: `[B, N, 3]`, of unit length.
        scalars: `[B, N, S]` further values per point, or None.
        found: neighbour lists that are already known, by the number of rows searched.
        per_point: whether the task is segmentation.
        implementation: of the operations that have kernels.
        rematerialise: whether `block` trades time for memory.
    """

    points: Array
    normals: Array
    scalars: Array | None = None
    found: dict[int, Array] = struct.field(default_factory=dict)
    per_point: bool = struct.field(pytree_node=False, default=False)
    implementation: str = struct.field(pytree_node=False, default="auto")
    rematerialise: bool = struct.field(pytree_node=False, default=False)

    def block(self, module: nn.Module, *inputs: Any, train: bool) -> Array:
        """`module(*inputs, train)`. With `rematerialise`, its inner values are computed again for the gradient."""

        def call(module: nn.Module, *inputs: Any) -> Array:
            return module(*inputs, train)

        return (nn.remat(call) if self.rematerialise and train else call)(module, *inputs)

    def coordinates_and_scalars(self) -> Array:
        """`[B, N, 3 + S]`."""
        return self.points if self.scalars is None else jnp.concatenate([self.points, self.scalars], -1)

    def neighbours(self, search: Search) -> Array:
        """`[B, centres, k]` rows, nearest first."""
        centres, among, k = search
        if not (0 < centres <= self.points.shape[1] and k <= among <= self.points.shape[1]):
            raise InputError(
                f"Clouds of {self.points.shape[1]} points are too small for this backbone, which looks for "
                f"{k} neighbours of {centres} centres among {among} points. Raise data.points."
            )
        known = self.found.get(among)
        if known is not None and known.shape[1] >= centres and known.shape[2] >= k:
            return known[:, :centres, :k]
        return map_clouds(
            lambda points: geometry.knn(points[:centres], points[:among], k, self.implementation).indices, self.points
        )

    def sharing(self, searches: Iterable[Search]) -> Clouds:
        """Answers all searches among the same rows with one. XLA drops those that nobody reads."""
        merged: dict[int, Search] = {}
        for search in searches:
            other = merged.get(search.among, search)
            merged[search.among] = Search(*map(max, search, other, strict=True))
        return dataclasses.replace(self, found={among: self.neighbours(search) for among, search in merged.items()})


class Level(NamedTuple):
    """`points` `[B, M, 3]` and their `features` `[B, M, C]`."""

    points: Array
    features: Array


class Encoding(NamedTuple):
    """A backbone's `embedding` `[B, D]`, and its `levels` from fine to coarse.

    A backbone with a decoder of its own gives `point_features` `[B, N, C]` when the task is segmentation.
    """

    embedding: Array
    levels: tuple[Level, ...] = ()
    point_features: Array | None = None


def gather_rows(values: Array, indices: Array) -> Array:
    """`[B, N, ...]` at `indices` `[B, *shape]`, as `[B, *shape, ...]`."""
    return jax.vmap(geometry.gather)(values, indices)


def level_searches(count: int, strides: Iterable[int], neighbours: Iterable[int]) -> list[Search]:
    """Levels of `count // stride` centres, each with its neighbours on the level before."""
    sizes = [count, *(count // stride for stride in strides)]
    return [Search(*search) for search in zip(sizes[1:], sizes[:-1], neighbours, strict=True)]
