import itertools
from collections.abc import Sequence

import numpy as np

from composite_jax.data.sources.source import Entry


def stratified_choice(labels: np.ndarray, groups: Sequence[str], fraction: float) -> np.ndarray:
    """A mask of about `fraction` of each class, always the same. Groups stay whole, and no class is taken whole."""
    numbers = np.unique([group or f"#{row}" for row, group in enumerate(groups)], return_inverse=True)[1]
    members = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
    sizes = np.bincount(labels)
    taken, chosen = np.zeros_like(sizes), np.zeros(len(labels), bool)
    for group in np.random.default_rng(0).permutation(len(members)):
        classes, counts = np.unique(labels[members[group]], return_counts=True)
        wanted = (taken[classes] + counts / 2).sum() <= fraction * sizes[classes].sum()
        if wanted and (taken[classes] + counts < sizes[classes]).all():
            taken[classes] += counts
            chosen[members[group]] = True
    return chosen


def split_off_test(entries: Sequence[Entry], fraction: float = 0.2) -> tuple[list[Entry], list[Entry]]:
    """Training and test entries, for data that has no test split of its own."""
    chosen = stratified_choice(np.array([e.label for e in entries], int), [e.group for e in entries], fraction)
    return list(itertools.compress(entries, ~chosen)), list(itertools.compress(entries, chosen))
