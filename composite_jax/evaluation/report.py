"""`report.html`: one self-contained page about a finished run. `report.html.jinja` lays it out."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from composite_jax.answers.any_pose import DEFAULT_HEAD, Weights
from composite_jax.data.dataset import Split
from composite_jax.data.files import read_shape
from composite_jax.data.info import DataInfo
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError
from composite_jax.evaluation import pictures
from composite_jax.evaluation.damage import KINDS
from composite_jax.evaluation.evaluator import Evaluator, Predictions
from composite_jax.evaluation.results import Scored, copies_note, score_damage
from composite_jax.tasks.metrics import confusion_matrix

_ANGLES, _SHAPES_PER_ANGLE = (0, 15, 30, 45, 90, 135, 180), 200
_SHAPES_PER_DAMAGE = 80
_Z = 1.96
_LARGEST_MATRIX, _COMMONEST_CONFUSIONS, _WORST_MISTAKES = 60, 30, 8


def prepare_report(
    evaluator: Evaluator, weights: Weights, test: Split, info: DataInfo, scored: Scored
) -> Callable[[str, list[dict[str, float]]], str]:
    """Does the scoring that all processes share, and returns a function from a title and the epochs to the page."""
    some = test.thinned(_SHAPES_PER_ANGLE)
    by_angle = {degrees: evaluator.tilted(weights, some, degrees) for degrees in _ANGLES if scored.results}
    by_damage = _by_damage(evaluator, weights, test.thinned(_SHAPES_PER_DAMAGE), info, list(scored.results))

    def page(title: str, epochs: list[dict[str, float]]) -> str:
        loader = jinja2.FileSystemLoader(Path(__file__).parent)
        environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
        on_test = _test_sections(evaluator, test, info, scored, by_angle) if scored.results else None
        template = environment.get_template("report.html.jinja")
        return template.render(title=title, curves=pictures.training_curves(epochs), test=on_test, damage=by_damage)

    return page


def _by_damage(
    evaluator: Evaluator, weights: Weights, some: Split, info: DataInfo, rotations: list[str]
) -> dict[str, Any] | None:
    if not rotations:
        return None
    results, score = score_damage(evaluator, weights, some, info, list(KINDS), rotations), evaluator.task.main_score
    rows = {"none": [evaluator(weights, some, name)[score] for name in rotations]}
    rows |= {kind: [results[name][kind][score] for name in rotations] for kind in KINDS}
    return {"shapes": len(some), "score": score, "rotations": rotations, "rows": rows}


def _test_sections(
    evaluator: Evaluator, test: Split, info: DataInfo, scored: Scored, by_angle: dict[int, dict]
) -> dict[str, Any]:
    task, (rotation, predictions) = evaluator.task, next(iter(scored.predictions.items()))
    first, names = scored.results[rotation], task.output_names
    counts = confusion_matrix(test.read(task.targets), predictions.labels[DEFAULT_HEAD], len(names))
    return {
        "shapes": len(test),
        "rotation": rotation,
        "main_score": task.main_score,
        "margins": {name: _margin(evaluator, test, scored, name) for name in scored.results},
        "results": scored.results,
        "heads": list(first["heads"]),
        "score_names": [name for name, value in first["heads"][DEFAULT_HEAD].items() if isinstance(value, float)],
        "copies_note": copies_note(first, task.main_score),
        "angle_curves": pictures.angle_curves(by_angle, task.main_score),
        "angle_shapes": by_angle[0]["shapes"],
        "mistakes": _worst_mistakes(evaluator, test, info, predictions),
        "names": names,
        "counts": counts.tolist(),
        "guessed": counts.sum(0).tolist(),
        "confusions": _commonest_confusions(names, counts) if len(names) > _LARGEST_MATRIX else None,
    }


def _margin(evaluator: Evaluator, test: Split, scored: Scored, rotation: str) -> float:
    """Returns the longer arm of the main score's 95% interval.

    That is Wilson's interval, which suits few shapes and perfect scores, with the spread of the shapes' own scores.
    """
    task, count = evaluator.task, len(test)
    labels = scored.predictions[rotation].labels[DEFAULT_HEAD]
    own = np.array(
        [task.scores(test.subset(slice(row, row + 1)), labels[row : row + 1])[task.main_score] for row in range(count)]
    )
    pull = _Z**2 / count
    # Shapes that are right or wrong as a whole leave doubt even when all agree. Shares of points do so far less.
    coarse = float(np.isin(own, (0, 1)).all())
    half = np.sqrt(pull * own.var() + coarse * pull**2 / 4) + coarse * pull * abs(own.mean() - 0.5)
    return float(half / (1 + coarse * pull))


def _commonest_confusions(names: Sequence[str], counts: np.ndarray) -> list[tuple[str, str, int]]:
    wrong = counts * (1 - np.eye(len(names), dtype=int))
    cells = np.transpose(np.unravel_index(np.argsort(-wrong, axis=None)[:_COMMONEST_CONFUSIONS], wrong.shape))
    return [
        (names[true], names[predicted], wrong[true, predicted])
        for true, predicted in cells.tolist()
        if wrong[true, predicted]
    ]


def _worst_mistakes(
    evaluator: Evaluator, test: Split, info: DataInfo, predictions: Predictions
) -> list[dict[str, str]]:
    truth, predicted = test.read(evaluator.task.targets), predictions.labels[DEFAULT_HEAD]
    mistakes = list(map(evaluator.task.mistake, truth, predicted, predictions.confidence, strict=True))
    worst = sorted(range(len(test)), key=lambda row: -mistakes[row].badness)[:_WORST_MISTAKES]
    return [
        {
            "name": Path(test.names[row]).name,
            "caption": mistakes[row].caption,
            "picture": pictures.shape(
                test.take(row).per_point, _mesh(test.names[row], info), info.up, mistakes[row].labels
            ),
        }
        for row in worst
        if mistakes[row].badness > 0
    ]


def _mesh(name: str, info: DataInfo) -> Shape | None:
    """Returns the mesh of that name, placed as its samples are. A cloud or a pack's entry has none."""
    try:
        shape = read_shape(name)
        if shape.faces is None:
            return None
        return Shape(info.preprocessor(shape).placement.apply(shape.points), shape.faces)
    except InputError:
        return None
