"""A shape as matching needs it: in the unit sphere, evenly sampled, and ready to say how far any point is from it."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from composite_jax.data.placing import candidates, without_strays
from composite_jax.data.preprocess import Preprocessor
from composite_jax.data.shape import Shape
from composite_jax.data.surface import sample_surface
from composite_jax.geometry.poses import Pose
from composite_jax.matching.allowances import facet_allowances

SAMPLES = 512
_MOST_POINTS, _PLANE_POINTS = 2**17, 10


class Gaps(NamedTuple):
    """For some points: `offsets` `[..., 3]` from the surface, its `normals` there, and the nearest `rows` `[...]`."""

    offsets: np.ndarray
    normals: np.ndarray
    rows: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return np.sqrt(np.einsum("...x,...x->...", self.offsets, self.offsets))


class Triangles:
    """Exact distances to the `faces` `[F, 3]` between `vertices` `[V, 3]`. The rows of its gaps are faces."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        import igl

        self._mesh, self._tree = (np.ascontiguousarray(vertices, float), np.ascontiguousarray(faces, "i8")), igl.AABB()
        self._tree.init(*self._mesh)

    def __call__(self, points: np.ndarray) -> Gaps:
        squares, faces, nearest = self._tree.squared_distance(*self._mesh, np.ascontiguousarray(points.reshape(-1, 3)))
        offsets = points - nearest.reshape(points.shape)
        # The way to the nearest point is square to a face, and also serves as the normal at an edge.
        normals = offsets / np.sqrt(squares + 1e-30).reshape(*points.shape[:-1], 1)
        return Gaps(offsets, normals, faces.reshape(points.shape[:-1]))

    def cast(self, starts: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the first face `[R]` that each ray meets, or -1, and where `[R, 3]`. Both arguments are `[R, 3]`."""
        rays = (np.ascontiguousarray(np.broadcast_to(rows, starts.shape), float) for rows in (starts, directions))
        faces, depths, _ = self._tree.intersect_ray_first(*self._mesh, *rays)
        return faces, starts + np.where(faces < 0, 0, depths)[:, None] * directions


class Discs:
    """Distances to a cloud, each of whose `points` `[N, 3]` stands for a disc that reaches its neighbours."""

    def __init__(self, points: np.ndarray) -> None:
        from scipy.spatial import KDTree

        self._points, self._tree = points, KDTree(points, balanced_tree=False, compact_nodes=False)
        # A disc is fitted when it is first met, since a scan meets few of a large cloud's.
        self._normals, self._radii = np.zeros_like(points), np.zeros(len(points))

    def __call__(self, points: np.ndarray) -> Gaps:
        rows = self._tree.query(points)[1]
        self._fit(np.unique(rows[self._radii[rows] == 0]))
        offsets, normals = points - self._points[rows], self._normals[rows]
        across = offsets - np.einsum("...x,...x->...", offsets, normals)[..., None] * normals
        offsets -= across * np.minimum(1, self._radii[rows] / (np.linalg.norm(across, axis=-1) + 1e-30))[..., None]
        return Gaps(offsets, offsets / (np.linalg.norm(offsets, axis=-1, keepdims=True) + 1e-30), rows)

    def roughness(self) -> float:
        """Returns the usual distance of a point from its neighbour's disc, which no other sampling can beat."""
        some = self._points[:: 1 + len(self._points) // 200]
        rows = self._tree.query(some, 2)[1][:, 1]
        self._fit(np.unique(rows))
        return float(np.sqrt(np.square(((some - self._points[rows]) * self._normals[rows]).sum(1)).mean()))

    def _fit(self, rows: np.ndarray) -> None:
        distances, near = self._tree.query(self._points[rows], _PLANE_POINTS)
        offsets = self._points[near] - self._points[near].mean(1, keepdims=True)
        self._normals[rows] = np.linalg.eigh(offsets.mT @ offsets)[1][..., 0]
        self._radii[rows] = 0.6 * distances[:, -1] + 1e-12


@dataclasses.dataclass(frozen=True, eq=False)
class Surface:
    """A shape in the unit sphere and along its principal axes. A cloud's strays are gone.

    Attributes:
        vertices: `[V, 3]` of a mesh, or a cloud's distinct points.
        faces: `[F, 3]`, with no rows for a cloud.
        points: `[SAMPLES, 3]` in farthest-point order.
        normals: `[SAMPLES, 3]`, of any sign.
        to_own_units: the matrix `[4, 4]` that takes all these back to where the shape was.
    """

    vertices: np.ndarray
    faces: np.ndarray
    points: np.ndarray
    normals: np.ndarray
    to_own_units: np.ndarray

    @property
    def is_mesh(self) -> bool:
        return len(self.faces) > 0

    @property
    def radius(self) -> float:
        return float(np.linalg.norm(self.to_own_units[0, :3]))

    @functools.cached_property
    def gaps(self) -> Any:
        """The function from points `[..., 3]` to their `Gaps`."""
        return Triangles(self.vertices, self.faces) if self.is_mesh else Discs(self.vertices.astype(float))

    @functools.cached_property
    def coarseness(self) -> float:
        """The usual gap that a perfect scan of the real part would leave."""
        if not self.is_mesh:
            return self.gaps.roughness()
        allowances = facet_allowances(self.vertices.astype(float), self.faces)[0]
        return float(np.sqrt(np.square(allowances[self.gaps(self.points.astype(float)).rows]).mean()) / 3)

    def spread(self, count: int) -> np.ndarray:
        """Returns up to `count` points of the surface, in an order in which any first few cover all of it."""
        points = (
            sample_surface(Shape(self.vertices.astype(float), self.faces), count).points
            if self.is_mesh
            else self.vertices
        )
        return points[np.random.default_rng(0).choice(len(points), min(count, len(points)), replace=False)].astype(
            float
        )


def surface(shape: Shape) -> Surface:
    """Takes a shape that has passed `checked`."""
    shape, faces = Shape(shape.points, shape.faces), np.zeros((0, 3), np.int32)
    if shape.faces is None:
        shape = shape.take(without_strays(shape.points, candidates(shape.points)).rows[:_MOST_POINTS])
        vertices = shape.points
    else:
        used, corners = np.unique(shape.faces, return_inverse=True)
        vertices, faces = shape.points[used], corners.reshape(-1, 3).astype(np.int32)
    (points, normals, *_), placement, *_ = Preprocessor(SAMPLES, "given", drop_strays=False)(shape)
    axes = np.linalg.eigh(np.cov(points.T.astype(float)))[1]
    axes *= np.sign(np.linalg.det(axes))
    back = as_matrix(Pose(placement.radius * axes, placement.centre))
    vertices, points, normals = (
        (rows @ axes).astype(np.float32) for rows in (placement.apply(vertices), points, normals)
    )
    return Surface(vertices, faces, points, normals, back)


def as_matrix(pose: Pose) -> np.ndarray:
    """Returns one pose as `[4, 4]`."""
    return np.block([[pose.matrix, pose.shift[:, None]], [np.zeros((1, 3)), 1]])
