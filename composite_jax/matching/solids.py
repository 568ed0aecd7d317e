"""A mesh as the exact comparison needs it."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from composite_jax.data.fingerprint import fingerprint, weighted_points
from composite_jax.data.shape import Shape
from composite_jax.matching.allowances import facet_allowances, rounding_allowance
from composite_jax.matching.surfaces import Triangles

# A face's centre, and a place near each corner.
_SPOTS = np.concatenate([np.full((1, 3), 1 / 3), 0.02 + 0.94 * np.eye(3)])


class Outline(NamedTuple):
    """What is kept of each mesh while the others are read.

    Attributes:
        form: numbers that ignore pose, size and handedness; see `data.fingerprint`.
        size: the root-mean-square radius, in the file's units.
        thinnest: the smallest principal spread, as a share of that size, or of 0.02 at least.
        allowance: the mean one for facets and rounding, as a share of the size.
    """

    form: np.ndarray
    size: float
    thinnest: float
    allowance: float


class Probes(NamedTuple):
    """`points` `[N, 3]` of a mesh, and the `faces` `[N]` that they lie on."""

    points: np.ndarray
    faces: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Solid:
    """A mesh about its centroid and along its principal axes, with its largest radius scaled to 1.

    Attributes:
        vertices: `[V, 3]`.
        faces: `[F, 3]`, none of them without area.
        normals: `[F, 3]`.
        areas: `[F]`, as shares of the whole.
        spreads: `[3]` along the axes, ascending.
        radius: what was scaled to 1.
        rounding: see `allowances`, also for `facets` and `nearby`, which are `[F]`.
    """

    vertices: np.ndarray
    faces: np.ndarray
    normals: np.ndarray
    areas: np.ndarray
    spreads: np.ndarray
    radius: float
    rounding: float
    facets: np.ndarray
    nearby: np.ndarray

    @functools.cached_property
    def gaps(self) -> Triangles:
        return Triangles(self.vertices, self.faces)

    def spread_probes(self, count: int) -> Probes:
        """Returns probes in no order: half of them spread by area, and half by face, which favours fine detail."""
        rng = np.random.default_rng(0)
        faces = rng.choice(len(self.faces), count, p=(self.areas + 1 / len(self.faces)) / 2)
        return Probes(np.einsum("nc,ncx->nx", rng.dirichlet([1] * 3, count), self.vertices[self.faces[faces]]), faces)

    def all_probes(self) -> Probes:
        """Returns four probes on every face."""
        return Probes((_SPOTS @ self.vertices[self.faces]).reshape(-1, 3), np.arange(len(self.faces)).repeat(4))


def solid(mesh: Shape) -> Solid:
    """Takes a mesh that has passed `checked`."""
    assert mesh.faces is not None
    axes, weights = weighted_points(mesh)
    centre = axes @ weights
    axes -= centre[:, None]
    variances, frame = np.linalg.eigh((axes * weights) @ axes.T)
    used, faces = np.unique(mesh.faces, return_inverse=True)
    vertices = (mesh.points[used] - mesh.points[mesh.faces[0, 0]] - centre) @ (frame * np.sign(np.linalg.det(frame)))
    radius, spreads = float(np.linalg.norm(vertices, axis=1).max()), np.sqrt(np.abs(variances))
    vertices /= radius
    corners = vertices[faces.reshape(-1, 3)]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    areas = np.linalg.norm(normals, axis=1)
    proper = areas > 1e-14
    faces, normals, areas = faces.reshape(-1, 3)[proper], normals[proper], areas[proper]
    rounding = rounding_allowance(mesh.points[used], radius, max(spreads[0], 0.002 * radius)) / radius
    measures = normals / areas[:, None], areas / areas.sum(), spreads / radius, radius, rounding
    return Solid(vertices, faces, *measures, *facet_allowances(vertices, faces))


def outline(mesh: Shape) -> Outline:
    whole, marks = solid(mesh), fingerprint(mesh)
    form, relative = marks["form"][:16].astype(float), whole.radius / float(marks["size"])
    form[-1] = abs(form[-1])
    allowance = float(whole.areas @ whole.facets + whole.rounding) * relative
    return Outline(form, float(marks["size"]), float(np.exp(form[0])), allowance)
