"""Finding the rows of a cloud that are not repeats."""

import numpy as np


def distinct_rows(axes: np.ndarray) -> np.ndarray:
    """Returns one row number for each different point of `axes` `[3, N]`, in the order of an oblique line."""
    # Equal rows become adjacent along any such line, and one sort is much faster than comparing whole rows.
    along = axes[0] + 0.7548776662 * axes[1] + 0.5698402910 * axes[2]
    rows = np.argsort(along)
    tied = np.flatnonzero(np.diff(along[rows]) == 0)
    return np.delete(rows, tied[(axes[:, rows[tied]] == axes[:, rows[tied + 1]]).all(0)] + 1)
