"""The one form in which shapes reach a network."""

from typing import Any, NamedTuple

import jax

from composite_jax import geometry

UNLABELLED = -1


class PointValues(NamedTuple):
    """Values for each of a shape's P points, in farthest-point order. Resampling applies to all of them.

    Attributes:
        points: `[P, 3]`, in the unit sphere.
        normals: `[P, 3]`.
        scalars: `[P, S]` further inputs, or None.
        segments: `[P]`, each point's true segment or `UNLABELLED`; or None if they are not known.
    """

    points: Any
    normals: Any
    scalars: Any = None
    segments: Any = None


class ShapeValues(NamedTuple):
    """Values that a shape has once.

    Attributes:
        category: the number of its class, or None if that is not known.
        embeddings: `[D]` by branch, where frozen backbones have been run beforehand.
        radius: what was scaled to 1, in the shape's own units; or None if that is not known.
    """

    category: Any = None
    embeddings: Any = None
    radius: Any = None


class Example(NamedTuple):
    """One preprocessed shape, in NumPy or JAX arrays. A batch is an `Example` whose arrays have a leading axis.

    `per_point` is None in an example that has been reduced to its embeddings.
    """

    per_point: PointValues
    per_shape: ShapeValues = ShapeValues()

    @property
    def size(self) -> int:
        """The number of shapes in a batch."""
        return jax.tree.leaves(self)[0].shape[0]

    def at(self, index: Any) -> Example:
        """Returns every array at `index`. With None, one example becomes a batch of one."""
        return jax.tree.map(lambda values: values[index], self)

    def with_points(self, **values: Any) -> Example:
        return self._replace(per_point=self.per_point._replace(**values))

    def with_shape(self, **values: Any) -> Example:
        return self._replace(per_shape=self.per_shape._replace(**values))

    def turned(self, rotations: jax.Array) -> Example:
        """Returns a batch with each cloud turned by its own of `rotations` `[B, 3, 3]`."""
        turn = jax.vmap(geometry.rotate)
        return self.with_points(
            points=turn(self.per_point.points, rotations), normals=turn(self.per_point.normals, rotations)
        )
