"""Points on a mesh that depend on its surface alone: where a fixed set of lines pierces it.

The lines are fixed to the mesh by `placed_mesh`. So the points are the same, up to a symmetry of the surface, in any
pose and unit, in any order of faces, and however flat faces are cut into triangles.
"""

from typing import NamedTuple

import numpy as np

from composite_jax.data.mesh_frame import placed_mesh
from composite_jax.data.shape import Shape
from composite_jax.data.surface import points_on_faces, sample_surface

# Four bundles of parallel lines, along the diagonals of a cube that is askew. These are part of the run format.
_ASKEW = np.linalg.qr([[0.71, -0.33, 0.52], [0.23, 0.87, -0.41], [-0.47, 0.19, 0.79]])[0]
_DIRECTIONS = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / np.sqrt(3) @ _ASKEW
_ACROSS = np.array([[1, -1, 0], [0, 1, -1], [1, 0, -1], [1, 0, 1]]) / np.sqrt(2) @ _ASKEW
_LEAST_EXPOSURE = 2 * np.sqrt(2 / 3)  # The least sum over the bundles of their cosines with a normal.
_COINCIDENT = 1e-4  # Of the radius.
_FILL = 0.93  # The number of points varies by a few percent, and one too many would double the padding.
_MOST_ROWS = 2**22


class _Hits(NamedTuple):
    """The `faces` `[M]` that lines pierce, `weights` `[M, 3]` on their corners, and a `lot` `[M]` in [0, 1) a line."""

    faces: np.ndarray
    weights: np.ndarray
    lots: np.ndarray


def sample_by_lines(mesh: Shape, count: int) -> Shape:
    """Returns a little under `count` points, spread by area, with the values that `points_on_faces` gives them."""
    assert mesh.faces is not None
    vertices, area = placed_mesh(mesh.points, mesh.faces)
    spacing, columns = np.sqrt(area * _LEAST_EXPOSURE / (_FILL * count)), np.array(mesh.faces.T, order="C")
    if 2 / spacing > _MOST_ROWS:  # The surface is all but a line.
        return sample_surface(mesh, count)
    bundles = [_pierce(vertices / spacing, columns, bundle) for bundle in range(len(_DIRECTIONS))]
    faces, weights, lots = map(np.concatenate, zip(*bundles, strict=True))
    corners = vertices[mesh.faces[faces]]
    # More lines meet a face that is turned towards the bundles, so it keeps fewer of them.
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    wanted = lots * np.abs(normals @ _DIRECTIONS.T).sum(1) < _LEAST_EXPOSURE * np.linalg.norm(normals, axis=1)
    kept = _without_doubles(np.einsum("nc,ncx->nx", weights, corners), lots)
    kept = kept[wanted[kept]]
    return points_on_faces(mesh, faces[kept], mesh.faces[faces[kept]], weights[kept])


def _without_doubles(points: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """Returns one row of `points` `[M, 3]` for each place. Many meshes have faces that lie on top of each other."""
    depths = points @ _ASKEW[0]
    order = np.lexsort([depths, lots])
    return order[np.r_[True, (np.diff(lots[order]) > 0) | (np.diff(depths[order]) > _COINCIDENT)]]


def _pierce(vertices: np.ndarray, corners: np.ndarray, bundle: int) -> _Hits:
    """Finds where one bundle meets the faces with `corners` `[3, F]`, row by row as a rasteriser does.

    Seen along the bundle, each unit square holds one line. Its place there is irregular, because the equal distances
    of a lattice would leave the choice of neighbours to rounding.
    """
    xs, ys = vertices @ _ACROSS[bundle], vertices @ np.cross(_DIRECTIONS[bundle], _ACROSS[bundle])
    rows = np.arange(np.floor(ys.min()) - 1, ys.max() + 1).astype(np.int64)
    heights = rows + _noise(rows, 0, bundle)
    below = (ys - rows[0]).astype(np.int64)
    below += heights[below] < ys  # Now the number of rows below each vertex.
    at_corners = below[corners]
    faces, row = _ranges(at_corners.min(0), at_corners.max(0))

    # Two of a face's three sides cross the row. Side i runs from corner i to the next.
    x, y = xs[corners[:, faces]], ys[corners[:, faces]] - heights[row]
    next_x, next_y = x[[1, 2, 0]], y[[1, 2, 0]]
    crosses = (y > 0) != (next_y > 0)
    places = x + (next_x - x) * y / np.where(crosses, y - next_y, 1)
    left, right = np.where(crosses, places, np.inf).min(0), np.where(crosses, places, -np.inf).max(0)
    spans, column = _ranges(np.floor(left).astype(np.int64), np.floor(right).astype(np.int64) + 1)
    across = column + _noise(rows[row[spans]], column, bundle + 4)
    inside = (left[spans] <= across) & (across < right[spans])
    spans, column = spans[inside], column[inside]

    x, y = x[:, spans] - across[inside], y[:, spans]
    weights = (x[[1, 2, 0]] * y[[2, 0, 1]] - x[[2, 0, 1]] * y[[1, 2, 0]]).T
    return _Hits(faces[spans], weights / weights.sum(1, keepdims=True), _noise(rows[row[spans]], column, bundle + 8))


def _ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns every `i` and `value` for which `starts[i] <= value < stops[i]`."""
    sizes = stops - starts
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (stops - np.cumsum(sizes))[owners]


def _noise(rows: np.ndarray, columns: np.ndarray | int, stream: int) -> np.ndarray:
    """Returns numbers in [0, 1) that look random, and follow from the integers alone (SplitMix64's finaliser)."""
    bits = (((rows * 16 + stream + 1) << 32) + columns).astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits >> np.uint64(11)) / 2**53
