"""A few numbers that are the same for every copy of a shape, whatever its format, pose, units or row order."""

import numpy as np

from composite_jax.data.distinct import distinct_rows
from composite_jax.data.shape import Shape

_THINNEST = 0.02  # Of the spread. Stretching a flatter shape any further would only magnify its file's rounding.
_BLOCK = 2**14
_RIPPLES = np.array([[5], [10]])
# Six points on a triangle whose weighted sum is the integral of any polynomial up to degree 4 (Dunavant, 1985).
_PLACES = np.concatenate([a + (1 - 3 * a) * np.eye(3) for a in (0.445948490915965, 0.091576213509771)])
_WEIGHTS = np.repeat([0.223381589678011, 0.109951743655322], 3)
# Runs store these records, so their fields and formulas are part of the run format.
FINGERPRINT = np.dtype([("form", "<f4", 20), ("size", "<f8"), ("faces", "<i8"), ("points", "<i8")])


def fingerprint(shape: Shape) -> np.ndarray:
    """Returns one `FINGERPRINT` of a shape that has passed `checked`.

    Its `form` does not depend on the units, and `size` is the root-mean-square radius. A mesh counts its `faces` and
    a cloud its distinct `points`, and the other count is 0.
    """
    axes, weights = weighted_points(shape)
    axes -= (axes @ weights)[:, None]
    radii = np.sqrt(np.einsum("xn,xn->n", axes, axes))
    size = np.sqrt(radii**2 @ weights)
    if shape.faces is not None:
        return np.array(([*_invariants(axes, weights), 0, 0, 0, 0], size, len(shape.faces), 0), FINGERPRINT)
    # Ripples depend on which points were measured, and so tell two scans of similar things apart.
    phases = (_RIPPLES * radii / size).astype(np.float32)
    ripples = np.concatenate([np.cos(phases), np.sin(phases)]) @ weights
    return np.array(([*_invariants(axes, weights), *ripples], size, 0, len(weights)), FINGERPRINT)


def _invariants(axes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns `[16]` invariants of the moments up to degree 4 of the centred coordinates `axes` `[3, M]`.

    They are exact for a mesh, so it does not matter how its flat faces are cut into triangles. Each changes by about
    as much as the shape does, relative to its size.
    """
    variances, frame = np.linalg.eigh((axes * weights) @ axes.T)
    spreads = np.sqrt(variances / variances.sum() + _THINNEST**2)
    # Stretched to equal spread, a long bar's section counts as much as its length.
    stretch = frame.T * np.sign(np.linalg.det(frame)) / (spreads * np.sqrt(variances.sum()))[:, None]
    third, fourth = _higher_moments(stretch @ axes, weights)

    # Axes are told apart by smooth functions of their spread, since equal spreads leave them undefined.
    emphases = spreads ** np.array([[0], [1], [3]])
    emphases /= emphases.sum(1, keepdims=True)
    tails = (emphases @ np.einsum("iijj->ij", fourth) @ emphases.T)[np.triu_indices(3)]
    skews = emphases @ np.einsum("iij->ij", third)
    handedness = third[0, 1, 2] * np.tanh(5 * np.diff(np.log(spreads))).prod()
    return np.concatenate([
        np.log(spreads),
        np.log(tails + 0.1) / 2,
        np.linalg.norm([*skews, skews[0] - skews[2]], axis=1) / 2,
        [np.linalg.norm(third) / 4, np.log(np.linalg.norm(fourth)) / 2, handedness],
    ])  # fmt: skip


def weighted_points(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Returns coordinates `[3, M]` and weights `[M]` that sum to 1. The origin is a point of the shape: for
    a mesh, its first face's first corner.
    """
    if shape.faces is None:
        axes = np.array((shape.points - shape.points[0]).T, order="C")
        rows = distinct_rows(axes)
        return axes.take(rows, 1), np.full(len(rows), 1 / len(rows))
    corners = (shape.points - shape.points[shape.faces[0, 0]]).T.take(shape.faces.T, 1)
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0], axis=0), axis=0)
    return (_PLACES @ corners).reshape(3, -1), np.outer(_WEIGHTS, areas / areas.sum()).ravel()


def _higher_moments(axes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the tensors `[3, 3, 3]` and `[3, 3, 3, 3]`."""
    sums = np.zeros((12, 9))
    for start in range(0, len(weights), _BLOCK):
        block = axes[:, start : start + _BLOCK]
        pairs = (block[:, None] * block).reshape(9, -1)
        sums += np.concatenate([block, pairs]) @ (pairs * weights[start : start + _BLOCK]).T
    return sums[:3].reshape(3, 3, 3), sums[3:].reshape(3, 3, 3, 3)
