"""How many points a network needs to see of each shape."""

import numpy as np

from composite_jax.data.dataset import Split
from composite_jax.data.example import UNLABELLED
from composite_jax.data.scanning import distinct_count

FEWEST, _MOST = 512, 2048
_MOST_LOST = 0.15  # The network smooths borders, and so mends about so much.
_SHAPES = 24


def needed_points(shapes: Split) -> int:
    """Returns `FEWEST`, doubled while too many points would have another segment than their nearest seen one."""
    if shapes.columns.per_point.segments is None:
        return FEWEST
    from scipy.spatial import KDTree

    some, differing = shapes.thinned(_SHAPES), [np.zeros(1, bool)]
    for row in range(len(some)):
        points, _, _, segments = some.take(row).per_point
        unseen = np.arange(FEWEST, distinct_count(points))
        theirs, nearest = segments[unseen], segments[KDTree(points[:FEWEST]).query(points[unseen])[1]]
        differing.append((theirs != nearest)[(theirs != UNLABELLED) & (nearest != UNLABELLED)])
    count, lost = FEWEST, np.concatenate(differing).mean()
    while lost > _MOST_LOST and count < _MOST:
        count, lost = 2 * count, lost / np.sqrt(2)  # The band of doubt along a border is as wide as the spacing.
    return count
