import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from composite_jax import geometry, testing
from composite_jax.geometry.normals import flattest_directions
from tests.support import blob, rotation

KEY = jax.random.key(0)
DEGENERATE = {
    "equal": np.ones((32, 3), np.float32),
    "duplicates": np.tile(blob(0, 4), (8, 1)),
    "line": blob(0, 32) * np.float32([1, 0, 0]),
    "plane": blob(0, 32) * np.float32([1, 1, 0]),
}
eigh3 = jax.jit(geometry.eigh3)


@given(st.integers(0, 9999), st.tuples(*[st.sampled_from([0, 1e-6, 0.5, 1, 1.0001])] * 3), st.integers(-20, 20))
def test_eigenvectors_are_a_rotation_that_diagonalises(seed, spectrum, exponent):
    scale, turn = 10.0**exponent, rotation(seed)
    matrix = turn * spectrum @ turn.T
    values, vectors = (np.asarray(x, np.float64) for x in eigh3(np.float32(matrix * scale)))
    np.testing.assert_allclose(values / scale, sorted(spectrum), atol=2e-6)
    np.testing.assert_allclose(vectors * values / scale @ vectors.T, matrix, atol=3e-6)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(3), atol=3e-6)
    assert np.linalg.det(vectors) > 0


def test_eigen_gradients_match_the_library_solver():
    def gradient(solve):
        def objective(points):
            values, vectors = solve(geometry.scatter_matrix(points))
            return values[0] + (vectors**2 * np.arange(9).reshape(3, 3) ** 2).sum()

        return jax.jit(jax.grad(objective))(blob(0, 16))

    np.testing.assert_allclose(gradient(geometry.eigh3), gradient(jnp.linalg.eigh), rtol=1e-3, atol=1e-3)


def test_a_spheres_normals_point_outward():
    points = blob(0, 2000, (1, 1, 1))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    assert (jax.jit(geometry.estimate_normals)(points + 5) * points).sum(1).min() > 0.99


@pytest.mark.parametrize("axes", [(1, 0.7, 0.4), (1, 0.7, 0)])
def test_normals_turn_with_the_cloud_only_thanks_to_the_sign_rule(axes):
    points = blob(2, 128, axes)
    testing.assert_rotation_equivariant(geometry.estimate_normals, points, KEY)
    with pytest.raises(AssertionError, match="exceed"):
        testing.assert_rotation_equivariant(lambda p: flattest_directions(p, geometry.knn(p, p, 16)[0]), points, KEY)


def test_estimated_normals_agree_with_real_ones(reference):
    pack = np.load(reference / "data/modelnet40_normals_4class/test.npz")
    estimates = jax.jit(jax.vmap(geometry.estimate_normals))(pack["points"][::12].astype(np.float32))
    assert np.median(np.abs((estimates * pack["normals"][::12] / 127).sum(-1))) > 0.95


def test_pair_features_are_a_distance_and_two_cosines():
    points, normals = np.float32([[0, 0, 0], [3, 0, 4]]), np.float32([[0, 0, 1], [1, 0, 0]])
    features = geometry.pair_features(points, normals, np.array([[0, 1]]))
    np.testing.assert_allclose(features, [[[0, 0, 0], [5, 0.8, 0.6]]], rtol=1e-6)


def all_features(points, normals=None):
    normals = geometry.estimate_normals(points) if normals is None else normals
    found = geometry.knn(points[:16], points, 8)
    return (
        found.distances,
        geometry.rich_pair_features(points, normals, found[0]),
        geometry.point_features(points, normals),
    )


def test_features_are_invariant_unless_the_normals_stay_behind():
    testing.assert_rotation_invariant(all_features, blob(3), KEY)
    with pytest.raises(AssertionError, match="exceed"):
        testing.assert_rotation_invariant(lambda p: all_features(p, geometry.unit(blob(3))), blob(3), KEY)


total_and_gradient = jax.jit(jax.value_and_grad(lambda points: sum(x.sum() for x in all_features(points))))


@pytest.mark.parametrize("name", DEGENERATE)
def test_values_and_gradients_are_finite_on_degenerate_clouds(name):
    value, gradient = total_and_gradient(DEGENERATE[name])
    assert np.isfinite(value) and np.isfinite(gradient).all()


def test_the_assertions_fail_on_nan():
    with pytest.raises(AssertionError, match="exceed"):
        testing.assert_rotation_invariant(lambda points: points.sum() * jnp.nan, blob(0), KEY)
