"""Scores and times `align` beside Open3D, with the scoring of the reference material's baseline.

python -m experiments.align_scans BASELINE.py SCANS.npz ...
"""

import argparse
import runpy

import numpy as np

import composite_jax as cj
from experiments import measuring


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("baseline")
    parser.add_argument("scans", nargs="+")
    args = parser.parse_args()

    baseline = runpy.run_path(args.baseline)
    baseline["o3d"].utility.set_verbosity_level(baseline["o3d"].utility.VerbosityLevel.Error)
    baseline["o3d"].utility.random.seed(0)

    def ours(scan: np.ndarray, model: np.ndarray) -> np.ndarray:
        return cj.align(scan, model).matrix

    for file in args.scans:
        peers = {"open3d": baseline["align"], "ours": ours}
        measuring.show({name: baseline["score"](align, baseline["trials"](file)) for name, align in peers.items()})


if __name__ == "__main__":
    main()
