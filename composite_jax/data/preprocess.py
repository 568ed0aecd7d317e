"""The one way from a shape to a network's input, for training, prediction and export alike."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from composite_jax import geometry
from composite_jax.data.distinct import traced_distinct
from composite_jax.data.example import UNLABELLED, PointValues
from composite_jax.data.line_sampling import sample_by_lines
from composite_jax.data.placing import Placement, candidates, traced_candidates, traced_without_strays, without_strays
from composite_jax.data.shape import Shape
from composite_jax.data.surface import sample_surface
from composite_jax.errors import InputError
from composite_jax.geometry.normals import NORMAL_NEIGHBOURS, flattest_directions

_MESH_SAMPLES_PER_POINT = 4
_MESH_SAMPLERS = {"lines": sample_by_lines, "faces": sample_surface}


class Preprocessed(NamedTuple):
    """A shape's kept points, with the user's own labels as their `segments`.

    Attributes:
        distinct: how many different points the shape has, besides strays.
        dropped: how many points were left out because one of their scalars is not finite.
        strays: how many different points were left out as strays.
    """

    values: PointValues
    placement: Placement
    distinct: int
    dropped: int
    strays: int


@dataclasses.dataclass(frozen=True)
class Preprocessor:
    """Drops a cloud's strays, and centres, scales and resamples a shape.

    The result does not depend on row order, units or position, and turns with the shape.

    Attributes:
        count: points to keep. A smaller cloud is repeated.
        normals: `estimated` from the kept points; the shape's own, `oriented` away from its centroid; or its own as
            `given`. Missing ones are always estimated.
        scalars: names of the per-point values to keep.
        drop_strays: see `data.strays`. A mesh never loses anything.
        mesh_sampling: a key of `_MESH_SAMPLERS`.
    """

    count: int
    normals: str = "oriented"
    scalars: tuple[str, ...] = ()
    drop_strays: bool = True
    mesh_sampling: str = "lines"

    def __call__(self, shape: Shape) -> Preprocessed:
        """Preprocesses a shape that has passed `checked`, placing it in float64."""
        for name in self.scalars:
            if name not in shape.scalars:
                raise InputError(f"lacks the per-point values {name!r}; it has {sorted(shape.scalars) or 'none'}")
        sample = _MESH_SAMPLERS[self.mesh_sampling]
        sampled = shape if shape.faces is None else sample(shape, _MESH_SAMPLES_PER_POINT * self.count)
        cloud = self._with_finite_scalars(sampled)
        everything = candidates(cloud.points)
        filters = self.drop_strays and shape.faces is None
        rows, points, placement, distinct = without_strays(cloud.points, everything) if filters else everything

        # Padding to a few sizes spares a compilation for every new one.
        size = self.count
        while size < len(rows):
            size *= 2
        with jax.default_device(_host_device()):
            order = np.asarray(_kept_rows(np.resize(points, (size, 3)), len(rows), self.count))
            kept, points = cloud.take(rows[order]), points[order]
            own = np.zeros_like(points) if kept.normals is None or self.normals == "estimated" else kept.normals
            estimate = not own.any(1).all()
            normals = complete_normals(points, own.astype(np.float32), distinct, estimate, self.normals != "given")

        scalars = np.stack([kept.scalars[name] for name in self.scalars], -1, dtype="f4") if self.scalars else None
        segments = None if kept.parts is None else _segments(kept.parts)
        values = PointValues(points, np.asarray(normals), scalars, segments)
        return Preprocessed(
            values, placement, distinct, len(sampled.points) - len(cloud.points), everything.distinct - distinct
        )

    @property
    def columns(self) -> list[str]:
        """The columns of the clouds that `traced` takes."""
        return ["x", "y", "z", *(["nx", "ny", "nz"] if self.normals != "estimated" else []), *self.scalars]

    def traced(self, cloud: Array) -> tuple[PointValues, Array]:
        """Does the same inside a compiled function, in float32, for finite rows `[N, columns]`.

        Returns:
            The kept points' values, and all points `[N, 3]` in the unit sphere.
        """
        state = traced_candidates(cloud[:, :3], traced_distinct(cloud[:, :3]))
        order, points, total = traced_without_strays(cloud[:, :3], state) if self.drop_strays else state
        rows = order[jnp.arange(jax.core.max_dim(cloud.shape[0], self.count)) % total]
        rows = rows[_kept_rows(points[rows], total, self.count)]
        own = jnp.zeros((self.count, 3)) if self.normals == "estimated" else geometry.unit(cloud[rows, 3:6])
        normals = complete_normals(points[rows], own, total, True, self.normals != "given")
        return PointValues(points[rows], normals, cloud[rows, -len(self.scalars) :] if self.scalars else None), points

    def _with_finite_scalars(self, cloud: Shape) -> Shape:
        for name in self.scalars:
            finite = np.isfinite(cloud.scalars[name])
            if not finite.any():
                raise InputError(f"has no finite values of {name!r}")
            cloud = cloud if finite.all() else cloud.take(finite)
        return cloud


def _segments(labels: np.ndarray) -> np.ndarray:
    """Returns int64 labels, from those of any type. Negative and NaN ones become `UNLABELLED`."""
    known = labels >= 0
    return np.where(known, np.where(known, labels, 0).astype(np.int64), UNLABELLED)


def _host_device() -> jax.Device:
    """One cloud at a time suits a CPU, and gives every machine the same input."""
    allowed = jax.config.jax_platforms
    return jax.local_devices(backend="cpu" if not allowed or "cpu" in allowed else None)[0]


@functools.partial(jax.jit, static_argnames="count")
def _kept_rows(points: Array, distinct: Array | int, count: int) -> Array:
    """Returns `[count]` rows in farthest-point order, which starts again if it runs out.

    The rows of `points` `[N, 3]` repeat after the first `distinct`.
    """
    order = geometry.farthest_point_sample(points, count, 0, "xla")
    return order[jnp.arange(count) % distinct] % distinct


@functools.partial(jax.jit, static_argnames=("estimate", "orient"))
def complete_normals(points: Array, own: Array, distinct: Array | int, estimate: bool, orient: bool) -> Array:
    """Fills the zero rows of `own` `[P, 3]` with estimates from the first `distinct` of `points`, and sets signs."""
    known = own.any(1, keepdims=True)
    normals = own
    if estimate:
        # Repeats are moved away, or a small cloud's neighbourhoods would be copies of a few points.
        originals = jnp.where(jnp.arange(len(points))[:, None] < distinct, points, 1e3)
        estimates = flattest_directions(points, geometry.knn(points, originals, NORMAL_NEIGHBOURS, "xla").indices)
        normals = jnp.where(known, own, estimates)
    oriented = geometry.orient_normals(points, normals)
    return oriented if orient else jnp.where(known, own, oriented)
