"""Whether two shapes are one part, as far as their samples can tell."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from composite_jax import geometry
from composite_jax.data.preprocess import Preprocessor
from composite_jax.data.shape import Shape
from composite_jax.geometry import alignment
from composite_jax.geometry.poses import Pose

# In units of a shape's root-mean-square radius.
NOISE = 0.003
_FEW, _MANY = 1024, 4096
_SIZE_ERROR = 0.2  # Of the spacing: how well a fit can know the scale.


class Samples(NamedTuple):
    """Samples in farthest-point order: centred, of unit spread, in their principal frame.

    Attributes:
        points: `[P, 3]`, a NumPy array outside `jit`.
        normals: `[P, 3]`.
        spacing: the side of the square that each sample stands for.
        roughness: a sample's mean distance from its neighbour's tangent plane, which no other sampling can beat.
        size: the spread in the file's units.
    """

    points: Any
    normals: Any
    spacing: float
    roughness: float
    size: float


class Match(NamedTuple):
    """The second shape is `scale` times the first, perhaps `mirrored`, to within a mean `distance`."""

    distance: float
    scale: float
    mirrored: bool


def samples(shape: Shape) -> Samples:
    count = _FEW if shape.faces is None and len(shape.points) < 2 * _FEW else _MANY
    values, placement, distinct, *_ = Preprocessor(count, drop_strays=False, mesh_sampling="faces")(shape)
    points, normals, spread = _in_principal_frame(values.points, values.normals, min(distinct, count))
    spacing, roughness = map(float, _sampling(points, normals, min(distinct, count)))
    return Samples(np.asarray(points), np.asarray(normals), spacing, roughness, float(spread) * placement.radius)


@jax.jit
def _in_principal_frame(points: Array, normals: Array, distinct: Array) -> tuple[Array, Array, Array]:
    """Returns the points with unit spread, the normals, and the spread before. Only the first `distinct` count."""
    weights = (jnp.arange(len(points)) < distinct) / distinct
    offsets = points - (weights[:, None] * points).sum(0)
    turn, spread = (
        geometry.principal_axes(offsets, weights).T,
        jnp.sqrt((weights * geometry.dot(offsets, offsets)).sum()),
    )
    return geometry.rotate(offsets, turn) / spread, geometry.rotate(normals, turn), spread


@jax.jit
def _sampling(points: Array, normals: Array, distinct: Array) -> tuple[Array, Array]:
    queries = points[jnp.arange(256) * distinct // 256]
    rows, distances = geometry.knn(
        queries, jnp.where(jnp.arange(len(points))[:, None] < distinct, points, 1e3), 9, "xla"
    )
    roughness = jnp.abs(geometry.dot(queries - points[rows[:, 1]], normals[rows[:, 1]])).mean()
    spacing = jnp.sqrt(jnp.pi / 8 * jnp.square(distances[:, 8]).mean())
    # Evenly spread samples are farther from each other than another sampling's would be from them.
    return spacing, roughness * jnp.minimum(1, 0.5 * spacing / distances[:, 1].mean())


def match(first: Samples, second: Samples, tolerance: float) -> Match | None:
    """Lays the sparser shape on the denser. A proper pose is preferred, so a symmetric part is never `mirrored`.

    A change of size that sampling could explain is given as none. `tolerance` is in the files' units.
    """
    slack = tolerance / max(first.size, second.size)
    swap = first.spacing < second.spacing
    source, target = (second, first) if swap else (first, second)
    extents = target.points[:_FEW].std(0)
    coarse = source.points[:_FEW], target.points[:_FEW], target.normals[:_FEW]
    poses, errors = jax.device_get(_search(*coarse, axes_known=bool(extents.min() < 0.75 * extents.max())))
    sparsest = max(target.spacing, target.spacing * np.sqrt(len(target.points) / _FEW))
    for mirrored in (0, 1):
        if errors[mirrored] > 1.5 * target.roughness + 0.2 * sparsest + 2 * NOISE + slack:
            continue
        pose = Pose(poses.matrix[mirrored], poses.shift[mirrored])
        distance, scale, stray = map(float, _verify(pose, source, target, slack))
        if distance <= 1.3 * target.roughness + NOISE + slack and stray <= 0.002:
            scale *= target.size / source.size
            if abs(np.log(scale)) <= _SIZE_ERROR * source.spacing + NOISE + slack:
                scale = 1.0
            return Match(distance, 1 / scale if swap else scale, bool(mirrored))
    return None


_search = jax.jit(alignment.search, static_argnames="axes_known")


@jax.jit
def _verify(pose: Pose, source: Samples, target: Samples, slack: float) -> tuple[Array, Array, Array]:
    """The mean distance, the scale, and the share of either shape that lies where the other has nothing."""
    pose = alignment.refine(pose, source.points[:192], target.points, target.normals, 8)
    moved, scale = pose.apply(source.points[:_FEW]), geometry.norm(pose.matrix[0])
    errors, rows = alignment.plane_distances(moved, target.points, target.normals)
    probes, everything = target.points[:_FEW], pose.apply(source.points)
    there = geometry.norm(moved - target.points[rows]) > 2.2 * target.spacing + NOISE + slack
    back = (
        geometry.norm(probes - everything[alignment.closest(probes, everything)]) > 2.2 * source.spacing + NOISE + slack
    )
    return jnp.abs(errors).mean(), scale, jnp.maximum(there.mean(), back.mean())
