"""Plants copies among a pack's shapes, and counts how many `duplicates` finds.

    python -m experiments.planted_duplicates PACK [--others FILE.png]

A copy is rotated and shuffled, has half of the points, and noise of 0.2% of the radius.
"""

import argparse
import collections
import csv
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

from composite_jax import geometry
from composite_jax.main import main as command_line
from experiments import measuring


def draw(pairs: list[dict[str, str]], clouds: dict[str, np.ndarray], path: Path) -> None:
    """Twelve pairs, from the closest to the farthest."""
    figure = Figure((18, 12), layout="constrained")
    chosen = [pairs[index] for index in np.linspace(0, len(pairs) - 1, 12, dtype=int)]
    for index, (pair, side) in enumerate((pair, side) for pair in chosen for side in ("file_a", "file_b")):
        axes, name = figure.add_subplot(4, 6, index + 1, projection="3d"), Path(pair[side]).stem
        axes.scatter(*clouds[name].T, s=2)
        axes.set(title=f"{name}\n{pair['verdict']} {pair['distance']}", aspect="equal")
        axes.axis("off")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pack", type=Path)
    parser.add_argument("--copies", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--others", type=Path, help="a picture of some pairs that were not planted")
    args = parser.parse_args()

    packs, rng = [np.load(file) for file in sorted(args.pack.glob("*.npz"))], np.random.default_rng(args.seed)
    clouds = {str(n): p for pack in packs for n, p in zip(pack["names"], pack["points"].astype(float), strict=True)}
    originals = rng.choice(list(clouds), args.copies, replace=False)
    for name, turn in zip(
        originals, np.asarray(geometry.random_rotation(jax.random.key(args.seed), (args.copies,))), strict=True
    ):
        half = rng.permutation(clouds[name])[: len(clouds[name]) // 2]
        clouds[f"{name}-copy"] = half @ turn + rng.normal(0, 0.002, half.shape)
    with tempfile.TemporaryDirectory() as folder:
        for name, points in clouds.items():
            np.save(Path(folder, name), points)
        started = time.perf_counter()
        command_line(["duplicates", folder, f"--output={folder}/pairs.out"])
        seconds = time.perf_counter() - started
        pairs = list(csv.DictReader(Path(folder, "pairs.out").read_text().splitlines()))
    names = [sorted(Path(pair[side]).stem for side in ("file_a", "file_b")) for pair in pairs]
    planted = [pair["verdict"] for pair, (a, b) in zip(pairs, names, strict=True) if b == f"{a}-copy"]
    others = [pair for pair, both in zip(pairs, names, strict=True) if "-copy" not in "".join(both)]
    record = {
        "shapes": len(clouds),
        "found": collections.Counter(planted),
        "other_pairs": len(others),
        "seconds": seconds,
    }
    measuring.show(record | measuring.machine())
    if args.others and others:
        draw(others, clouds, args.others)


if __name__ == "__main__":
    main()
