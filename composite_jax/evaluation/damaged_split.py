"""Test shapes after damage, preprocessed again as a user's scan would be."""

import jax
import numpy as np

from composite_jax.data.dataset import Split
from composite_jax.data.example import UNLABELLED, Example
from composite_jax.data.info import DataInfo
from composite_jax.data.placing import FEWEST_POINTS
from composite_jax.data.scanning import distinct_count
from composite_jax.data.shape import Shape
from composite_jax.evaluation.damage import ADDED, damaged
from composite_jax.parallel.threads import in_threads


def damaged_split(split: Split, kind: str, info: DataInfo) -> Split:
    """Damages each shape's kept points. Normals are estimated afresh, and added points are unlabelled."""
    to_z_up = 2 - info.up

    def one(number: int) -> Example:
        whole = split.take(number)
        values = whole.per_point
        cloud = np.roll(values.points[: distinct_count(values.points)], to_z_up, 1).astype(float)
        points, rows = damaged(kind, cloud, number)
        segments = None if values.segments is None else np.where(rows == ADDED, UNLABELLED, values.segments[rows])
        if len(points) < FEWEST_POINTS or (segments is not None and segments.max() == UNLABELLED):
            return whole
        scalars = {name: values.scalars[rows, column] for column, name in enumerate(info.scalars)}
        scanned = info.preprocessor(Shape(np.roll(points, -to_z_up, 1), None, None, scalars, segments))
        radius = np.float32(whole.per_shape.radius * scanned.placement.radius)
        return whole._replace(per_point=scanned.values).with_shape(radius=radius)

    columns = jax.tree.map(lambda *rows: np.stack(rows), *in_threads(one, range(len(split))))
    return Split(columns, split.names, np.arange(len(split)))
