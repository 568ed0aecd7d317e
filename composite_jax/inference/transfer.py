"""Labels for every point of a scan, from the few that the network saw."""

import numpy as np

from composite_jax.geometry.propagation import inverse_square_weights
from composite_jax.parallel.threads import in_threads

_QUERIES_AT_ONCE = 2**15


def likeliest_segments(queries: np.ndarray, points: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Returns `[M]` for `queries` `[M, 3]`, from `probabilities` `[N, segments]` at `points` `[N, 3]`.

    This is the fast form of `Segmentation.carried` for a large scan: a tree finds the neighbours, which JAX cannot do.
    """
    from scipy.spatial import KDTree

    tree = KDTree(points)

    def label(block: np.ndarray) -> np.ndarray:
        distances, rows = tree.query(block, 3)
        return np.einsum(
            "nk,nkc->nc", inverse_square_weights(distances.astype(np.float32)), probabilities[rows]
        ).argmax(1)

    return np.concatenate(list(in_threads(label, np.array_split(queries, 1 + len(queries) // _QUERIES_AT_ONCE))))
