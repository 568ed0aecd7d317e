"""A few real lengths of a shape as seen from each side, by which a scan finds its likeliest parts."""

import numpy as np

from composite_jax.matching.surfaces import Surface, Triangles

_VIEWS, _RAYS, _FEWEST_HITS = 48, 384, 24
_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9, 0.98)
_FLOOR = 0.015  # Of the largest spread. Thinner measures are a scanner's noise.


def directions(count: int) -> np.ndarray:
    """Returns `[count, 3]`, evenly over the sphere."""
    heights, angles = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([np.sqrt(1 - heights**2)[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1), heights])


def log_lengths(points: np.ndarray, radius: float) -> np.ndarray:
    """Returns `[12]` for `points` `[N, 3]` in no order: principal spreads, extents, and quantiles of distances."""
    points = points - points.mean(0)
    variances, axes = np.linalg.eigh(points.T @ points / len(points))
    spreads, extents = np.sqrt(np.abs(variances)), np.ptp(axes.T @ points.T, axis=1)
    partners = (np.arange(len(points)) + np.arange(1, 9)[:, None]) % len(points)
    distances = np.sort(np.linalg.norm(points - points[partners], axis=-1), None)
    quantiles = distances[(np.array(_LEVELS) * len(distances)).astype(int)]
    lengths = np.hypot(np.concatenate([spreads, extents / 4, quantiles]), _FLOOR * spreads[-1])
    return np.log(lengths * radius).astype(np.float32)


def view_lengths(part: Surface) -> np.ndarray:
    """Returns the `log_lengths` `[_VIEWS + 1, 12]` of the whole part, and of what parallel rays meet from each side."""
    whole, towards = part.spread(4 * _RAYS), directions(_VIEWS)
    mesh = part.gaps if part.is_mesh else _tiles(part.points, part.normals)
    across = np.cross(towards, [0.6, 0.0, 0.8])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    planes = np.stack([across, np.cross(towards, across)], 1)
    flat = part.points @ planes.mT
    # A rectangle along the outline's own axes wastes few rays, even on a bar.
    planes = np.linalg.eigh(flat.mT @ flat)[1].mT @ planes
    flat = part.points @ planes.mT
    low, high = 1.05 * flat.min(1, keepdims=True), 1.05 * flat.max(1, keepdims=True)
    square = np.random.default_rng(0).permutation(_RAYS)[:, None] * np.array([1 / _RAYS, 0.618034]) % 1
    starts = (low + square * (high - low)) @ planes + 2 * towards[:, None]
    faces, hits = mesh.cast(starts.reshape(-1, 3), -towards.repeat(_RAYS, 0))
    seen = [hit[met] for hit, met in zip(hits.reshape(starts.shape), faces.reshape(_VIEWS, -1) >= 0, strict=True)]
    return np.stack([log_lengths(view if len(view) >= _FEWEST_HITS else whole, part.radius) for view in [whole, *seen]])


def _tiles(points: np.ndarray, normals: np.ndarray) -> Triangles:
    """Returns a triangle around each of `points` `[N, 3]`, in farthest-point order, so large that they close up."""
    size = 1.6 * np.linalg.norm(points[:-1] - points[-1], axis=1).min() + 0.01
    first = np.cross(normals, np.eye(3)[np.abs(normals).argmin(1)])
    first /= np.linalg.norm(first, axis=1, keepdims=True) + 1e-12
    corners = np.array([[1, 0], [-0.5, 0.866], [-0.5, -0.866]]) @ np.stack([first, np.cross(normals, first)], 1)
    return Triangles((points[:, None] + size * corners).reshape(-1, 3), np.arange(3 * len(points)).reshape(-1, 3))
