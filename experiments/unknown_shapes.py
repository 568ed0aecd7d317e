"""Scores a run's novelty on shapes of its own classes and of others, and its confidence on the former.

    python -m experiments.unknown_shapes WORKDIR SHAPES ... [--per-class 25]

SHAPES are NPZ files of a pack, or folders of class folders. Files that the run's own data holds are left out.
"""

import argparse
import collections
from pathlib import Path
from typing import Any

import numpy as np

import composite_jax as cj
from composite_jax.data.files import as_shape
from composite_jax.data.shape import checked
from composite_jax.errors import all_of
from composite_jax.evaluation.damage import damaged
from composite_jax.inference.predictor import Predictor
from composite_jax.inference.trained import open_run
from experiments import measuring


def by_class(path: Path, seen: Path) -> dict[str, list[Any]]:
    shapes = collections.defaultdict(list)
    if path.is_dir():
        for file in sorted(path.glob("*/*")):
            shapes[file.parent.name] += [] if (seen / file.relative_to(path)).exists() else [file]
        return dict(shapes)
    pack = dict(np.load(path))
    for points, label in zip(pack["points"], pack["labels"], strict=True):
        shapes[str(pack["class_names"][label])].append(points)
    return dict(shapes)


def as_scan(model: Predictor, shape: Any, seed: int) -> np.ndarray:
    """Returns one noisy side of the shape, with strays."""
    whole = model.info.preprocessor(checked(as_shape(shape), "")).values.points
    return damaged("scan", whole.astype(float), seed).points


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workdir")
    parser.add_argument("shapes", nargs="+", type=Path, help="each class is taken from the first that has it")
    parser.add_argument("--per-class", type=int)
    args = parser.parse_args()

    model, seen, rng = cj.load(args.workdir), Path(open_run(args.workdir).config.data.path), np.random.default_rng(0)
    classes = collections.ChainMap(*(by_class(path, seen) for path in args.shapes))
    answers = {
        name: all_of(model.predict_each([shapes[row] for row in rng.permutation(len(shapes))[: args.per_class]]))
        for name, shapes in sorted(classes.items())
    }
    novelty = {name: np.array([one.novelty for one in found]) for name, found in answers.items()}
    own = [(label, one.probabilities) for label, name in enumerate(model.class_names) for one in answers[name]]
    familiar = [shape for name in model.class_names for shape in classes[name]]
    scans = [as_scan(model, familiar[row], row) for row in rng.permutation(len(familiar))[:200]]
    others = {name: values for name, values in novelty.items() if name not in model.class_names}
    known, unknown = np.concatenate([novelty[name] for name in model.class_names]), np.concatenate([*others.values()])
    measuring.show({
        "accuracy": np.mean([chances.argmax() == label for label, chances in own]),
        "confidence": np.mean([chances.max() for _, chances in own], dtype=float),
        "auroc": np.mean(np.sign(unknown[:, None] - known) + 1, dtype=float) / 2,
        "false_alarms": np.mean(known > 1),
        "false_alarms_on_scans": np.mean(model.novelty(scans) > 1),
        "caught": np.mean(unknown > 1),
        "caught_by_class": {name: np.mean(values > 1) for name, values in others.items()},
    })  # fmt: skip


if __name__ == "__main__":
    main()
