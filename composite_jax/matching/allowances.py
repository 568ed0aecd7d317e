"""How far a mesh may lie from the part that it stands for: by its flat facets, and by its file's rounding."""

import numpy as np

_SHARPEST = np.radians(40)  # An octagon is meant as one, and a twelve-sided bar as round.
_COPLANAR = 2e-3
_LARGEST = 6  # A plane patch so many times as large as its neighbours is no facet, and merely runs into a curve.
_MARGIN = 2
_LEAST_ROUNDING = 2e-5  # Of the radius. A file may have been through other files.


def facet_allowances(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns how far each face `[F]` may lie from a curved surface, or 0 if it is flat, and how far its rim may.

    A chord of width w, whose neighbours turn by an angle a, lies up to w a / 8 from its arc.
    """
    from scipy.sparse import coo_array, csgraph

    corners, faces = vertices[faces], _welded(vertices)[faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    sides, doubled_areas = np.roll(corners, -1, 1) - corners, np.linalg.norm(normals, axis=1) + 1e-30
    widths = (doubled_areas[:, None] / (np.linalg.norm(sides, axis=2) + 1e-30)).ravel()
    starts, ends = faces.ravel(), np.roll(faces, -1, 1).ravel()
    keys = np.minimum(starts, ends) * len(vertices) + np.maximum(starts, ends)
    order = np.argsort(keys)
    shared = np.flatnonzero(np.diff(keys[order]) == 0)
    own, other = np.concatenate([order[[shared, shared + 1]], order[[shared + 1, shared]]], 1)

    normals /= doubled_areas[:, None]
    winding = np.where(starts[own] == starts[other], -1, 1)
    angles = np.arccos(np.clip(winding * (normals[own // 3] * normals[other // 3]).sum(1), -1, 1))
    pairs = np.stack([own, other]) // 3
    joins = pairs[:, angles < _COPLANAR]
    patches = csgraph.connected_components(coo_array((np.ones(joins.shape[1]), joins), (len(faces),) * 2))[1]
    areas, (near, far) = np.bincount(patches, doubled_areas), patches[pairs]
    smooth = (angles < _SHARPEST) & (near != far)
    curved = np.isin(patches, near[smooth & (areas[near] < _LARGEST * areas[far])])
    sags = _MARGIN * np.minimum(widths[own], _LARGEST * widths[other]) * angles / 8
    by_face, by_vertex = np.zeros(len(faces)), np.zeros(len(vertices))
    np.maximum.at(by_face, pairs[0], sags * smooth * curved[pairs[0]])
    if curved.any():  # A mesher has one tolerance, which odd triangles may use up without showing it.
        usual = np.quantile(by_face[curved], 0.75, weights=doubled_areas[curved], method="inverted_cdf")
        by_face = curved * np.maximum(by_face, usual)
    np.maximum.at(by_vertex, starts, np.repeat(by_face, 3))
    return curved * (nearby := by_vertex[faces].max(1)), nearby


def rounding_allowance(points: np.ndarray, radius: float, thinnest: float) -> float:
    """Returns the step to which `points` `[V, 3]` were rounded, in their own units.

    Round numbers may also be a design's true measures, so a decimal step counts only if many values share it and it
    is far below the shape's `thinnest` spread.
    """
    values = np.unique(np.abs(points[:: 1 + len(points) // 2000]))
    values, steps = values[values > 1e-9 * radius], [_LEAST_ROUNDING * radius]
    if (values.astype(np.float32) == values).all():
        steps.append(2.0**-22 * values[-1])
    if len(values) >= 12:
        magnitudes = 10 ** np.floor(np.log10(values))
        for step in (*(np.full(1, 10.0**-k) for k in range(9)), *(magnitudes * 10.0**-k for k in (3, 4, 5, 6))):
            fine = step.max() <= min(0.03 * thinnest, 0.002 * radius)
            if fine and np.abs(values / step - np.rint(values / step)).max() < 0.1:
                steps.append(2 * step.max())
    return float(max(steps))


def _welded(vertices: np.ndarray) -> np.ndarray:
    """Returns a number `[V]` that vertices in one place share, since many files repeat them for each face."""
    places = np.ascontiguousarray(np.rint(vertices * 2**19).astype(np.int64) + 2**20)
    return np.unique(places @ np.array([2**42, 2**21, 1]), return_inverse=True)[1]
