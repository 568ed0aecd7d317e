"""Scores, from predicted and true labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def main_score(scores: dict[str, Any]) -> str:
    """The name of the score that ranks checkpoints."""
    return "instance_miou" if "instance_miou" in scores else "accuracy"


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


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 15) -> float:
    """The expected gap between confidence and accuracy, over equally wide bins of confidence."""
    places = np.minimum(confidence.ravel() * bins, bins - 1).astype(int)
    return float(np.abs(np.bincount(places, confidence.ravel() - right.ravel())).sum() / right.size)


def segmentation_scores(
    truth: np.ndarray, predicted: np.ndarray, categories: np.ndarray, offsets: Sequence[int], names: Sequence[str]
) -> dict[str, Any]:
    """ShapeNetPart's and DFAUST's scores.

    A shape's IoU is the mean over its category's parts, where a part that is neither there nor predicted counts 1.
    The pooled scores count all points together, and there such a part counts 0.

    Args:
        truth: `[S, N]` parts.
        predicted: `[S, N]`.
        categories: `[S]` indices into `names`.
        offsets: where each category's parts begin and end; just two if all categories share their parts.
        names: of the categories.
    """
    parts = offsets[-1]
    cells = parts * np.arange(len(truth))[:, None]
    right, present, guessed = (
        np.bincount(labels.ravel(), minlength=cells.size * parts).reshape(-1, parts)
        for labels in ((truth + cells)[truth == predicted], truth + cells, predicted + cells)
    )
    union = present + guessed - right
    part_iou = np.where(union == 0, 1, right / np.maximum(union, 1))
    owners = categories if len(offsets) > 2 else np.zeros_like(categories)
    shape_iou = np.array([iou[offsets[c] : offsets[c + 1]].mean() for iou, c in zip(part_iou, owners, strict=True)])
    by_category = {names[c]: float(shape_iou[categories == c].mean()) for c in np.unique(categories)}
    return {
        "accuracy": float(right.sum() / present.sum()),
        "instance_miou": float(shape_iou.mean()),
        "class_miou": float(np.mean(list(by_category.values()))),
        "category_iou": by_category,
        "pooled_miou": float((right.sum(0) / np.maximum(union.sum(0), 1)).mean()),
        "pooled_accuracy": float((right.sum(0) / np.maximum(present.sum(0), 1)).mean()),
    }
