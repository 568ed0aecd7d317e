"""From parts and their placements to one shape."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from composite_jax.data.shape import Shape, check_indices
from composite_jax.errors import InputError


class Placement(NamedTuple):
    """A part's `points` `[N, 3]` and `faces` `[F, 3]`, empty for a cloud, and the `matrix` `[4, 4]` that places it."""

    points: np.ndarray
    faces: np.ndarray
    matrix: np.ndarray


def assemble(placements: Sequence[Placement]) -> Shape:
    """Returns one mesh of all parts that have faces or, if none has, one cloud."""
    parts = [part for part in placements if len(part.faces)] or placements
    if not parts:
        raise InputError("holds no triangles or points")
    points, faces, start = [], [], 0
    for part in parts:
        if len(part.faces):
            check_indices(part.faces, len(part.points))
        linear = part.matrix[:3, :3]
        points.append(part.points @ linear.T + part.matrix[:3, 3])
        # A mirror would turn the faces inside out.
        faces.append(start + (part.faces[:, ::-1] if np.linalg.det(linear) < 0 else part.faces))
        start += len(part.points)
    return Shape(np.concatenate(points), np.concatenate(faces) if len(faces[0]) else None)


def shape_from_scene(scene: Any) -> Shape:
    """Returns the meshes or clouds of a `trimesh.Scene`, each in its place. Lines are left out."""
    placements = []
    for node in scene.graph.nodes_geometry:
        matrix, name = scene.graph[node]
        geometry = scene.geometry[name]
        if hasattr(geometry, "vertices") and not hasattr(geometry, "entities"):
            faces = np.asarray(getattr(geometry, "faces", ()), np.int64).reshape(-1, 3)
            placements.append(Placement(np.asarray(geometry.vertices, np.float64), faces, np.asarray(matrix)))
    return assemble(placements)
