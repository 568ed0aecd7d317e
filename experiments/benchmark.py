"""Times training and prediction, beside a baseline command, and prints one JSON line.

    python -m experiments.benchmark composite --baseline "torch-venv/bin/python torch_baseline.py"
    python -m experiments.benchmark dgcnn --baseline "torch-venv/bin/python experiments/torch_backbones.py"

The baseline is called as `COMMAND MODEL --batch B --points N [--compile]`, and must print a JSON line with
`train_seconds` and `infer_seconds`.
"""

import argparse
import resource

import jax

import composite_jax as cj
from composite_jax.models.pretrained.torch_layouts import LAYOUTS
from experiments import measuring
from experiments.arithmetic import floor_seconds
from experiments.blank_step import blank_step


def _settings(model: str) -> dict[str, object]:
    """The composite, or one backbone under the head that its authors gave it."""
    if model == "composite":
        return {}
    layout = LAYOUTS.get(model)
    widths = layout.head_options.get("widths", (512, 256)) if layout else (512, 256)
    branch = layout.branch if layout else "invariant"
    return {
        "model.regular": "",
        "model.invariant": "",
        f"model.{branch}": model,
        "model.head_widths": widths,
        "train.learning_rate": 1e-3,
        "train.last_rate": 0.0,
    }


def _floors(model: str, batch: int, points: int) -> dict[str, float]:
    config = cj.load_config("modelnet40")
    config.update_from_flattened_dict(_settings(model) | {"data.points": points, "data.kept_points": points})
    (step, clouds), key = blank_step(config, batch), jax.random.key(0)
    state = jax.eval_shape(step.init, key, clouds)
    return {
        "train_floor_seconds": floor_seconds(step, state, clouds, key),
        "infer_floor_seconds": floor_seconds(step.network.infer, state.variables, clouds),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    models = ["composite", "segmenter", "ri_baseline", *LAYOUTS]
    parser.add_argument("model", nargs="?", default="composite", choices=models)
    parser.add_argument("--baseline", help="the command to compare with")
    parser.add_argument("--skip-compiled", action="store_true", help="do not run the baseline with --compile too")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--points", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=16, help="training steps to time")
    args = parser.parse_args()

    if args.model == "segmenter":
        result = measuring.time_config("shapenetpart", args.batch, args.points, args.steps, parts=50)
    else:
        result = measuring.time_config("modelnet40", args.batch, args.points, args.steps, _settings(args.model))
        result |= _floors(args.model, args.batch, args.points)
    result["peak_gb"] = measuring.gigabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    if args.baseline:
        sizes = ("--batch", args.batch, "--points", args.points)
        result = measuring.against(result, args.baseline, args.model, *sizes, compiled=not args.skip_compiled)
    measuring.show({"model": args.model, "batch": args.batch, "points": args.points} | result | measuring.machine())


if __name__ == "__main__":
    main()
