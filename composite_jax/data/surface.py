"""Points on a mesh, spread by area."""

import numpy as np

from composite_jax.data.shape import Shape

# Multiples of these, modulo 1, cover the unit square evenly (Roberts' R2 sequence).
_STEPS = np.array([0.7548776662466927, 0.5698402909980532])


def sample_surface(mesh: Shape, count: int) -> Shape:
    """Returns `count` points with their faces' normals, interpolated scalars, and the face's or nearest corner's label.

    Nothing is random. Faces and their corners are walked in order of distance from the surface's centroid, so the
    points do not depend on the file's order and winding. On a symmetric mesh, its pose and rounding break the ties.
    """
    assert mesh.faces is not None
    vertices = mesh.points - mesh.points[mesh.faces[0, 0]]
    corners = vertices[mesh.faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    areas = np.linalg.norm(normals, axis=1)
    corners -= areas @ corners.mean(1) / areas.sum()
    corners /= np.linalg.norm(corners[areas > 0], axis=2).max()
    # Coordinates only break the ties of symmetric meshes, where rounding would otherwise decide.
    ranks = np.linalg.norm(corners, axis=2) + 1e-9 * (corners @ np.array([1, *_STEPS]))
    order = np.argsort(np.sort(ranks, axis=1) @ np.array([1, *_STEPS]), kind="stable")

    covered = np.cumsum(areas[order])
    steps = np.arange(count) + _STEPS[1]
    chosen = order[np.searchsorted(covered, steps / count * covered[-1])]
    rows = np.take_along_axis(mesh.faces[chosen], np.argsort(ranks[chosen], axis=1), 1)
    square = steps[:, None] * _STEPS % 1
    triangle = np.where(square.sum(1, keepdims=True) > 1, 1 - square, square)
    return points_on_faces(mesh, chosen, rows, np.column_stack([1 - triangle.sum(1), triangle]))


def points_on_faces(mesh: Shape, faces: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> Shape:
    """Returns the cloud with `weights` `[M, 3]` on the corners `rows` `[M, 3]` of the mesh's `faces` `[M]`."""
    assert mesh.faces is not None
    corners = mesh.points[mesh.faces[faces]]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    parts = None if mesh.parts is None else mesh.parts[rows[np.arange(len(rows)), weights.argmax(1)]]
    return Shape(
        points=np.einsum("nc,ncx->nx", weights, mesh.points[rows]),
        normals=normals / np.linalg.norm(normals, axis=1, keepdims=True),
        scalars={name: (weights * values[rows]).sum(1) for name, values in mesh.scalars.items()},
        parts=parts if mesh.face_parts is None else mesh.face_parts[faces],
    )
