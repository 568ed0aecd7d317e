"""Random changes to one training cloud, on the device."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from composite_jax import geometry
from composite_jax.config import NO_AUGMENTATION
from composite_jax.data.example import PointValues
from composite_jax.data.preprocess import complete_normals
from composite_jax.data.scanning import Scan, scan
from composite_jax.parallel.devices import map_clouds, on_each_device


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """The `augment` settings of a config, the data's up axis, and the implementation of sampling."""

    scale: tuple[float, float]
    stretch: tuple[float, float]
    shift: float
    jitter: float
    dropout: float
    mirror: bool
    rotation: str
    up_axis: int
    implementation: str
    damage: float = 0.0

    @property
    def changes_nothing(self) -> bool:
        return all(getattr(self, name) == value for name, value in NO_AUGMENTATION.items())

    def batch(self, keys: Array, clouds: PointValues, count: int) -> PointValues:
        """Damages some clouds, changes them all, and keeps `count` rows. `keys` is `[B]`, or `[S, B]` for S batches.

        Several batches are sampled together, which costs an accelerator no more launches than one. They are damaged
        in turn, which bounds the memory.
        """
        change: Callable = functools.partial(on_each_device, jax.vmap(lambda key, cloud: self(key, cloud, count)))
        damage: Callable = functools.partial(map_clouds, self.damaged)
        renew: Callable = functools.partial(map_clouds, _with_new_normals)
        if clouds.points.ndim == 4:
            change, damage, renew = jax.vmap(change), _in_turn(damage), _in_turn(renew)
        if not self.damage:
            return change(keys, clouds)
        scans = damage(keys, clouds)
        return renew(Scan(change(keys, scans.cloud), scans.distinct))

    def damaged(self, key: Array, cloud: PointValues) -> Scan:
        """Returns a scan of the cloud with the probability `damage`, and else the cloud itself with `distinct` 0."""
        chance_key, scan_key = jax.random.split(jax.random.fold_in(key, 0x5CA9))
        up_axis = None if self.rotation == "so3" else self.up_axis
        chosen = jax.random.bernoulli(chance_key, self.damage)
        return lax.cond(chosen, lambda: scan(scan_key, cloud, up_axis), lambda: Scan(cloud, jnp.int32(0)))

    def __call__(self, key: Array, cloud: PointValues, count: int | None = None) -> PointValues:
        """Changes the points and normals, and keeps `count` rows in farthest-point order from a random start.

        Without a `count`, the rows stay as they are.
        """
        keys = iter(jax.random.split(key, 9))
        total = cloud.points.shape[0]

        def uniform(low: float, high: float, *shape: int) -> Array:
            return jax.random.uniform(next(keys), shape, minval=low, maxval=high)

        factors = uniform(*self.scale) * uniform(*self.stretch, 3)
        if self.mirror:
            factors *= jnp.where((uniform(0, 1, 3) < 0.5) & (jnp.arange(3) != self.up_axis), -1, 1)
        rotation = geometry.sample_rotation(next(keys), self.rotation, self.up_axis)
        points = geometry.rotate(cloud.points * factors, rotation) + uniform(-self.shift, self.shift, 3)
        if self.jitter:
            points += self.jitter * jnp.clip(jax.random.normal(next(keys), points.shape), -4, 4)
        # Normals transform with the inverse transpose, which keeps them perpendicular to the surface.
        normals = geometry.rotate(geometry.unit(cloud.normals / factors), rotation)
        changed = cloud._replace(points=points, normals=normals)
        if count is None:
            return changed

        start = jax.random.randint(next(keys), (), 0, total)
        rows = jnp.arange(total)
        if self.dropout:
            rows = jnp.where(uniform(0, 1, total) < uniform(0, self.dropout), start, rows)
        rows = rows[geometry.farthest_point_sample(points[rows], count, start, self.implementation)]
        return jax.tree.map(lambda values: geometry.gather(values, rows), changed)


def _in_turn(fn: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *batches: lax.map(lambda batch: fn(*batch), batches)


def _with_new_normals(scanned: Scan) -> PointValues:
    """A real scan's normals are estimated from its damaged points."""
    cloud, distinct = scanned
    unknown = jnp.zeros_like(cloud.normals)
    normals = lax.cond(
        distinct > 0, lambda: complete_normals(cloud.points, unknown, distinct, True, True), lambda: cloud.normals
    )
    return cloud._replace(normals=normals)
