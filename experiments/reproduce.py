"""Reproduces a table or figure of either paper, and prints mean and spread beside the published figures.

    python -m experiments.reproduce table2 --seeds 0 1 2
    python -m experiments.reproduce table4 --small --data modelnet40=PATH

Finished runs are skipped and unfinished ones resume. `experiments.se3_cost` has the memory and speed table.
"""

import argparse
import re
from pathlib import Path

from composite_jax.errors import InputError, TrainingError
from experiments.runner import Runner
from experiments.tables import TABLES


def _pair(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--small", action="store_true", help="small backbones and recipes, for a CPU")
    parser.add_argument("--epochs", type=int, help="replaces each recipe's number, except on frozen backbones")
    parser.add_argument("--rows", default="", help="only the rows whose label matches this regular expression")
    parser.add_argument("--data", type=_pair, nargs="+", default=[], metavar="CONFIG=PATH", help="only these data sets")
    parser.add_argument("--weights", type=_pair, nargs="+", default=[], metavar="[CONFIG/]BACKBONE=FILE")
    parser.add_argument("--workdir", type=Path, default=Path("runs/experiments"))
    args = parser.parse_args()
    runner = Runner(args.workdir, args.seeds, args.small, args.epochs, dict(args.data), dict(args.weights))
    try:
        print(runner.table([row for row in TABLES[args.table] if re.search(args.rows, row.label)]))
    except (InputError, TrainingError) as error:
        raise SystemExit(f"Error: {error}") from None


if __name__ == "__main__":
    main()
