"""Scores, from predicted and true labels."""

import numpy as np


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts `[true, predicted]`."""
    cells = truth.ravel().astype(np.int64) * classes + predicted.ravel()
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def classification_scores(truth: np.ndarray, predicted: np.ndarray, classes: int) -> dict[str, float]:
    """Overall accuracy, and the mean recall of the classes that occur."""
    counts = confusion_matrix(truth, predicted, classes)
    right, sizes = np.diag(counts), counts.sum(1)
    return {
        "accuracy": float(right.sum() / sizes.sum()),
        "mean_class_accuracy": float((right[sizes > 0] / sizes[sizes > 0]).mean()),
    }
