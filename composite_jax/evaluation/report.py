"""`report.html`: one self-contained page about a finished run."""

import base64
import html
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from composite_jax.answers.any_pose import HEAD
from composite_jax.data.dataset import DataInfo, Split
from composite_jax.evaluation.evaluator import Predictions, Results
from composite_jax.evaluation.metrics import confusion_matrix, main_score
from composite_jax.evaluation.palette import label_colours
from composite_jax.storage.paths import replace_text

_LARGEST_MATRIX, _PICTURES = 60, 8
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; max-width: 1100px; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse } th, td { padding: .15em .7em; text-align: right; border-bottom: 1px solid #eee }
th:first-child { text-align: left } img { max-width: 100% } section { overflow-x: auto }
.matrix { font-size: 11px } .matrix td { padding: 0 3px; min-width: 15px; height: 19px; text-align: center }
.matrix thead th { writing-mode: vertical-rl; padding: .4em 0 } .matrix th { padding-block: 0 }
figure { display: inline-block; vertical-align: top; width: min-content; margin: .5em; overflow-wrap: anywhere }
figure img { max-width: none }
"""


def write_report(
    folder: Path,
    info: DataInfo,
    results: Results,
    test: Split,
    predictions: Predictions | None,
    by_angle: dict[int, dict],
) -> None:
    """`predictions` are for `test` under the first rotation in `results`; `by_angle` holds scores by degrees."""
    records = [json.loads(line) for line in (folder / "metrics.jsonl").read_text(encoding="utf-8").splitlines()]
    sections = {"Training": _curves(records)}
    if predictions is not None:
        truth = test.column("parts" if info.segments else "labels")
        names = [f"part {label}" for label in info.part_labels] if info.segments else info.class_names
        counts, pose = confusion_matrix(truth, predictions.labels[HEAD], len(names)), next(iter(results))
        sections = {
            f"Scores on {len(test):,} test shapes": _scores(results),
            **sections,
            "Accuracy against rotation angle": _angle_curves(by_angle),
            f"Worst mistakes (rotation: {pose})": _mistakes(info, test, truth, predictions),
            f"Confusion (rotation: {pose})": _confusion(names, counts),
            f"Each class (rotation: {pose})": _class_scores(names, counts),
        }
    title = html.escape(folder.resolve().name)
    body = "".join(f"<h2>{heading}</h2><section>{content}</section>\n" for heading, content in sections.items())
    page = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
    replace_text(folder / "report.html", f"{page}<h1>{title}</h1>\n{body}</html>\n")


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def line(cells: Sequence[Any], tag: str) -> str:
        first, *rest = (html.escape(str(cell)) for cell in cells)
        return f"<tr><th>{first}</th>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in rest) + "</tr>"

    return f"<table>{line(header, 'th')}{''.join(line(row, 'td') for row in rows)}</table>"


def _image(figure: Figure, description: str) -> str:
    figure.savefig(picture := io.BytesIO(), format="png", metadata={"Software": None})
    return f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}">'


def _lines(axes: Any, x: list, curves: dict[str, list], x_label: str, y_label: str) -> None:
    for name, values in curves.items():
        axes.plot(x, values, marker=".", label=name)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.locator_params("x", integer=True)
    axes.grid(alpha=0.3)
    axes.legend()


def _scores(results: Results) -> str:
    first = next(iter(results.values()))
    keys = [key for key, value in first["heads"][HEAD].items() if isinstance(value, float)]
    rows = [
        [f"{head} head", rotation, *(f"{result['heads'][head][key]:.1%}" for key in keys)]
        for head in first["heads"]
        for rotation, result in results.items()
    ]
    return _table(["", "rotation", *(key.replace("_", " ") for key in keys)], rows)


def _curves(records: list[dict[str, float]]) -> str:
    figure, epochs = Figure((10.5, 3.4), layout="constrained"), [record["epoch"] for record in records]
    scores = [key for key in (records[0] if records else ()) if key.startswith(("accuracy", "validation"))]
    for axes, keys, label in zip(figure.subplots(1, 2), (["loss"], scores), ("loss", "score"), strict=True):
        names = {key: key.replace("_", " ") if key.startswith("validation") else f"training {key}" for key in keys}
        _lines(axes, epochs, {name: [record[key] for record in records] for key, name in names.items()}, "epoch", label)
    return _image(figure, "Loss and scores by epoch")


def _angle_curves(by_angle: dict[int, dict]) -> str:
    figure, first = Figure((6, 3.4), layout="constrained"), next(iter(by_angle.values()))
    score = main_score(first)
    curves = {f"{head} head": [scores["heads"][head][score] for scores in by_angle.values()] for head in first["heads"]}
    _lines(figure.subplots(), list(by_angle), curves, "degrees about a random axis", score.replace("_", " "))
    return _image(figure, "Score by angle") + f"<p>On {first['shapes']} of the test shapes.</p>"


def _confusion(names: Sequence[str], counts: np.ndarray) -> str:
    if len(names) > _LARGEST_MATRIX:
        wrong = counts * (1 - np.eye(len(names), dtype=int))
        cells = zip(*np.unravel_index(np.argsort(-wrong, axis=None)[:30], wrong.shape), strict=True)
        return _table(
            ["true", "predicted", "count"], [[names[a], names[b], wrong[a, b]] for a, b in cells if wrong[a, b]]
        )
    headers = [f"<th>{html.escape(name)}</th>" for name in names]
    rows = [
        "".join(
            f'<td style="background:rgba(40,120,220,{0.8 * (n / max(row.sum(), 1)) ** 0.5:.2f})">{n or ""}</td>'
            for n in row
        )
        for row in counts
    ]
    body = "".join(f"<tr>{header}{row}</tr>" for header, row in zip(headers, rows, strict=True))
    head = f"<thead><tr><td></td>{''.join(headers)}</tr></thead>"
    return f'<p>Rows are true, columns predicted.</p><table class="matrix">{head}{body}</table>'


def _class_scores(names: Sequence[str], counts: np.ndarray) -> str:
    def share(part: int, whole: int) -> str:
        return f"{part / whole:.1%}" if whole else "-"

    columns = zip(names, np.diag(counts), counts.sum(1), counts.sum(0), strict=True)
    rows = [
        [name, size, share(right, size), share(right, guessed), share(right, size + guessed - right)]
        for name, right, size, guessed in columns
    ]
    return _table(["", "count", "recall", "precision", "IoU"], rows)


def _mistakes(info: DataInfo, test: Split, truth: np.ndarray, predictions: Predictions) -> str:
    """The most confident wrong answers, or the shapes with the most wrong points."""
    predicted = predictions.labels[HEAD]
    badness = (truth != predicted).mean(1) if info.segments else (truth != predicted) * predictions.confidence
    figures = []
    for row in (row for row in np.argsort(-badness)[:_PICTURES] if badness[row] > 0):
        points = np.roll(test.take(row)["points"], 2 - info.up, 1)
        if info.segments:
            picture = _picture(points, [label_colours(np.array(info.part_labels)[p[row]]) for p in (truth, predicted)])
            verdict = f"true (left) and predicted: {badness[row]:.0%} of points differ"
        else:
            picture = _picture(points, [None])
            verdict = (
                f"{info.class_names[truth[row]]}, taken for {info.class_names[predicted[row]]} ({badness[row]:.0%})"
            )
        name = Path(test.names[test.rows[row]]).name
        figures.append(
            f"<figure>{picture}<figcaption><b>{html.escape(name)}</b><br>{html.escape(verdict)}</figcaption></figure>"
        )
    return "".join(figures) or "<p>There are none.</p>"


def _picture(points: np.ndarray, colourings: list[np.ndarray | None]) -> str:
    """`points` `[N, 3]`, with z up, seen obliquely from above."""
    across, up, depth = (points @ np.array([[0.82, -0.57, 0], [0.2, 0.28, 0.94], [-0.54, -0.77, 0.34]]).T).T
    order, figure = np.argsort(depth), Figure((2.5 * len(colourings), 2.5))
    figure.subplots_adjust(0, 0, 1, 1, wspace=0)
    for axes, colours in zip(figure.subplots(1, len(colourings), squeeze=False)[0], colourings, strict=True):
        axes.scatter(across[order], up[order], s=7, c=(-depth if colours is None else colours)[order], linewidths=0)
        axes.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.05))
        axes.axis("off")
    return _image(figure, "The shape's points")
