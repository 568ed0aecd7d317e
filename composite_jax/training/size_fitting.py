"""Finding out whether real size tells the classes apart, and if so how."""

import jax
import numpy as np

from composite_jax.answers.sizes import LEVELS, Sizes, log_widths
from composite_jax.data.dataset import Split
from composite_jax.log import logger

_BLURS = 0.03 * 2.0 ** np.arange(7)  # Of the log size. The first allows for a scanner's errors.
_DOUBT = 0.02  # No class gets less than this share of the likeliest's vote, so a sure form beats a wrong unit.
_LEAST_EXPLAINED = 0.2  # Of the uncertainty about the class.
_MARGIN = np.log(2)  # Beyond the smallest and largest shapes.
_MOST_SHAPES = 2000


def fit_sizes(shapes: Split, classes: int) -> Sizes:
    """Returns the votes that follow from the training `shapes`, or none where their sizes say too little."""
    shapes = shapes.thinned(_MOST_SHAPES)
    batch, labels = shapes.take(np.arange(len(shapes))), shapes.categories
    # Data that was scaled to one radius still has several widths, but those are a matter of form.
    explained = _best_blur(np.log(batch.per_shape.radius), labels, classes)[1]
    if explained < _LEAST_EXPLAINED:
        logger.info("Real size does not tell these classes apart, so shapes will be judged by form alone.")
        return Sizes.unused(classes)
    logger.info(f"Real size settles {explained:.0%} of the doubt about the class, and will count. Keep to these units.")
    widths = np.asarray(jax.jit(log_widths)(batch))
    low, high = np.quantile(widths, [0.005, 0.995]) + np.array([-_MARGIN, _MARGIN])
    nearness = _nearness(np.linspace(low, high, LEVELS), widths, _best_blur(widths, labels, classes)[0])
    return Sizes(np.float32([low, high]), np.log(_likelihoods(nearness, labels, classes)).astype(np.float32))


def _best_blur(sizes: np.ndarray, labels: np.ndarray, classes: int) -> tuple[float, float]:
    """Returns the blur that best predicts each shape's class from the others, and the share of entropy it explains."""
    shares, surprises = np.bincount(labels, minlength=classes) / len(labels), []
    for blur in _BLURS:
        nearness = _nearness(sizes, sizes, blur)
        np.fill_diagonal(nearness, 0)
        odds = _likelihoods(nearness, labels, classes) * shares
        surprises.append(-np.log(odds[np.arange(len(labels)), labels] / odds.sum(1)).mean())
    return _BLURS[np.argmin(surprises)], 1 - min(surprises) / max(-np.log(shares[labels]).mean(), 1e-9)


def _nearness(asked: np.ndarray, known: np.ndarray, blur: float) -> np.ndarray:
    """Returns `[M, S]`. The tails are heavy, so that a size far from all others favours no class by much."""
    return (1 + np.square((asked[:, None] - known) / blur, dtype=np.float32) / 3) ** -2


def _likelihoods(nearness: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """Returns `[M, classes]`, relative to the likeliest class."""
    members = np.eye(classes, dtype=np.float32)[labels]
    densities = nearness @ (members / np.maximum(members.sum(0), 1)) + 1e-4
    return _DOUBT + (1 - _DOUBT) * densities / densities.max(1, keepdims=True)
