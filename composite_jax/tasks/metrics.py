"""Scores, from predicted and true labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from composite_jax.data.example import UNLABELLED


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Returns counts `[true, predicted]` of the targets that are labelled."""
    cells = (truth.astype(np.int64) * classes + predicted)[truth != UNLABELLED]
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def classification_scores(truth: np.ndarray, predicted: np.ndarray, classes: int) -> dict[str, float]:
    """Returns overall accuracy, and the mean recall of the classes that occur."""
    counts = confusion_matrix(truth, predicted, classes)
    right, sizes = np.diag(counts), counts.sum(1)
    return {
        "accuracy": float(right.sum() / sizes.sum()),
        "mean_class_accuracy": float((right[sizes > 0] / sizes[sizes > 0]).mean()),
    }


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 15) -> float:
    """Returns the expected gap between confidence and accuracy, over equally wide bins of confidence."""
    places = np.minimum(confidence.ravel() * bins, bins - 1).astype(int)
    return float(np.abs(np.bincount(places, confidence.ravel() - right.ravel())).sum() / right.size)


def segmentation_scores(
    truth: np.ndarray, predicted: np.ndarray, categories: np.ndarray, offsets: Sequence[int], names: Sequence[str]
) -> dict[str, Any]:
    """Returns ShapeNetPart's and DFAUST's scores. Unlabelled points do not count.

    A shape's IoU is the mean over its category's segments, where one that is neither there nor predicted counts 1.
    The pooled scores count all points together, and there such a segment counts 0.

    Args:
        truth: `[S, N]` segments.
        predicted: `[S, N]`.
        categories: `[S]` indices into `names`.
        offsets: where each category's segments begin and end; just two if all categories share their segments.
        names: of the categories.
    """
    segments = offsets[-1]
    first_cells, labelled = segments * np.arange(len(truth))[:, None], truth != UNLABELLED

    def counts(labels: np.ndarray, where: np.ndarray) -> np.ndarray:
        return np.bincount((first_cells + labels)[where], minlength=len(truth) * segments).reshape(-1, segments)

    right, present, guessed = counts(truth, truth == predicted), counts(truth, labelled), counts(predicted, labelled)
    union = present + guessed - right
    segment_iou = np.where(union == 0, 1, right / np.maximum(union, 1))
    owners = categories if len(offsets) > 2 else np.zeros_like(categories)
    shape_iou = np.array([iou[offsets[c] : offsets[c + 1]].mean() for iou, c in zip(segment_iou, owners, strict=True)])
    by_category = {names[c]: float(shape_iou[categories == c].mean()) for c in np.unique(categories)}
    return {
        "accuracy": float(right.sum() / present.sum()),
        "instance_miou": float(shape_iou.mean()),
        "class_miou": float(np.mean(list(by_category.values()))),
        "category_iou": by_category,
        "pooled_miou": float((right.sum(0) / np.maximum(union.sum(0), 1)).mean()),
        "pooled_accuracy": float((right.sum(0) / np.maximum(present.sum(0), 1)).mean()),
    }
