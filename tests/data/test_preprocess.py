import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import composite_jax as cj
from composite_jax.data.augment import Augmentation
from composite_jax.data.example import PointValues
from composite_jax.data.placing import MOST_CANDIDATES
from composite_jax.data.preprocess import Preprocessor
from composite_jax.data.shape import Shape, checked
from composite_jax.data.surface import sample_surface
from tests.support import blob, rotation

seeds = st.integers(0, 9999)
TETRAHEDRON = Shape(
    np.array([[0, 0, 0], [4, 0, 0], [0, 2, 0], [0, 0, 1.0]]), np.array(list(itertools.combinations(range(4), 3)))
)


def prepare(points, normals=None, mode="oriented"):
    return Preprocessor(64, mode)(checked(Shape(points, normals=normals), "cloud")).values


@given(seeds, st.sampled_from([20, 64, 500]), st.sampled_from([1e-3, 1, 1e4]))
def test_order_units_position_and_repeats_do_not_matter_and_pose_carries_over(seed, count, scale):
    points, turn = blob(seed, count).astype(float), rotation(seed)
    rows = np.random.default_rng(seed).permutation(np.r_[np.arange(count), [0] * 9])
    plain, moved = prepare(points), prepare((points[rows] @ turn.T + [5e5, 5.4e6, 300]) * scale)
    np.testing.assert_allclose(moved.points, plain.points @ turn.T, atol=1e-6)
    np.testing.assert_allclose(moved.normals, plain.normals @ turn.T, atol=1e-3)
    assert np.abs(moved.points - plain.points).max() > 0.01


def test_a_symmetric_lattice_breaks_its_ties_the_same_way():
    points = np.array(list(itertools.product(range(6), range(5), range(4))), float)
    shuffled = np.random.default_rng(0).permutation(points) * 25.4 + 0.1
    np.testing.assert_array_equal(prepare(shuffled).points, prepare(points).points)


def test_a_large_cloud_is_thinned_whatever_its_order():
    points = blob(0, MOST_CANDIDATES + 999)
    np.testing.assert_array_equal(prepare(points[::-1]).points, prepare(points).points)


def test_signs_of_normals_matter_only_if_they_are_taken_as_given():
    points, normals = blob(0), blob(0, axes=(1, 1, 1))
    flipped = normals * np.random.default_rng(0).choice([-1, 1], (len(points), 1))
    np.testing.assert_array_equal(prepare(points, flipped).normals, prepare(points, normals).normals)
    assert not np.allclose(prepare(points, flipped, "given").normals, prepare(points, normals, "given").normals)
    np.testing.assert_array_equal(prepare(points, normals, "estimated").normals, prepare(points).normals)


def test_missing_normals_are_estimated():
    normals = blob(0) * (np.arange(128) % 3 > 0)[:, None]
    np.testing.assert_allclose(np.linalg.norm(prepare(blob(0), normals).normals, axis=1), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("points", "reason"),
    [(blob(0, 12), "minimum is 16"), (np.ones((99, 3)), "no extent"), (blob(0) * np.nan, "no finite")],
)
def test_unusable_clouds_are_refused(points, reason):
    with pytest.raises(cj.InputError, match=reason):
        prepare(points)


def test_meshes_are_sampled_by_area():
    mesh = Shape(TETRAHEDRON.points, TETRAHEDRON.faces, scalars={"x": TETRAHEDRON.points[:, 0]})
    cloud = sample_surface(mesh, 4000)
    on_floor = cloud.points[:, 2] == 0
    assert on_floor.mean() == pytest.approx(4 / (7 + 21**0.5), abs=1e-3)
    np.testing.assert_allclose(cloud.points[on_floor].mean(0), [4 / 3, 2 / 3, 0], atol=0.02)
    np.testing.assert_allclose(np.abs(cloud.normals[on_floor, 2]), 1)
    np.testing.assert_allclose(cloud.scalars["x"], cloud.points[:, 0])


@given(seeds)
def test_mesh_samples_ignore_face_order_and_winding_and_follow_the_pose(seed):
    rng, turn = np.random.default_rng(seed), rotation(seed)
    moved = Shape(TETRAHEDRON.points @ turn.T * 3 + 7, rng.permuted(rng.permutation(TETRAHEDRON.faces), axis=1))
    expected = sample_surface(TETRAHEDRON, 100).points @ turn.T * 3 + 7
    np.testing.assert_allclose(sample_surface(moved, 100).points, expected, atol=1e-9)


def test_augmentation_keeps_normals_perpendicular_and_labels_on_their_points():
    flat = np.float32(blob(0, axes=(1, 1, 0)) @ rotation(0).T)
    cloud = PointValues(flat, np.tile(np.float32(rotation(0)[:, 2]), (128, 1)), segments=np.arange(128))
    augment = Augmentation(
        (0.5, 2), (0.3, 3), 0.2, 0, 0.5, mirror=True, rotation="so3", up_axis=2, implementation="auto"
    )
    result = jax.jit(augment, static_argnums=2)(jax.random.key(0), cloud, 48)
    offsets, before = result.points - result.points[0], flat[result.segments] - flat[result.segments[0]]
    np.testing.assert_allclose((offsets * result.normals).sum(1), 0, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(result.normals, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(before @ np.linalg.lstsq(before, offsets, rcond=1e-5)[0], offsets, atol=1e-4)
    assert np.abs(offsets @ cloud.normals[0]).max() > 0.01
