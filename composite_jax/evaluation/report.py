"""`report.html`: one self-contained page about a finished run. `report.html.jinja` lays it out."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from composite_jax.answers.any_pose import DEFAULT_HEAD, Weights
from composite_jax.data.dataset import Split
from composite_jax.data.info import DataInfo
from composite_jax.evaluation import pictures
from composite_jax.evaluation.damage import KINDS
from composite_jax.evaluation.evaluator import Evaluator, Predictions
from composite_jax.evaluation.results import Scored, copies_note, score_damage
from composite_jax.tasks.metrics import confusion_matrix

_ANGLES, _SHAPES_PER_ANGLE = (0, 15, 30, 45, 90, 135, 180), 200
_SHAPES_PER_DAMAGE = 80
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
        on_test = _test_sections(evaluator, test, scored, by_angle) if scored.results else None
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


def _test_sections(evaluator: Evaluator, test: Split, scored: Scored, by_angle: dict[int, dict]) -> dict[str, Any]:
    task, (rotation, predictions) = evaluator.task, next(iter(scored.predictions.items()))
    first, names = scored.results[rotation], task.output_names
    counts = confusion_matrix(test.read(task.targets), predictions.labels[DEFAULT_HEAD], len(names))
    return {
        "shapes": len(test),
        "rotation": rotation,
        "results": scored.results,
        "heads": list(first["heads"]),
        "score_names": [name for name, value in first["heads"][DEFAULT_HEAD].items() if isinstance(value, float)],
        "copies_note": copies_note(first, task.main_score),
        "angle_curves": pictures.angle_curves(by_angle, task.main_score),
        "angle_shapes": by_angle[0]["shapes"],
        "mistakes": _worst_mistakes(evaluator, test, predictions),
        "names": names,
        "counts": counts.tolist(),
        "guessed": counts.sum(0).tolist(),
        "confusions": _commonest_confusions(names, counts) if len(names) > _LARGEST_MATRIX else None,
    }


def _commonest_confusions(names: Sequence[str], counts: np.ndarray) -> list[tuple[str, str, int]]:
    wrong = counts * (1 - np.eye(len(names), dtype=int))
    cells = np.transpose(np.unravel_index(np.argsort(-wrong, axis=None)[:_COMMONEST_CONFUSIONS], wrong.shape))
    return [
        (names[true], names[predicted], wrong[true, predicted])
        for true, predicted in cells.tolist()
        if wrong[true, predicted]
    ]


def _worst_mistakes(evaluator: Evaluator, test: Split, predictions: Predictions) -> list[dict[str, str]]:
    truth, predicted = test.read(evaluator.task.targets), predictions.labels[DEFAULT_HEAD]
    mistakes = list(map(evaluator.task.mistake, truth, predicted, predictions.confidence))
    worst = sorted(range(len(test)), key=lambda row: -mistakes[row].badness)[:_WORST_MISTAKES]
    return [
        {
            "name": Path(test.names[row]).name,
            "caption": mistakes[row].caption,
            "picture": pictures.cloud(test.take(row).per_point.points, evaluator.up_axis, mistakes[row].labels),
        }
        for row in worst
        if mistakes[row].badness > 0
    ]
