"""Which shapes make up each step of an epoch."""

from collections.abc import Sequence

import numpy as np


def epoch_batches(
    labels: np.ndarray, batch_size: int, seed: Sequence[int], min_steps: int = 1, balance: float = 0.0
) -> np.ndarray:
    """Returns `[steps, batch_size]` indices into `labels`: one shuffle less its remainder, or more for `min_steps`.

    With `balance` b, a class of n shapes is drawn in proportion to n to the power 1 - b.
    """
    rng, steps = np.random.default_rng(seed), max(min_steps, len(labels) // batch_size)
    if balance:
        weights = np.bincount(labels)[labels] ** -balance
        return rng.choice(len(labels), (steps, batch_size), p=weights / weights.sum())
    shuffles = [rng.permutation(len(labels)) for _ in range(-(-steps * batch_size // len(labels)))]
    return np.resize(shuffles, (steps, batch_size))
