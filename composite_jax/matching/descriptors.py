"""Training-free shape descriptors, in units of their own sampling noise."""

from collections.abc import Sequence

import numpy as np

from composite_jax.data.shape import Shape
from composite_jax.matching.sampled import NOISE, Samples, samples
from composite_jax.parallel.threads import in_threads

_POINTS, _LEVELS, _TRIALS = 448, np.linspace(0, 1, 16), 400


def descriptors(surfaces: Sequence[Samples]) -> np.ndarray:
    """`[S, D]`, unchanged by pose, scale and reflection. Two samplings of one shape lie about 1 apart.

    Some shapes are described again from half of their points, and the differences are whitened.
    """
    plain = np.stack(list(in_threads(_describe, surfaces)))

    def resampling_error(trial: int) -> np.ndarray:
        row, rng = trial * len(surfaces) // _TRIALS, np.random.default_rng(trial)
        points = np.unique(surfaces[row].points[:1024], axis=0)
        half = rng.permutation(points)[: max(len(points) // 2, 16)]
        return _describe(samples(Shape(half + rng.normal(0, NOISE, half.shape)))) - plain[row]

    errors = np.stack(list(in_threads(resampling_error, range(_TRIALS))))
    covariance = errors.T @ errors / _TRIALS
    covariance += np.diag(0.02 * np.diag(covariance) + 1e-10)
    return np.linalg.solve(np.linalg.cholesky(covariance), plain.T).T / np.sqrt(plain.shape[1])


def _describe(shape: Samples) -> np.ndarray:
    """Quantiles of how each point lies among the others, and the principal extents."""
    points = shape.points[:_POINTS].astype(np.float32)
    points = points - points.mean(0)
    squares = np.square(points).sum(1)
    points, squares = points / np.sqrt(squares.mean()), squares / squares.mean()
    distances = points @ (-2 * points.T)
    distances += squares
    distances += squares[:, None]
    np.sqrt(np.abs(distances, out=distances), out=distances)
    covariance = points.T @ points / len(points)
    per_point = [
        distances.mean(0),
        distances.max(0),
        np.sqrt(np.abs((points @ covariance * points).sum(1))),
        points @ (squares @ points) / len(points),
        distances[::3, ::3].ravel(),
    ]
    quantiles = [np.sort(values)[np.round(_LEVELS * (len(values) - 1)).astype(int)] for values in per_point]
    return np.concatenate(
        [*quantiles[:-1], quantiles[-1][1:], np.sqrt(np.abs(np.linalg.eigvalsh(covariance)))], dtype=float
    )
