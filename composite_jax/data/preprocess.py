"""The one way from a shape to a network's input, for training and prediction alike."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from composite_jax import geometry
from composite_jax.data.shape import Shape
from composite_jax.data.surface import sample_surface
from composite_jax.errors import InputError
from composite_jax.geometry.normals import NORMAL_NEIGHBOURS, flattest_directions

MOST_CANDIDATES = 2**17
_MESH_SAMPLES_PER_POINT = 4


class Prepared(NamedTuple):
    """A shape in the unit sphere.

    Attributes:
        arrays: `points` and `normals` `[P, 3]` in farthest-point order; `scalars` `[P, S]` and `parts` `[P]` if any.
        centre: `[3]`, in the shape's own units.
        radius: likewise.
        distinct: how many different points the shape has.
    """

    arrays: dict[str, np.ndarray]
    centre: np.ndarray
    radius: float
    distinct: int


@dataclasses.dataclass(frozen=True)
class Preprocessor:
    """Centres, scales and resamples. The result does not depend on row order, units or position, and turns with
    the shape.

    Attributes:
        count: points to keep. A smaller cloud is repeated.
        normals: `estimated` from the kept points; the shape's own, `oriented` away from its centroid; or its own as
            `given`. Missing ones are always estimated.
        scalars: names of the per-point values to keep.
    """

    count: int
    normals: str = "oriented"
    scalars: tuple[str, ...] = ()

    def __call__(self, shape: Shape) -> Prepared:
        """`shape` must have passed `checked`."""
        for name in self.scalars:
            if name not in shape.scalars:
                raise InputError(f"lacks the per-point values {name!r}; it has {sorted(shape.scalars) or 'none'}")
            if not np.isfinite(shape.scalars[name]).all():
                raise InputError(f"some values of {name!r} are not finite")
        if shape.faces is not None:
            shape = sample_surface(shape, _MESH_SAMPLES_PER_POINT * self.count)
        rows, points, centre, radius, distinct = _candidates(shape.points)
        if distinct < NORMAL_NEIGHBOURS:
            raise InputError(f"has {distinct} distinct points, and the minimum is {NORMAL_NEIGHBOURS}")

        # Padding to a few sizes spares a compilation for every new one.
        size = self.count
        while size < len(rows):
            size *= 2
        with jax.default_device(_host_device()):
            order = np.asarray(
                geometry.farthest_point_sample(jax.device_put(np.resize(points, (size, 3))), self.count, 0, "xla")
            )
            order = np.resize(order[:distinct] % len(rows), self.count)
            kept, points = shape.take(rows[order]), points[order]
            own = np.zeros_like(points) if kept.normals is None or self.normals == "estimated" else kept.normals
            estimate, orient = not own.any(1).all(), self.normals != "given"
            normals = complete_normals(points, own.astype(np.float32), distinct, estimate, orient)

        arrays = {"points": points, "normals": np.asarray(normals)}
        if self.scalars:
            arrays["scalars"] = np.stack([kept.scalars[name] for name in self.scalars], -1).astype(np.float32)
        if kept.parts is not None:
            arrays["parts"] = kept.parts.astype(np.int32)
        return Prepared(arrays, centre, radius, distinct)


def _host_device() -> jax.Device:
    """One cloud at a time suits a CPU, and gives every machine the same input."""
    allowed = jax.config.jax_platforms
    return jax.local_devices(backend="cpu" if not allowed or "cpu" in allowed else None)[0]


def _candidates(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, int]:
    """Up to `MOST_CANDIDATES` distinct rows, outermost first, and their float32 coordinates in the unit sphere; its
    centre and radius; and the number of all distinct rows.
    """
    axes = np.array(points.T, order="C")  # NumPy is slow on rows of three.
    corner = axes.min(1)
    axes -= corner[:, None]
    # Equal rows become adjacent along any oblique line, and one sort is much faster than comparing whole rows.
    along = axes[0] + 0.7548776662 * axes[1] + 0.5698402910 * axes[2]
    rows = np.argsort(along)
    tied = np.flatnonzero(np.diff(along[rows]) == 0)
    repeats = tied[(axes[:, rows[tied]] == axes[:, rows[tied + 1]]).all(0)] + 1
    axes[:, rows[repeats]] = 0
    rows = np.delete(rows, repeats)
    centre = axes.sum(1) / len(rows)
    axes -= centre[:, None]
    distances = np.sqrt(np.einsum("xn,xn->n", axes, axes))[rows]
    radius = float(distances.max())
    # Rounding makes equal values equal again after a change of units. The low bits break ties along the line.
    ranked = np.sort(np.arange(len(rows)) - (np.rint(distances / radius * 1e9).astype(np.int64) << 32))
    distinct = len(rows)
    rows = rows[ranked[np.linspace(0, distinct - 1, min(distinct, MOST_CANDIDATES)).astype(np.int64)] % 2**32]
    on_grid = np.rint(axes.take(rows, 1) * (2**26 / radius)) / 2**26
    return rows, on_grid.astype(np.float32).T, corner + centre, radius, distinct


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
