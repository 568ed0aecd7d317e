"""The report's pictures, as `data:` addresses."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from composite_jax.evaluation.palette import label_colours

_OBLIQUE_VIEW = np.array([[0.82, -0.57, 0], [0.2, 0.28, 0.94], [-0.54, -0.77, 0.34]])


def training_curves(epochs: list[dict[str, float]]) -> str:
    """Draws the loss and the scores in the lines of `metrics.jsonl`."""
    figure, numbers = Figure((10.5, 3.4), layout="constrained"), [epoch["epoch"] for epoch in epochs]
    scores = [key for key in (epochs[0] if epochs else ()) if key.startswith(("accuracy", "validation"))]
    for axes, keys, label in zip(figure.subplots(1, 2), (["loss"], scores), ("loss", "score"), strict=True):
        names = {key: key.replace("_", " ") if key.startswith("validation") else f"training {key}" for key in keys}
        _lines(axes, numbers, {name: [epoch[key] for epoch in epochs] for key, name in names.items()}, "epoch", label)
    return _address(figure)


def angle_curves(by_angle: Mapping[int, dict], score: str) -> str:
    """Draws each head's `score` against the angle in degrees."""
    figure, heads = Figure((6, 3.4), layout="constrained"), next(iter(by_angle.values()))["heads"]
    curves = {f"{head} head": [scores["heads"][head][score] for scores in by_angle.values()] for head in heads}
    _lines(figure.subplots(), list(by_angle), curves, "degrees about a random axis", score.replace("_", " "))
    return _address(figure)


def cloud(points: np.ndarray, up_axis: int, labellings: Sequence[np.ndarray | None]) -> str:
    """Draws `points` `[N, 3]` obliquely from above, once for each labelling `[N]`. None colours them by depth."""
    across, up, depth = _OBLIQUE_VIEW @ np.roll(points, 2 - up_axis, 1).T
    order, figure = np.argsort(depth), Figure((2.5 * len(labellings), 2.5))
    figure.subplots_adjust(0, 0, 1, 1, wspace=0)
    for axes, labels in zip(figure.subplots(1, len(labellings), squeeze=False)[0], labellings, strict=True):
        colours = -depth if labels is None else label_colours(labels)
        axes.scatter(across[order], up[order], s=7, c=colours[order], linewidths=0)
        axes.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.05))
        axes.axis("off")
    return _address(figure)


def _lines(axes: Any, x: list, curves: dict[str, list], x_label: str, y_label: str) -> None:
    for name, values in curves.items():
        axes.plot(x, values, marker=".", label=name)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.locator_params("x", integer=True)
    axes.grid(alpha=0.3)
    axes.legend()


def _address(figure: Figure) -> str:
    figure.savefig(picture := io.BytesIO(), format="png", metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
