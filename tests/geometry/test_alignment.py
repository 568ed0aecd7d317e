import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from composite_jax import geometry
from composite_jax.data.preprocess import Preprocessor
from composite_jax.data.shape import Shape
from composite_jax.geometry.alignment import Pose, refine, search
from tests.data import writers as w

CHIRAL = Shape(w.VERTICES + np.outer(w.VERTICES[:, 2] * w.VERTICES[:, 0], [0, 0, 0.4]), w.TRIANGLES)
seeds = st.integers(0, 9999)


def surface():
    """Points and normals, centred, of unit spread and in their principal frame."""
    points, normals, *_ = Preprocessor(512)(CHIRAL).values
    points = (points - points.mean(0)) / np.sqrt(points.var(0).sum())
    axes = np.asarray(geometry.principal_axes(points))
    return points @ axes, normals @ axes


@given(seeds)
def test_refining_undoes_a_small_turn_shift_and_scale(seed):
    (points, normals), rng = surface(), np.random.default_rng(seed)
    turn = np.asarray(geometry.axis_rotation(geometry.unit(rng.normal(size=3)), 0.15))
    moved = np.float32(1.05 * points[:128] @ turn.T + rng.uniform(-0.05, 0.05, 3))
    start = Pose(np.eye(3, dtype=np.float32), np.zeros(3, np.float32))
    pose = jax.jit(refine, static_argnums=4)(start, moved, points, normals, 20)
    assert np.abs(pose.apply(moved) - points[:128]).max() < 2e-3 and np.abs(moved - points[:128]).max() > 0.1


@given(st.sampled_from(range(24)), st.booleans())
def test_searching_finds_any_quarter_turn_and_tells_a_mirror_image(turn, mirrored):
    points, normals = surface()
    moved = np.float32(points @ geometry.rotations.CUBE_TURNS[turn].T * (-1 if mirrored else 1))
    poses, errors = jax.jit(search)(moved, points, normals)
    right, wrong = int(mirrored), int(not mirrored)
    assert np.abs(Pose(poses.matrix[right], poses.shift[right]).apply(moved) - points).max() < 1e-3
    assert errors[right] < 1e-3 and errors[wrong] > 0.02
