"""How alike whole shapes are in form, without training."""

import numpy as np

from composite_jax.matching.surfaces import Surface

_PAIRED, _DIMENSIONS, _NEIGHBOURS = 256, 64, 7
_REACHES = (1.0, 1.4, 2.0)  # Along the principal axes, in root-mean-square radii.


def form_histograms(shape: Surface) -> np.ndarray:
    """Returns `[D]`, unchanged by pose and size: where the surface faces which axis, and how pairs of points lie."""
    points, normals = shape.points - shape.points.mean(0), shape.normals
    points /= np.sqrt(np.square(points).sum(1).mean())
    places = np.abs(points) / _REACHES
    facing = [_roots([places[:, a], normals[:, b] ** 2], (5, 3)) / 2 for a in range(3) for b in range(3)]

    points, normals = points[:_PAIRED], normals[:_PAIRED]
    squares, offsets = np.square(points).sum(1), (points * normals).sum(1)
    radii = np.sqrt(squares)
    distances = np.sqrt(np.abs(squares[:, None] + squares - 2 * points @ points.T)) + 1e-6
    heights = offsets[:, None] - normals @ points.T
    slopes, angles = np.abs(heights) / distances, np.arccos(np.minimum(np.abs(normals @ normals.T), 1)) / (np.pi / 2)
    one_sided = np.abs(np.clip(10 * heights, -1, 1).mean(1, keepdims=True))
    paired = [
        _roots([distances / 3, np.maximum(slopes, slopes.T), np.minimum(slopes, slopes.T), angles], (8, 4, 4, 4)),
        _roots([radii[:, None] / 2, radii / 2, distances / 3], (6, 6, 6)),
        _roots([np.abs(heights) / 2, np.sqrt(np.abs(distances**2 - heights**2)) / 3, one_sided], (6, 6, 3)),
    ]
    return np.concatenate(facing + paired, dtype=np.float32)


def _roots(shares: list[np.ndarray], bins: tuple[int, ...]) -> np.ndarray:
    """Returns the square roots of a joint histogram of `shares` in [0, 1], which have length 1."""
    cells = np.zeros((), np.int32)
    for share, count in zip(shares, bins, strict=True):
        cells = cells * count + np.minimum(share * count, count - 1).astype(np.int32)
    return np.sqrt(np.bincount(cells.ravel(), minlength=np.prod(bins)) / cells.size)


class Likeness:
    """Compares with a library's `histograms` `[S, D]`.

    The ways in which that library varies least are magnified, and each shape is blended with its nearest few.
    """

    def __init__(self, histograms: np.ndarray) -> None:
        # A small library's own mean would make its few shapes all look opposite.
        self._centre = histograms.sum(0) / (len(histograms) + 1)
        offsets = histograms - self._centre
        variances, axes = (values[..., -_DIMENSIONS:] for values in np.linalg.eigh(offsets.T @ offsets))
        self._axes = axes / (variances + 0.01 * variances.mean()) ** 0.25
        self._plain = _unit(offsets @ self._axes)
        blocks = np.array_split(self._plain, 1 + len(histograms) // 512)
        self._blended = np.concatenate([self._blend(block) for block in blocks])

    def distances(self, histograms: np.ndarray) -> np.ndarray:
        """Returns `[S]` between 0 and 1, for one shape's `histograms` `[D]`."""
        (query,) = self._blend(_unit((histograms[None] - self._centre) @ self._axes))
        return np.clip(1 - self._blended @ query, 0, 2) / 2

    def _blend(self, vectors: np.ndarray) -> np.ndarray:
        cosines = vectors @ self._plain.T
        nearest = np.argpartition(-cosines, min(_NEIGHBOURS, len(self._plain) - 1))[:, :_NEIGHBOURS]
        weights = np.maximum(np.take_along_axis(cosines, nearest, 1), 0)
        return _unit(0.3 * vectors + np.einsum("bk,bkd->bd", weights, self._plain[nearest]))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
