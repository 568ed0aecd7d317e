"""Scores and times `search` on scans of a library's parts, and again with each true part taken out.

    python -m experiments.search_scans PARTS SCANS.npz [--any-size]

Set COMPOSITE_JAX_CACHE to an empty folder to time the indexing.
"""

import argparse
import copy
import time
from pathlib import Path

import numpy as np

import composite_jax as cj
from experiments import measuring


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", type=Path)
    parser.add_argument("scans")
    parser.add_argument("--any-size", action="store_true")
    args = parser.parse_args()

    data, started = np.load(args.scans), time.perf_counter()
    library = cj.Library(args.parts)
    indexing, seconds, ranks, called_same = time.perf_counter() - started, [], [], []
    truths = [args.parts / file for file in data["files"]]
    for scan, truth in zip(data["scans"], truths, strict=True):
        started = time.perf_counter()
        (hits,) = library.search(scan, 5, args.any_size)
        seconds.append(time.perf_counter() - started)
        ranks.append([*(hit.file for hit in hits), truth].index(truth))
        called_same.append(any(hit.file == truth and hit.verdict == "same" for hit in hits))
    record = {
        "parts": len(library.files),
        "indexing_seconds": indexing,
        "median_seconds": np.median(seconds),
        "first": np.mean(np.array(ranks) == 0),
        "among_five": np.mean(np.array(ranks) < 5),
        "true_part_called_same": np.mean(called_same),
    }
    without = []
    for scan, truth in zip(data["scans"], truths, strict=True):
        fewer, kept = copy.copy(library), np.array(library.files) != truth
        fewer._views = np.where(kept[:, None, None], library._views, np.float32(1e3) * np.arange(12, dtype="f4"))
        without.append(fewer.search(scan, 1, args.any_size)[0][0].verdict == "same")  # It is never short-listed.
    record["another_called_same_without_it"] = np.mean(without)
    measuring.show(record | measuring.machine())


if __name__ == "__main__":
    main()
