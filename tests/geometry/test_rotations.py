import jax
import numpy as np
import pytest

from composite_jax import geometry


def draw(family, up_axis=2):
    keys = jax.random.split(jax.random.key(0), 4000)
    return np.asarray(jax.vmap(lambda key: geometry.sample_rotation(key, family, up_axis))(keys))


@pytest.mark.parametrize("family", geometry.ROTATIONS)
def test_samples_are_proper_rotations(family):
    turns = draw(family)
    np.testing.assert_allclose(turns @ turns.transpose(0, 2, 1) - np.eye(3), 0, atol=1e-5)
    np.testing.assert_allclose(np.linalg.det(turns), 1, atol=1e-5)


def test_so3_is_uniform():
    turns = draw("so3")
    np.testing.assert_allclose(turns.mean(0), 0, atol=0.04)
    np.testing.assert_allclose((turns**2).mean(0), 1 / 3, atol=0.02)


@pytest.mark.parametrize("axis", range(3))
def test_up_keeps_only_its_axis(axis):
    np.testing.assert_allclose(draw("up", axis).mean(0), np.diag(np.eye(3)[axis]), atol=0.04)


@pytest.mark.parametrize(("family", "count"), [("k90", 24), ("k45", 208)])
def test_stepped_families_have_their_known_size(family, count):
    assert len(np.unique(np.round(draw(family) * 100).astype(int), axis=0)) == count


def test_axis_rotation_is_right_handed():
    turn = geometry.axis_rotation(np.float32([0, 0, 1]), np.pi / 2)
    np.testing.assert_allclose(geometry.rotate(np.float32([1, 0, 0]), turn), [0, 1, 0], atol=1e-6)
