"""Choosing a few files to judge a folder by."""

from collections.abc import Sequence

import numpy as np

SAMPLE_SIZE = 16


def spread[T](items: Sequence[T]) -> list[T]:
    """Returns up to `SAMPLE_SIZE` items, evenly spaced from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(len(items), SAMPLE_SIZE)).round()
    return [items[int(place)] for place in places]
