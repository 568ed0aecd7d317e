"""What the columns of a table without a header mean."""

from collections.abc import Sequence

import numpy as np

from composite_jax.errors import InputError

MOST_COLUMNS = 16


def name_columns(table: np.ndarray, has_decimals: Sequence[bool] = (), indexed: bool = False) -> dict[str, np.ndarray]:
    """Returns the columns of `table` `[N, C]` by name.

    The coordinates come first, after a running index if there is one. Three columns are normals if they have unit
    length. A seventh after those is ShapeNetPart's `label`, if it is whole. Others are `column_4` and so on.

    Args:
        table: the numbers.
        has_decimals: for a text file, whether each column is written with a decimal mark.
        indexed: whether the first column is known to be an index.
    """
    count = table.shape[1]
    if count < 3 + indexed:
        raise InputError(f"needs three coordinates per point, but has {count - indexed} columns")
    first = int(indexed or _begins_with_index(table, has_decimals))
    names = [f"column_{column + 1}" for column in range(count)]
    names[first : first + 3] = "xyz"
    normals = next((column for column in range(first + 3, count - 2) if _are_normals(table, column)), None)
    if normals is not None:
        names[normals : normals + 3] = "nx", "ny", "nz"
        if (count, normals) == (7, 3) and _is_whole(table[:, 6]):
            names[6] = "label"
    elif count > MOST_COLUMNS:
        raise InputError(
            f"has {count} columns without names, like a grid of heights; "
            "save one point a row, under a header that names x, y and z"
        )
    return dict(zip(names, table.T, strict=True))


def _is_whole(values: np.ndarray) -> bool:
    """Returns whether all finite values are whole. The first few nearly always settle it."""
    return not any((np.mod(some[np.isfinite(some)], 1)).any() for some in (values[:100], values))


def _are_normals(table: np.ndarray, column: int) -> bool:
    lengths = np.linalg.norm(table[:100_000, column : column + 3], axis=1)
    lengths = lengths[lengths > 0]
    return column + 3 <= table.shape[1] and len(lengths) > 0 and (np.abs(lengths - 1) < 0.02).mean() > 0.99


def _begins_with_index(table: np.ndarray, has_decimals: Sequence[bool]) -> bool:
    """Returns whether the first column numbers the rows. Refuses a table in which it could be either that or x."""
    if table.shape[1] < 4 or len(table) < 2 or not _is_whole(table[:, 0]):
        return False
    steps = np.diff(table[:, 0])
    whole = [_is_whole(table[:, column]) for column in (1, 2, 3)]
    written_as_index = list(has_decimals[:4]) == [False, True, True, True]
    normals_follow_x = _are_normals(table, 3)
    if (steps == 1).all():
        # As x, it would make the shape a needle, and leave a fourth column that is no count or colour.
        unlike_x = not whole[2] and len(table) > 10 * np.ptp(np.nan_to_num(table[:, 1:3]), axis=0).max()
        if not normals_follow_x and (written_as_index or unlike_x or all(whole)):
            return True
    else:
        distinct = len(np.unique(table[:, 0])) == len(table)
        like_ids = (steps > 0).all() or (not any(whole) and (distinct or written_as_index))
        if normals_follow_x or not like_ids:
            return False
    raise InputError("has a first column that could be x or the points' numbers; add a header that names x, y and z")
