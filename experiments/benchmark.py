"""Times training and prediction, beside a baseline command, and prints one JSON line.

    python -m experiments.benchmark composite --baseline "torch-venv/bin/python torch_baseline.py"

The baseline is called as `COMMAND MODEL --batch B --points N [--compile]`, and must print a JSON line with
`train_seconds` and `infer_seconds`.
"""

import argparse
import resource

from experiments import measuring

CONFIGS = {"composite": "modelnet40", "pointmlp_elite": "modelnet40:regular", "ri_baseline": "modelnet40:invariant"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?", default="composite", choices=CONFIGS)
    parser.add_argument("--baseline", help="the command to compare with")
    parser.add_argument("--skip-compiled", action="store_true", help="do not run the baseline with --compile too")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--points", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=16, help="training steps to time")
    args = parser.parse_args()

    result = measuring.time_config(CONFIGS[args.model], args.batch, args.points, args.steps)
    result["peak_gb"] = measuring.gigabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    if args.baseline:
        sizes = ("--batch", args.batch, "--points", args.points)
        result = measuring.against(result, args.baseline, args.model, *sizes, compiled=not args.skip_compiled)
    measuring.show({"model": args.model, "batch": args.batch, "points": args.points} | result | measuring.machine())


if __name__ == "__main__":
    main()
