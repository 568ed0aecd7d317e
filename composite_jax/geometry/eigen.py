"""Eigenvectors of many symmetric 3x3 matrices, in element-wise arithmetic."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from composite_jax.geometry.vectors import safe_divide

_SWEEPS = 4
_CLOSE_EIGENVALUES = 1e-4

_Rows = list[list[Array]]


def scatter_matrix(offsets: Array, weights: Array | float = 1.0) -> Array:
    """Σ w v vᵀ over `offsets` `[..., K, 3]` with `weights` `[..., K]`, as `[..., 3, 3]`."""
    axes = [offsets[..., axis] for axis in range(3)]
    entries = {(i, j): (weights * axes[i] * axes[j]).sum(-1) for i in range(3) for j in range(i, 3)}
    return _stack([[entries[min(i, j), max(i, j)] for j in range(3)] for i in range(3)])


def principal_axes(offsets: Array, weights: Array | float = 1.0) -> Array:
    """The right-handed axes of centred `offsets` `[..., N, 3]`: the columns of `[..., 3, 3]`, least spread first."""
    return eigh3(scatter_matrix(offsets, weights))[1]


@jax.custom_jvp
def eigh3(matrices: Array) -> tuple[Array, Array]:
    """Diagonalises symmetric `matrices` `[..., 3, 3]` by Jacobi rotations.

    The vectors are a product of rotations, so they are orthonormal and right-handed whatever the rank. Their
    gradient is damped where two eigenvalues nearly coincide, and stays finite.

    Returns:
        Ascending eigenvalues `[..., 3]`, and the eigenvectors as the columns of `[..., 3, 3]`.
    """
    size = jnp.abs(matrices).max((-2, -1))
    a = [[safe_divide(matrices[..., i, j], size) for j in range(3)] for i in range(3)]
    v = [[jnp.full_like(size, i == j) for j in range(3)] for i in range(3)]
    a, v = lax.fori_loop(0, 3 * _SWEEPS, lambda _, state: _jacobi_step(*state), (a, v))
    values = [a[i][i] for i in range(3)]
    for i, j in ((0, 1), (1, 2), (0, 1)):
        swap = values[i] > values[j]
        values[i], values[j] = jnp.minimum(values[i], values[j]), jnp.maximum(values[i], values[j])
        for row in v:
            row[i], row[j] = jnp.where(swap, row[j], row[i]), jnp.where(swap, -row[i], row[j])
    return jnp.stack(values, -1) * size[..., None], _stack(v)


def _jacobi_step(a: _Rows, v: _Rows) -> tuple[_Rows, _Rows]:
    """Zeroes entry (0, 1), then cycles the axes, so that the same step serves the next pair."""
    gap, entry = a[1][1] - a[0][0], a[0][1]
    tangent = safe_divide(jnp.where(gap < 0, -2, 2) * entry, jnp.abs(gap) + jnp.hypot(gap, 2 * entry))
    cos = 1 / jnp.sqrt(1 + tangent**2)
    sin = tangent * cos
    a00, a11 = a[0][0] - tangent * entry, a[1][1] + tangent * entry
    a02, a12 = cos * a[0][2] - sin * a[1][2], sin * a[0][2] + cos * a[1][2]
    zero = jnp.zeros_like(entry)
    cycled = [[a11, a12, zero], [a12, a[2][2], a02], [zero, a02, a00]]
    return cycled, [[sin * x + cos * y, z, cos * x - sin * y] for x, y, z in v]


@eigh3.defjvp
def _eigh3_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    values, vectors = eigh3(*primals)
    change = jnp.einsum("...ai,...ab,...bj->...ij", vectors, tangents[0], vectors, precision="highest")
    size = jnp.abs(values).max(-1)[..., None, None]
    gaps = safe_divide(values[..., None, :] - values[..., :, None], size) * (1 - jnp.eye(3))
    inverse_gaps = safe_divide(gaps / (gaps**2 + _CLOSE_EIGENVALUES**2), size)
    turn = jnp.matmul(vectors, inverse_gaps * change, precision="highest")
    return (values, vectors), (jnp.diagonal(change, axis1=-2, axis2=-1), turn)


def _stack(rows: _Rows) -> Array:
    return jnp.stack([jnp.stack(row, -1) for row in rows], -2)
