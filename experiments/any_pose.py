"""Scores every head of some runs under each kind of rotation, times the default head, and draws the README's plot.

    python -m experiments.any_pose runs/seed0 runs/seed1 runs/seed2 --plot docs/any-pose.svg

The runs must share their data, which needs a test split of its own, and differ in their seed alone.
"""

import argparse
import functools
import statistics
import time

import jax
import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

import composite_jax as cj
from composite_jax.answers.any_pose import Weights
from composite_jax.data.dataset import Role, Split
from composite_jax.data.loading import DataRequest, load_dataset
from composite_jax.evaluation.evaluator import Evaluator, sample_rotations
from composite_jax.inference.predictor import Predictor
from composite_jax.inference.trained import open_run
from composite_jax.parallel.inference import Inference
from experiments import measuring

ANGLES = (0, 10, 20, 30, 45, 60, 90, 135, 180)
CURVES = {
    "any_pose": ("Ours (the default)", "#1a66c2"),
    "invariant": ("Invariant head", "#6b6b6b"),
    "joint": ("The paper's joint head", "#d1541f"),
}


def scores(model: Predictor, test: Split) -> dict[str | int, dict]:
    """By angle about a random axis, and by family."""
    evaluator, weights = Evaluator(model.network, model.info.up), model.weights
    tilted = {degrees: evaluator.tilted(weights, test, degrees) for degrees in ANGLES}
    return tilted | {family: evaluator(weights, test, family) for family in ("up", "k90", "so3")}


def cost(model: Predictor, test: Split, repeats: int = 7) -> dict[str, float]:
    """The default head's time over the plain composite's, for the network alone and for `predict` from arrays."""
    test, plain = test.thinned(800), Predictor(model.network, Weights(model.weights.variables), model.info)
    functions = {one: one.as_function() for one in (model, plain)}
    networks = {one: Inference(lambda _, batch, fn=fn: fn(batch)) for one, fn in functions.items()}
    ratios = {}
    for family in ("none", "so3"):
        rotations = sample_rotations((len(test), 1), family, model.info.up)[:, 0]
        batch = jax.device_get(test.take(np.arange(len(test))).turned(rotations))
        examples = [batch.at(row) for row in range(len(test))]
        tasks = {"network": lambda one, x=examples: list(networks[one]({}, x))}
        if model.task == "classification":
            clouds = np.concatenate([batch.per_point.points, batch.per_point.normals], 2)
            tasks["predict"] = lambda one, x=clouds: one.predict(x)
        for name, task in tasks.items():
            pairs = [[_seconds(functools.partial(task, one)) for one in (model, plain)] for _ in range(repeats + 1)]
            ratios[f"{name}_{family}"] = statistics.median(ours / theirs for ours, theirs in pairs[1:])
    return ratios


def _seconds(run: functools.partial) -> float:
    started = time.perf_counter()
    run()
    return time.perf_counter() - started


def plot(means: dict, path: str) -> None:
    axes = (figure := Figure((6.4, 3.3), layout="constrained")).subplots()
    for head, (label, colour) in CURVES.items():
        values = [means[degrees][head] for degrees in ANGLES]
        axes.plot(ANGLES, values, marker="o", markersize=3.5, color=colour)
        axes.annotate(
            label,
            (180, values[-1]),
            (0, 6 if head != "invariant" else -14),
            textcoords="offset points",
            ha="right",
            color=colour,
        )
    axes.set(
        xlabel="Rotation about a random axis, in degrees",
        ylabel="Test accuracy, %",
        xticks=(0, 30, 60, 90, 135, 180),
        ylim=(None, 97),
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fixed"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workdirs", nargs="+")
    parser.add_argument("--plot", help="an SVG file to write")
    parser.add_argument("--cost", action="store_true", help="only time the first run's default head")
    args = parser.parse_args()
    models, data = [cj.load(workdir) for workdir in args.workdirs], open_run(args.workdirs[0]).config.data
    dataset = load_dataset(DataRequest.from_settings(data).as_in(models[0].info))
    test, score = dataset.select(dataset.given_roles == Role.TEST), models[0].network.task.main_score
    if args.cost:
        measuring.show(cost(models[0], test) | measuring.machine())
        return
    runs, means = [scores(model, test) for model in models], {}
    for pose, first in runs[0].items():
        each = {head: [100 * run[pose]["heads"][head][score] for run in runs] for head in first["heads"]}
        means[pose] = {head: statistics.mean(values) for head, values in each.items()}
        others = {
            name: statistics.mean(run[pose][name] for run in runs) for name in ("calibration_error", "unfamiliar_poses")
        }
        measuring.show({"pose": pose} | means[pose] | others | {"any_pose_by_run": each["any_pose"]})
    if args.plot:
        plot(means, args.plot)


if __name__ == "__main__":
    main()
