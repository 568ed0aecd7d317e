"""A frame of reference that is fixed to a mesh's surface, however that is posed or cut into triangles."""

from typing import NamedTuple

import numpy as np

from composite_jax.data.distinct import along_oblique_line

_TIE = 2e-4  # Of the radius. Rounding to float32, even a hundred radii from the origin, stays far below it.
_MOST_TRIES, _MOST_TERMS = 1024, 2**21
_WAVE, _PHASE = np.array([-11.7, 17.9, 13.1]), 2.3  # Any wave will do that shares no symmetry with real shapes.


class PlacedMesh(NamedTuple):
    """A mesh's `vertices` `[V, 3]` in its own frame and in the unit sphere, and its `area` there."""

    vertices: np.ndarray
    area: float


def placed_mesh(points: np.ndarray, faces: np.ndarray) -> PlacedMesh:
    """Places `points` `[V, 3]` by the surface of `faces` `[F, 3]`.

    The origin is the surface's centroid. The first axis points at the farthest corner, and the second towards the
    corner that is farthest from the first axis. If several corners tie, a fixed function of the placed corners decides.
    Rounding then chooses only among frames in which the surface lies the same.
    """
    axes = np.array((points - points[faces[0, 0]]).T, order="C")
    first, second, third = (axes.take(column, 1) for column in faces.T)
    areas = np.sqrt((np.cross(second - first, third - first, axis=0) ** 2).sum(0)) / 2
    vertices = axes.T - (first + second + third) @ areas / (3 * areas.sum())
    used = np.bincount(faces[areas > 0].ravel(), minlength=len(points)) > 0
    radii = np.where(used, np.sqrt(np.einsum("vx,vx->v", vertices, vertices)), 0)
    radius = radii.max()
    vertices /= radius
    frames = _frames(vertices[used], np.ones(used.sum()), most=2)
    if len(frames) > 1:
        corners, sharpness = _corners(vertices, faces)
        frames = _frames(corners, sharpness, _MOST_TRIES)
        frames = frames[np.argsort(-_scores(frames, corners, sharpness))]
    return PlacedMesh(vertices @ frames[0].T, areas.sum() / radius**2)


def _frames(corners: np.ndarray, sharpness: np.ndarray, most: int) -> np.ndarray:
    """Returns up to `most` rotations `[K, 3, 3]`, one for each pair of `corners` `[C, 3]` that may set the axes."""
    squared = np.einsum("cx,cx->c", corners, corners)
    anchors = np.flatnonzero(_farthest(squared, sharpness))[: min(most, 1 + _MOST_TERMS // len(corners))]
    axes = corners[anchors] / np.sqrt(squared[anchors, None])
    along = axes @ corners.T
    rows, partners = (found[:most] for found in np.nonzero(_farthest(squared - along**2, sharpness)))
    firsts = axes[rows]
    seconds = corners[partners] - along[rows, partners, None] * firsts
    seconds /= np.linalg.norm(seconds, axis=1, keepdims=True)
    return np.stack([firsts, seconds, np.cross(firsts, seconds)], 1)


def _farthest(squared: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
    """Returns which of the `squared` distances `[..., C]` tie for the largest, and among those for the sharpest."""
    largest = np.sqrt(np.maximum(squared.max(-1, keepdims=True), 0))
    tied = squared >= np.maximum(largest - _TIE, largest / 2) ** 2
    return tied & (sharpness + 1e-4 >= 0.987 * (sharpness * tied).max(-1, keepdims=True))


def _corners(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the different vertices `[C, 3]` that faces use, and how sharp the surface is at each `[C]`.

    The angles around a vertex inside a flat face or along an edge add up to whole half turns. So the vertices that
    another meshing adds have next to no sharpness.
    """
    sides = vertices.T.take(np.roll(faces, -1, 1).T, 1) - vertices.T.take(faces.T, 1)
    twice_areas = np.sqrt((np.cross(sides[:, 0], sides[:, 1], axis=0) ** 2).sum(0))
    angles = np.arctan2(twice_areas, -(sides * np.roll(sides, 1, 1)).sum(0)) * (twice_areas > 0)
    sums = np.bincount(faces.T.ravel(), angles.ravel(), len(vertices))
    used = np.flatnonzero(sums)
    _, firsts, merged = np.unique(along_oblique_line(vertices[used].T), return_index=True, return_inverse=True)
    turns = np.bincount(merged, sums[used])
    # The second term sees the corners of a box whose faces are all there twice.
    return vertices[used[firsts]], np.abs(np.sin(turns)) + 0.02 * np.abs(np.sin(turns / 2))


def _scores(frames: np.ndarray, corners: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
    """Returns `[K]` numbers for `frames` `[K, 3, 3]`, which are equal only where the corners lie the same in two."""
    rows = np.flatnonzero(sharpness > 1e-3 * sharpness.max())
    rows = rows[np.argsort(-sharpness[rows])[: _MOST_TERMS // len(frames)]]
    phases = (_WAVE @ frames).astype(np.float32) @ corners[rows].T.astype(np.float32)
    phases += _PHASE
    return np.cos(phases, out=phases) @ sharpness[rows].astype(np.float32)
