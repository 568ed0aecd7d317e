"""Rough poses of a scan on a model, from no first guess.

Two points of the scan and their normals fix a pose wherever two points of the model lie alike. Thousands of such poses
are rated, and ever fewer of them improved, all at once and against a grid of the model's nearest samples.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from composite_jax import geometry
from composite_jax.geometry import dot, norm, unit
from composite_jax.geometry.alignment import first_guesses
from composite_jax.geometry.neighbours import max_and_slot
from composite_jax.geometry.poses import Pose, improved
from composite_jax.matching.surfaces import Surface

_CELLS, _MARGIN = 28, 0.12
_LENGTH_ERROR, _ANGLE_ERROR = 0.06, 0.3


class Effort(NamedTuple):
    """So many `pairs` of the scan are sought from each of the model's first `anchors`, among its first `partners`.

    Each of the `rounds` is the number of poses that stay, of scan points that they use, and of steps that they take.
    """

    pairs: int
    anchors: int
    partners: int
    rounds: tuple[tuple[int, int, int], ...]


THOROUGH = Effort(16, 256, 384, ((2048, 32, 0), (192, 40, 3), (16, 128, 6)))
QUICK = Effort(6, 128, 192, ((512, 24, 0), (64, 32, 3), (8, 96, 4)))


class _Grid(NamedTuple):
    """The `rows` `[_CELLS ** 3]` of the nearest samples, in cells of size `steps` `[3]` from the corner `low`."""

    rows: np.ndarray
    low: np.ndarray
    steps: np.ndarray


def propose(scan: Surface, model: Surface, scale: float, effort: Effort) -> Pose:
    """Returns a few poses from the scan's unit sphere to the model's, the likeliest first. All have that `scale`."""
    matrix, shift = _propose(
        np.float32(scale) * scan.points, scan.normals, model.points, model.normals, _grid(model.points), effort
    )
    # The nearest true rotations, since float32 has rounded these.
    left, _, right = np.linalg.svd(np.asarray(matrix, float))
    return Pose(scale * left @ right, np.asarray(shift, float))


def _grid(points: np.ndarray) -> _Grid:
    from scipy.ndimage import distance_transform_edt

    low = points.min(0) - np.float32(_MARGIN)
    steps, rows = (points.max(0) + np.float32(_MARGIN) - low) / _CELLS, np.full((_CELLS,) * 3, -1, np.int32)
    rows[*((points - low) / steps).astype(int).T] = np.arange(len(points))
    nearest = distance_transform_edt(rows < 0, steps, return_distances=False, return_indices=True)
    return _Grid(rows[*nearest].ravel(), low, steps)


@functools.partial(jax.jit, static_argnames="effort")
def _propose(scan: Array, scan_normals: Array, points: Array, normals: Array, grid: _Grid, effort: Effort) -> Pose:
    spacing = norm(points[:-1] - points[-1]).min() + 1e-3
    reach = jnp.maximum(0.1 * norm(scan).max(), spacing)

    def measure(poses: Pose, source: Array) -> tuple[Array, Array, Array, Array]:
        moved = poses.apply(source)
        x, y, z = jnp.moveaxis(jnp.clip((moved - grid.low) / grid.steps, 0, _CELLS - 1).astype(jnp.int32), -1, 0)
        rows = geometry.gather(grid.rows, (x * _CELLS + y) * _CELLS + z)
        offsets, facing = moved - geometry.gather(points, rows), geometry.gather(normals, rows)
        return moved, offsets, facing, jnp.abs(dot(offsets, facing)) + jnp.maximum(norm(offsets) - spacing, 0)

    def step(source: Array, poses: Pose, _: None) -> tuple[Pose, None]:
        moved, offsets, facing, errors = measure(poses, source)
        return improved(poses, moved, offsets, facing, 1 / (1 + (errors / reach) ** 2), 0.03, scales=False), None

    by_pairs, costs = _poses_by_pairs(scan, scan_normals, points, normals, effort)
    by_axes = Pose(guesses := first_guesses(), jnp.zeros((len(guesses), 3)))
    poses = jax.tree.map(lambda *both: jnp.concatenate(both), by_axes, by_pairs)
    costs = jnp.pad(costs, (len(guesses), 0))
    for kept, count, steps in effort.rounds:
        poses = poses.at(lax.top_k(-costs, kept)[1])
        poses = lax.scan(functools.partial(step, scan[:count]), poses, length=steps)[0]
        turned = Pose(poses.matrix, 0 * poses.shift).apply(scan_normals[:count])
        _, _, facing, errors = measure(poses, scan[:count])
        costs = (jnp.minimum(errors / reach, 1.5) + 0.3 * (1 - dot(turned, facing) ** 2)).mean(1)
    return poses.at(jnp.argsort(costs))


def _poses_by_pairs(
    scan: Array, scan_normals: Array, points: Array, normals: Array, effort: Effort
) -> tuple[Pose, Array]:
    """Returns a pose and its cost for each pair of the scan, sign of its first normal, and anchor of the model."""
    first, second = (jnp.tile(rows, 2) for rows in _telling_pairs(scan, scan_normals, effort.pairs))
    signs = jnp.repeat(jnp.array([1.0, -1.0]), effort.pairs)[:, None]
    frames, wanted = _pair(scan[first], signs * scan_normals[first], scan[second], scan_normals[second])
    anchors, partners = slice(effort.anchors), slice(effort.partners)
    offered = _pair(points[anchors], normals[anchors], points[partners, None], normals[partners, None])[1]
    offered = lax.optimization_barrier(offered)

    def best_partners(wanted: list[Array]) -> tuple[Array, Array]:
        lengths, slopes = ((offered[i] - wanted[i]) ** 2 for i in (0, 1))
        alike = sum(offered[i] * wanted[i] for i in (2, 3, 4))
        return max_and_slot(-lengths / _LENGTH_ERROR**2 - (slopes + 1 - alike**2) / _ANGLE_ERROR**2)

    likeness, rows = lax.map(best_partners, wanted)
    theirs = _pair(points[anchors], normals[anchors], points[rows], normals[rows])[0]
    matrix = dot(theirs.mT[..., :, None, :], frames.mT[:, None, None])
    shift = (points[anchors] + points[rows]) / 2 - dot(matrix, ((scan[first] + scan[second]) / 2)[:, None, None])
    # Each pair's best poses go on, however well the other pairs were met.
    costs = likeness.max(1, keepdims=True) - likeness
    return Pose(matrix.reshape(-1, 3, 3), shift.reshape(-1, 3)), costs.ravel()


def _pair(start: Array, start_normal: Array, end: Array, end_normal: Array) -> tuple[Array, list[Array]]:
    """Returns the frames `[..., 3, 3]` of pairs; and their length, first normal's slope, and second normal in them."""
    along = unit(end - start)
    slope = dot(along, start_normal)
    up = unit(start_normal - slope[..., None] * along)
    axes = [along, up, jnp.cross(along, up)]
    return jnp.stack(axes, -2), [norm(end - start), slope, *(dot(axis, end_normal) for axis in axes)]


def _telling_pairs(points: Array, normals: Array, count: int) -> tuple[Array, Array]:
    """Returns rows `[count]` twice, of points that lie far apart, on flat spots that face different ways."""
    near = geometry.knn(points[:128], points, 8, "xla").indices
    flatness = (dot(geometry.gather(normals, near), normals[:128, None]) ** 2).mean(1)
    points, normals = points[:128], normals[:128]
    first = lax.top_k(flatness[: 4 * count], count)[1]
    offsets = points - points[first, None]
    askew = 1.3 - jnp.abs(dot(normals, normals[first, None]))
    chance = jax.random.uniform(jax.random.key(0), askew.shape, minval=0.5)
    return first, (norm(jnp.cross(offsets, normals[first, None])) * askew * flatness**2 * chance).argmax(1)
