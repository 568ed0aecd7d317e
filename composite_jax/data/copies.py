"""Which shapes are copies of each other, judged by their fingerprints."""

from collections.abc import Sequence

import numpy as np

# How far the forms of two copies may lie apart. Rounding a mesh to a ten-thousandth of its size stays within the first.
_ROUNDED_MESH = 1e-3
_REMESHED = 5e-3  # For curved faces that were cut into other triangles, as in a STEP file and its STL export.
_ROUNDED_CLOUD = 0.04  # Over the root of the number of points. Two samplings of one surface differ by about 1.


def originals(fingerprints: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Returns for each of `fingerprints` `[S]` a row of `known` `[K]` of which it is a copy, or else -1."""
    found = np.full(len(fingerprints), -1)
    rows, others = _matching_pairs(fingerprints, known)
    found[rows] = others
    return found


def copy_sets(fingerprints: np.ndarray) -> np.ndarray:
    """Returns `[S]` numbers that are equal for copies, and for copies of those."""
    # Equal forms are compared once, or many copies of one shape would cost quadratic time.
    coarse = np.rint(fingerprints["form"] * 1e5).astype(np.int64)
    _, firsts, numbers = np.unique(coarse, axis=0, return_index=True, return_inverse=True)
    return _connected(len(firsts), *_matching_pairs(fingerprints[firsts], fingerprints[firsts]))[numbers]


def merged_groups(groups: Sequence[str], sets: np.ndarray) -> list[str]:
    """Returns the shapes' named `groups`, joined wherever they hold shapes of one of the copy `sets` `[S]`."""
    named = [row for row, group in enumerate(groups) if group]
    group_numbers = np.unique([groups[row] for row in named], return_inverse=True)[1]
    parts = _connected(2 * len(groups), sets[named], len(groups) + group_numbers)[sets]
    sizes, names = np.bincount(parts), dict[int, str]()
    for part, group in zip(parts.tolist(), groups, strict=True):
        names.setdefault(part, group or (f"copies {part}" if sizes[part] > 1 else ""))
    return [names[part] for part in parts.tolist()]


def _matching_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows in `first` and in `second` of every pair of copies."""
    from scipy.spatial import KDTree

    is_mesh = first["faces"] > 0
    reach = np.where(is_mesh, _REMESHED, _ROUNDED_CLOUD / np.sqrt(np.maximum(first["points"], 1)))
    near = KDTree(second["form"]).query_ball_point(first["form"], reach, p=np.inf)
    rows = np.repeat(np.arange(len(first)), [len(found) for found in near])
    others = np.array([other for found in near for other in found], int)
    a, b = first[rows], second[others]
    same_size = np.abs(np.log(a["size"] / b["size"])) <= _REMESHED
    # One program gives neighbours in a family of parts as many faces, so those must agree more closely.
    remeshed = same_size & (a["faces"] != b["faces"])
    close = np.abs(a["form"] - b["form"]).max(1) <= _ROUNDED_MESH
    copies = np.where(is_mesh[rows], (b["faces"] > 0) & (close | remeshed), b["faces"] == 0)
    return rows[copies], others[copies]


def _connected(count: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Returns the component `[count]` of each node of the graph with the given edges."""
    if not len(starts):
        return np.arange(count)
    from scipy.sparse import coo_array, csgraph

    return csgraph.connected_components(coo_array((np.ones(len(starts)), (starts, ends)), (count, count)), False)[1]
