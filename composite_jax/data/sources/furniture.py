"""The demo's data: noisy scans of furniture that is built from boxes.

Sizes overlap between classes, and some pieces are missing. A bookshelf on its back is a crate and a door laid flat is
a mat, so only the pose tells those apart, and each branch of the composite has something to add.
"""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from composite_jax.data.shape import Shape
from composite_jax.data.sources.source import Entry, Source
from composite_jax.data.surface import sample_surface

_Box = tuple[tuple[float, float, float], tuple[float, float, float]]  # Centre and size.
_Draw = Callable[[float, float], float]

_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
_QUADS = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
_TRIANGLES = np.concatenate([_QUADS[:, :3], _QUADS[:, [0, 2, 3]]])
_TRAIN_PER_CLASS, _TEST_PER_CLASS = 120, 40


def _on_legs(draw: _Draw, width: float, depth: float, height: float, back: float = 0.0) -> list[_Box]:
    leg, top = draw(0.03, 0.08), draw(0.03, 0.1)
    boxes: list[_Box] = [((0, 0, height), (width, depth, top))]
    for x, y in itertools.product((-0.45, 0.45), repeat=2):
        if draw(0, 1) > 0.1:
            boxes.append(((x * width, y * depth, height / 2), (leg, leg, height)))
    if back:
        boxes.append(((0, depth / 2, height + back / 2), (width, top, back)))
    return boxes


def _bookshelf(draw: _Draw) -> list[_Box]:
    width, depth, height = draw(0.6, 1.2), draw(0.25, 0.45), draw(0.8, 1.6)
    boxes: list[_Box] = [((0, depth / 2, height / 2), (width, 0.02, height))]
    boxes += [((x * width, 0, height / 2), (0.02, depth, height)) for x in (-0.5, 0.5)]
    return boxes + [((0, 0, z), (width, depth, 0.02)) for z in np.linspace(0, height, int(draw(3, 6)))]


def _door(draw: _Draw) -> list[_Box]:
    return [((0, 0, 0), (draw(0.6, 1.0), draw(0.02, 0.08), draw(1.2, 2.0)))]


def _laid_flat(boxes: list[_Box]) -> list[_Box]:
    return [((x, z, -y), (width, height, depth)) for (x, y, z), (width, depth, height) in boxes]


_CLASSES: dict[str, Callable[[_Draw], list[_Box]]] = {
    "bench": lambda draw: _on_legs(draw, draw(0.7, 1.6), draw(0.35, 0.55), draw(0.35, 0.5), draw(0.15, 0.5)),
    "bookshelf": _bookshelf,
    "chair": lambda draw: _on_legs(draw, draw(0.4, 0.8), draw(0.4, 0.6), draw(0.35, 0.55), draw(0.25, 0.6)),
    "crate": lambda draw: _laid_flat(_bookshelf(draw)),
    "door": _door,
    "mat": lambda draw: _laid_flat(_door(draw)),
    "stool": lambda draw: _on_legs(draw, draw(0.3, 0.6), draw(0.3, 0.5), draw(0.4, 0.8)),
    "table": lambda draw: _on_legs(draw, draw(0.7, 1.8), draw(0.5, 1.0), draw(0.5, 0.9)),
}


def _scan(label: int, index: int) -> Shape:
    rng = np.random.default_rng([label, index])
    boxes = list(_CLASSES.values())[label](rng.uniform)
    vertices = np.concatenate([_CORNERS * size + centre for centre, size in boxes])
    faces = np.concatenate([_TRIANGLES + 8 * box for box in range(len(boxes))])
    points = sample_surface(Shape(vertices, faces), 1024).points
    return Shape(points + rng.normal(0, 0.005, points.shape))


def generate_furniture() -> Source:
    """Returns the demo's shapes, which are the same every time."""

    def entries(indices: range) -> list[Entry]:
        return [
            Entry(f"{name}_{index}", label, functools.partial(_scan, label, index))
            for label, name in enumerate(_CLASSES)
            for index in indices
        ]

    train, test = range(_TRAIN_PER_CLASS), range(_TRAIN_PER_CLASS, _TRAIN_PER_CLASS + _TEST_PER_CLASS)
    return Source(list(_CLASSES), entries(train), entries(test), has_normals=False)
