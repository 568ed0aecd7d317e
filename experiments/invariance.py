"""How far a run's invariant embedding moves when real shapes are rotated, moved, scaled and shuffled.

    python -m experiments.invariance WORKDIR PACK/test.npz

The pack is measured as stored, where float16 makes distances tie, and with noise below its rounding step, which
removes those ties.
"""

import argparse

import jax
import numpy as np

import composite_jax as cj
from composite_jax import geometry
from experiments import measuring


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workdir")
    parser.add_argument("file")
    parser.add_argument("--shapes", type=int, default=400)
    args = parser.parse_args()

    model, rng = cj.load(args.workdir), np.random.default_rng(0)
    stored = rng.permutation(np.load(args.file)["points"])[: args.shapes].astype(np.float64)
    turns = np.asarray(geometry.random_rotation(jax.random.key(0), (len(stored),)), np.float64)
    for name, clouds in {"stored": stored, "untied": stored + rng.uniform(-1e-4, 1e-4, stored.shape)}.items():
        moved = rng.permutation(clouds, axis=1) * 10 ** rng.uniform(-3, 3, (len(clouds), 1, 1))
        moved += rng.uniform(-100, 100, (len(clouds), 1, 3))
        plain = model.embed(clouds)
        for change, changed in {"moved, scaled, shuffled": moved, "also rotated": moved @ turns}.items():
            errors = np.linalg.norm(model.embed(changed) - plain, axis=1) / np.linalg.norm(plain, axis=1)
            broken = errors[errors > 1e-4].astype(float)
            measuring.show({
                "points": name,
                "change": change,
                "median": float(np.median(errors)),
                "share_above_1e-4": len(broken) / len(errors),
                "median_above": np.median(broken) if len(broken) else None,
                "largest": float(errors.max()),
            })  # fmt: skip


if __name__ == "__main__":
    main()
