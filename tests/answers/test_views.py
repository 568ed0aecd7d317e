import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from composite_jax import geometry
from composite_jax.answers import views
from composite_jax.geometry.rotations import CUBE_TURNS
from tests.support import blob, rotation

candidates, view = jax.jit(views.candidates), jax.jit(jax.vmap(views.view, (None, None, 0)))
seeds = st.integers(0, 10_000)


def cloud(seed):
    points = blob(seed, 300)
    return points, np.asarray(geometry.estimate_normals(points))


def test_the_turns_are_the_cubes_24_rotations():
    assert len(np.unique(CUBE_TURNS, axis=0)) == 24 and (CUBE_TURNS[0] == np.eye(3)).all()
    np.testing.assert_allclose(np.linalg.det(CUBE_TURNS), 1)


@given(seeds)
def test_reordering_a_view_equals_turning_the_cloud(seed):
    rotations, pictures = candidates(*cloud(seed))
    np.testing.assert_allclose(pictures, view(*cloud(seed), rotations), atol=1e-4)
    first = np.repeat(pictures[:1], 24, 0)
    np.testing.assert_array_equal(views.turned_views(first, np.arange(24)), pictures[::3])


@given(seeds)
def test_the_candidates_do_not_depend_on_the_pose_and_a_single_view_does(seed):
    upright = cloud(seed)
    turned = [(rows @ rotation(seed).T).astype(np.float32) for rows in upright]
    found = np.arange(72) % 3 > 0
    gaps = np.abs(candidates(*upright)[1][found, None] - candidates(*turned)[1][found]).max(-1)
    assert gaps.min(0).max() < 0.01 and gaps.min(1).max() < 0.01
    assert np.abs(view(*upright, CUBE_TURNS[:1]) - view(*turned, CUBE_TURNS[:1])).max() > 0.1


@given(seeds)
def test_the_faces_square_a_cube_whose_principal_axes_mean_nothing(seed):
    rng = np.random.default_rng(seed)
    normals = np.eye(3)[rng.integers(0, 3, 300)] * rng.choice([-1, 1], (300, 1))
    points, turn = np.where(normals == 0, rng.uniform(-1, 1, (300, 3)), normals), rotation(seed)
    _, by_faces, _ = jax.jit(views.candidate_frames)(points @ turn.T, normals @ turn.T)
    np.testing.assert_allclose(np.abs(by_faces @ turn).max(1), 1, atol=1e-4)


def test_a_flat_cloud_has_finite_views():
    points = blob(0) * [1, 1, 0]
    assert np.isfinite(candidates(points, np.tile([0, 0, 1.0], (len(points), 1)))[1]).all()
