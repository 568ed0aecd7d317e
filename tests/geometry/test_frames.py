import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from composite_jax import geometry
from tests.support import blob, golden, rotation

KEY = jax.random.key(0)


@jax.jit
def both_kinds(points, axis):
    neighbours = geometry.knn(points, points, 16).indices
    return geometry.pca_frames(points, neighbours), geometry.fixed_axis_frames(points, neighbours, axis)


def set_distance(a, b):
    """For each point, how far the frame of `a` that is matched worst lies from its match in `b`."""
    return np.abs(np.asarray(a)[:, :, None] - np.asarray(b)[:, None]).max((3, 4)).min(2).max(1)


def assert_rotations(frames):
    np.testing.assert_allclose(frames @ frames.swapaxes(-1, -2) - np.eye(3), 0, atol=1e-5)
    np.testing.assert_allclose(np.linalg.det(frames), 1, atol=1e-5)


def test_the_authors_frames(reference):
    _, arrays, _ = golden(reference, "se3conv_layer")
    free, fixed = both_kinds(arrays["pca_points"], np.array([0, 0, 1.0]))
    assert set_distance(arrays["pca_frames"], free).max() < 1e-4
    assert set_distance(arrays["pca_frames_fixed_z"], fixed).max() < 1e-4


@given(st.integers(0, 9999))
def test_frames_turn_with_the_cloud_and_its_axis(seed):
    points, turn, axis = blob(seed, 64), rotation(seed), rotation(seed + 1)[0]
    for before, after in zip(both_kinds(points, axis), both_kinds(points @ turn.T, turn @ axis), strict=True):
        assert np.median(set_distance(turn @ before, after)) < 1e-4
        assert np.median(set_distance(before, after)) > 1e-2


@pytest.mark.parametrize("axis", [(1, 0, 0), (0, 1, 0), (0, 0, -1), (0.6, 0, 0.8)])
@pytest.mark.parametrize("extent", [(1, 1, 1), (1, 1, 0), (1, 0, 0), (0, 0, 0)])
def test_frames_stay_right_handed_on_degenerate_clouds(extent, axis):
    free, fixed = both_kinds(blob(0, 64, extent), np.float32(axis))
    assert_rotations(free)
    assert_rotations(fixed)
    np.testing.assert_allclose(fixed[..., 2] - np.float32(axis), 0, atol=1e-6)


def test_sampling_is_uniform_and_without_replacement():
    numbered = jnp.broadcast_to(jnp.arange(4)[:, None, None], (4000, 4, 3, 3))
    drawn = np.asarray(geometry.sample_frames(KEY, numbered, 2)[..., 0, 0])
    assert (drawn[:, 0] != drawn[:, 1]).all()
    np.testing.assert_allclose(np.bincount(drawn.ravel()) / drawn.size, 0.25, atol=0.02)


@pytest.mark.parametrize(("axis", "last_column"), [(None, (0, 0, 0)), ((0, 2, 0), (0, 1, 0))])
def test_random_frames_are_uniform(axis, last_column):
    frames = np.asarray(geometry.random_frames(KEY, (2000, 2), axis))
    assert_rotations(frames)
    np.testing.assert_allclose(frames.mean((0, 1)).T, [(0, 0, 0), (0, 0, 0), last_column], atol=0.05)
