"""Poses, and the step of iterative closest points that improves them. Both take NumPy or JAX arrays."""

from typing import Any, NamedTuple

from composite_jax.geometry.vectors import dot


class Pose(NamedTuple):
    """x ↦ `matrix` x + `shift`. The matrix `[..., 3, 3]` is a rotation, perhaps scaled or mirrored."""

    matrix: Any
    shift: Any

    def apply(self, points: Any) -> Any:
        """Returns `points` `[N, 3]` in each pose: `[..., N, 3]`."""
        return dot(points[..., None, :], self.matrix[..., None, :, :]) + self.shift[..., None, :]

    def at(self, index: Any) -> Pose:
        return Pose(self.matrix[index], self.shift[index])

    def inverse(self) -> Pose:
        matrix = self.matrix.mT / (self.matrix[..., :1, :] ** 2).sum(-1, keepdims=True)
        return Pose(matrix, -dot(matrix, self.shift[..., None, :]))


def improved(pose: Pose, moved: Any, offsets: Any, normals: Any, weights: Any, pull: float, scales: bool) -> Pose:
    """Returns poses that bring points nearer to the tangent planes of a surface in the unit sphere.

    Args:
        pose: `[...]` poses.
        moved: `[..., N, 3]`, the points in those poses.
        offsets: `[..., N, 3]` to each of them from its nearest point of the surface.
        normals: `[..., N, 3]` of the surface there, with any sign.
        weights: `[..., N]`.
        pull: how much the nearest points themselves attract. That settles what the planes leave free.
        scales: whether the size may change too.
    """
    xp = moved.__array_namespace__()

    def slopes(directions: Any) -> Any:
        growth = [dot(moved, directions)[..., None]] * scales
        return xp.concatenate([_cross(moved, directions), directions, *growth], -1)

    along = slopes(normals)
    weighted = along * weights[..., None]
    system = weighted.mT @ along + (pull * weights.sum(-1)[..., None, None] + 1e-9) * xp.eye(along.shape[-1])
    pushes = dot(offsets, normals)[..., None] * normals + pull * offsets
    change = -xp.linalg.solve(system, (slopes(pushes) * weights[..., None]).sum(-2)[..., None])[..., 0]
    half = _cross(xp.eye(3), change[..., None, :3] / 2)
    # Cayley's formula gives an exact rotation without a division by the angle.
    turn = xp.eye(3) + 2 * (half + _product(half, half)) / (1 + dot(change, change) / 4)[..., None, None]
    turn = turn * xp.exp(xp.clip(change[..., 6:, None], -0.1, 0.1)) if scales else turn
    return Pose(_product(turn, pose.matrix), dot(turn, pose.shift[..., None, :]) + change[..., 3:6])


def _cross(first: Any, second: Any) -> Any:
    """NumPy's own takes several times as long on small arrays."""
    (a, b, c), (x, y, z) = ([values[..., axis] for axis in range(3)] for values in (first, second))
    return first.__array_namespace__().stack([b * z - c * y, c * x - a * z, a * y - b * x], axis=-1)


def _product(first: Any, second: Any) -> Any:
    """Unlike `@`, this keeps full precision on every device."""
    return dot(first[..., :, None, :], second.mT[..., None, :, :])
