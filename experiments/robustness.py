"""Scores some runs under every kind of damage, and prints their mean as a table.

    python -m experiments.robustness runs/seed0 runs/seed1 runs/seed2

The runs must share their data. The mean corruption error (mCE) means something only on ModelNet40.
"""

import argparse
import dataclasses

import numpy as np

import composite_jax as cj
from composite_jax.data.dataset import Role
from composite_jax.data.loading import DataRequest, load_dataset
from composite_jax.data.memory import recall_roles
from composite_jax.data.splits import Shares
from composite_jax.evaluation.damage import GROUPS, damage_names
from composite_jax.evaluation.evaluator import Evaluator
from composite_jax.evaluation.results import score_damage
from composite_jax.inference.trained import open_run
from composite_jax.runs.reader import read_memory

# DGCNN's published accuracy on ModelNet-C (Ren et al., 2022), against which errors are measured.
DGCNN = dict(zip(GROUPS["modelnet_c"], (0.906, 0.684, 0.785, 0.752, 0.793, 0.705, 0.725), strict=True))


def scores(workdir: str, args: argparse.Namespace) -> dict[str, np.ndarray]:
    """Returns each kind's main score and then its calibration error, `[4]` for upright and rotated shapes."""
    config, info, weights = open_run(workdir)
    info = dataclasses.replace(info, drop_strays=not args.keep_strays)
    dataset = load_dataset(DataRequest.from_settings(config.data).as_in(info))
    roles = recall_roles(dataset, info.digest, read_memory(workdir), Shares.from_settings(config.data))
    shapes = dataset.select(roles == Role[args.split.upper()])
    evaluator, rotations = Evaluator(cj.load(workdir).network, info.up), ("none", "so3")
    damaged = score_damage(evaluator, weights, shapes.thinned(args.shapes), info, damage_names(args.damage), rotations)
    by_kind = {"none": [evaluator(weights, shapes, name) for name in rotations]}
    by_kind |= {kind: [damaged[name][kind] for name in rotations] for kind in damaged["none"]}
    keys = evaluator.task.main_score, "calibration_error"
    return {kind: np.array([one[key] for key in keys for one in both]) for kind, both in by_kind.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workdirs", nargs="+")
    parser.add_argument("--damage", default="all")
    parser.add_argument("--split", default="test", choices=["validation", "test"])
    parser.add_argument("--shapes", type=int, default=10**9, help="damage at most so many; clean scores take all")
    parser.add_argument("--keep-strays", action="store_true", help="preprocess as version 0.2.0 did")
    args = parser.parse_args()

    runs = [scores(workdir, args) for workdir in args.workdirs]
    rows = {kind: np.mean([run[kind] for run in runs], 0) for kind in runs[0]}
    for group, kinds in GROUPS.items():
        if set(kinds) <= set(rows):
            rows[f"mean of {group}"] = np.mean([rows[kind] for kind in kinds], 0)
    print("| Damage | Upright | Rotated | Calibration error |\n|---|---|---|---|")
    for kind, (upright, rotated, *errors) in rows.items():
        print(f"| {kind} | {100 * upright:.1f} | {100 * rotated:.1f} | {errors[0]:.3f} / {errors[1]:.3f} |")
    if set(DGCNN) <= set(rows):
        print(f"mCE {np.mean([(1 - rows[kind][0]) / (1 - accuracy) for kind, accuracy in DGCNN.items()]):.2f}")


if __name__ == "__main__":
    main()
