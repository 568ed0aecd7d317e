"""The report's pictures, as `data:` addresses."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from composite_jax.data.example import PointValues
from composite_jax.data.shape import Shape
from composite_jax.evaluation.palette import label_colours
from composite_jax.matching.surfaces import Triangles

_OBLIQUE_VIEW = np.array([[0.82, -0.57, 0], [0.2, 0.28, 0.94], [-0.54, -0.77, 0.34]])
_LAMP, _STEEL = np.array([-0.3, 0.55, 0.78]), np.array([0.62, 0.76, 0.95])
_PIXELS, _EDGE = 250, 1.05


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


def shape(cloud: PointValues, mesh: Shape | None, up_axis: int, labellings: Sequence[np.ndarray | None]) -> str:
    """Draws a shape obliquely from above, once for each labelling `[N]` of its cloud. None gives it one colour.

    A `mesh`, placed as the cloud is, is drawn in its stead.
    """
    view = np.roll(_OBLIQUE_VIEW, up_axis - 2, 1)
    points, figure = cloud.points @ view.T, Figure((2.5 * len(labellings), 2.5))
    figure.subplots_adjust(0, 0, 1, 1, wspace=0)
    if mesh is None:
        rows = np.argsort(points[:, 2])
        light = _light(cloud.normals[rows] @ view.T)
    else:
        covered, rows, light = _rendered(Shape(mesh.points @ view.T, mesh.faces), points)
    for axes, labels in zip(figure.subplots(1, len(labellings), squeeze=False)[0], labellings, strict=True):
        colours = light * (_STEEL if labels is None else label_colours(labels)[rows])
        if mesh is None:
            axes.scatter(*points[rows, :2].T, s=9, c=colours, linewidths=0)
        else:
            image = np.ones((_PIXELS, _PIXELS, 3))
            image[covered] = colours
            axes.imshow(image, origin="lower", extent=(-_EDGE, _EDGE, -_EDGE, _EDGE))
        axes.set(xlim=(-_EDGE, _EDGE), ylim=(-_EDGE, _EDGE))
        axes.axis("off")
    return _address(figure)


def _rendered(mesh: Shape, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the pixels that a mesh covers when seen along z, and for each the nearest of `points` and the light."""
    assert mesh.faces is not None
    steps = np.linspace(-_EDGE, _EDGE, _PIXELS)
    starts = np.full((_PIXELS**2, 3), 3.0)
    starts[:, 0], starts[:, 1] = np.tile(steps, _PIXELS), np.repeat(steps, _PIXELS)
    faces, hits = Triangles(mesh.points, mesh.faces).cast(starts, np.array([0, 0, -1]))
    covered = faces >= 0
    seen = faces[covered]
    triangles = mesh.faces[seen]  # Nested, these would take mypy minutes.
    corners = mesh.points[triangles]
    first, second = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    normals: np.ndarray = np.cross(first, second)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    nearness = 0.85 + 0.12 * hits[covered, 2:]
    return covered.reshape(_PIXELS, _PIXELS), KDTree(points).query(hits[covered])[1], _light(normals) * nearness


def _light(normals: np.ndarray) -> np.ndarray:
    """Returns the brightness `[N, 1]` of a surface whose `normals` `[N, 3]` have any sign."""
    facing = np.where(normals[:, 2:] < 0, -normals, normals)
    lit: np.ndarray = np.clip(facing @ _LAMP, 0, 1)
    return 0.35 + 0.65 * lit[:, None]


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
