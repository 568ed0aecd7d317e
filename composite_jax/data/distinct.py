"""Finding the rows of a cloud that are not repeats."""

import jax.numpy as jnp
import numpy as np
from jax import Array


def along_oblique_line(axes: np.ndarray) -> np.ndarray:
    """Returns one number `[N]` for each point of `axes` `[3, N]`, which hardly any two different points share."""
    return axes[0] + 0.7548776662 * axes[1] + 0.5698402910 * axes[2]


def distinct_rows(axes: np.ndarray) -> np.ndarray:
    """Returns one row number for each different point of `axes` `[3, N]`, in the order of an oblique line."""
    # Equal rows become adjacent along any such line, and one sort is much faster than comparing whole rows.
    along = along_oblique_line(axes)
    rows = np.argsort(along)
    tied = np.flatnonzero(np.diff(along[rows]) == 0)
    return np.delete(rows, tied[(axes[:, rows[tied]] == axes[:, rows[tied + 1]]).all(0)] + 1)


def traced_distinct(points: Array) -> Array:
    """Returns a mask `[N]` with one row for each different point of `points` `[N, 3]`, inside a compiled function."""
    order = jnp.lexsort(points.T)
    changes = (points[order[1:]] != points[order[:-1]]).any(1)
    return jnp.ones(points.shape[0], bool).at[order[1:]].set(changes)
