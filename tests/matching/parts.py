"""Machine parts as meshes."""

import numpy as np
import trimesh

from tests.support import rotation


def joined(*pieces):
    return trimesh.util.concatenate([piece.apply_translation(place) for piece, place in pieces])


def bracket(length=60, stud=True):
    pieces = [
        (trimesh.creation.box((length, 30, 4)), (length / 2, 0, 0)),
        (trimesh.creation.box((4, 30, 25)), (2, 0, 14.5)),
    ]
    return joined(*pieces, *[(trimesh.creation.cylinder(4, 10, sections=24), (30, 6, 7))] * stud)


def screw(length=20, sections=32):
    outline = [[0, 0], [3, 0], [3, length], [5, length], [5, length + 6], [0, length + 6]]
    return trimesh.creation.revolve(outline, sections=sections)


def flange(pin=False):
    """Six studs on a ring, and perhaps one small pin that breaks the symmetry."""
    angles = np.arange(6) * np.pi / 3
    studs = [(trimesh.creation.cylinder(3, 4, sections=16), (30 * np.cos(a), 30 * np.sin(a), 5)) for a in angles]
    pins = [(trimesh.creation.cylinder(0.4, 1, sections=16), (20, 7, 3.5))] * pin
    return joined((trimesh.creation.annulus(15, 40, 6, sections=48), (0, 0, 0)), *studs, *pins)


def save(path, mesh, seed, scale=1.0):
    """Writes the mesh in a pose of its own."""
    path.parent.mkdir(parents=True, exist_ok=True)
    trimesh.Trimesh((mesh.vertices @ rotation(seed).T + 10 * seed) * scale, mesh.faces).export(path)
    return path
