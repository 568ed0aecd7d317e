"""A run's test results, as `evaluate` returns them and as `train` prints them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from composite_jax.answers.any_pose import Weights
from composite_jax.data.dataset import Split
from composite_jax.data.info import DataInfo
from composite_jax.evaluation.damaged_split import damaged_split
from composite_jax.evaluation.evaluator import Evaluator, Predictions

Results = dict[str, dict[str, Any]]


class Scored(NamedTuple):
    """The scores and the predictions behind them, both by rotation family."""

    results: Results
    predictions: dict[str, Predictions]


def score_test(
    evaluator: Evaluator,
    weights: Weights,
    test: Split,
    copies: np.ndarray | None,
    rotations: Sequence[str],
    passes: int,
) -> Scored:
    """Scores the test shapes, and again without the `copies` `[S]` of training shapes. None means they are unknown."""
    scored = Scored({}, {})
    for name in rotations if len(test) else ():
        predictions = scored.predictions[name] = evaluator.predict(weights, test, name, passes)
        scores = scored.results[name] = evaluator.scores(test, predictions)
        scores["training_copies"] = None if copies is None else int(copies.sum())
        if copies is not None and copies.any() and not copies.all():
            on_new = jax.tree.map(lambda values: values[~copies], predictions)
            scores["without_copies"] = evaluator.scores(test.subset(~copies), on_new)
    return scored


def score_damage(
    evaluator: Evaluator,
    weights: Weights,
    test: Split,
    info: DataInfo,
    kinds: Sequence[str],
    rotations: Sequence[str],
    passes: int = 1,
) -> Results:
    """Returns the scores by rotation family, and then by kind of damage."""
    results: Results = {name: {} for name in rotations}
    for kind in kinds:
        damaged = damaged_split(test, kind, info)
        for name in rotations:
            results[name][kind] = evaluator(weights, damaged, name, passes)
    return results


def results_table(results: Results, score: str) -> str:
    """Returns one score of each head under each rotation, as text."""
    first = next(iter(results.values()))
    rows = [[f"Test {score}", *("aligned" if name == "none" else f"rotated ({name})" for name in results)]]
    for head in first["heads"]:
        rows.append([f"{head} head", *(f"{scores['heads'][head][score]:.1%}" for scores in results.values())])
    lines = [f"{row[0]:<20}" + "".join(f"{cell:>15}" for cell in row[1:]) for row in rows]
    return "\n".join(filter(None, [*lines, copies_note(first, score)]))


def copies_note(scores: dict[str, Any], score: str) -> str:
    """Returns a sentence on the copies of training shapes among the scored ones, if there are any."""
    if not scores["training_copies"]:
        return ""
    note = f"{scores['training_copies']:,} of the {scores['shapes']:,} test shapes are copies of training shapes."
    if "without_copies" in scores:
        note += f" Without them, the default head's {score} is {scores['without_copies'][score]:.1%}."
    return note
