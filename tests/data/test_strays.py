"""Strays cannot steer preprocessing, and real but sparse parts of a shape stay."""

import jax
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

import composite_jax as cj
from composite_jax.data.placing import candidates, without_strays
from composite_jax.data.preprocess import Preprocessor
from tests.support import blob, rotation

seeds = st.integers(0, 9999)
STRAYS = {
    "far": lambda rng: 4 + rng.normal(size=(3, 3)),
    "at two scales": lambda rng: np.r_[1e5 * rng.normal(size=(2, 3)), 3 + rng.random((2, 3))],
    "a clump": lambda rng: 2 + 0.01 * rng.normal(size=(20, 3)),
    "near": lambda rng: [[0, 0, 0.9], [0.3, 0, -0.85]] + 0.02 * rng.normal(size=(2, 3)),
    "no-return zeros": lambda rng: np.full((900, 3), -3.0),
}


def preprocess(points, drop_strays=True):
    return Preprocessor(64, "estimated", drop_strays=drop_strays)(cj.Shape(np.asarray(points, float)))


@pytest.mark.parametrize("kind", [kind for kind in STRAYS if kind != "near"])
@given(seed=seeds, count=st.sampled_from([1000, 6000]))
def test_a_cloud_with_far_strays_is_preprocessed_as_it_is_without(kind, seed, count):
    rng, cloud = np.random.default_rng(seed), blob(seed, count).astype(float)
    strays = STRAYS[kind](rng)
    clean, spoilt = preprocess(cloud), rng.permutation(np.r_[cloud, strays])
    np.testing.assert_allclose(preprocess(spoilt).values.points, clean.values.points, atol=1e-6)
    assert preprocess(spoilt).strays == clean.strays + len(np.unique(strays, axis=0))
    assert np.abs(preprocess(spoilt, drop_strays=False).values.points - clean.values.points).max() > 0.1


@given(seeds, st.sampled_from([1000, 6000]))
def test_near_strays_are_dropped_with_hardly_any_other_point(seed, count):
    spoilt = np.r_[STRAYS["near"](np.random.default_rng(seed)), blob(seed, count)]
    dropped = np.setdiff1d(np.arange(len(spoilt)), without_strays(spoilt, candidates(spoilt)).rows)
    assert dropped[:2].tolist() == [0, 1] and len(dropped) <= 2 + 0.005 * count


@pytest.mark.parametrize(("count", "on_wire"), [(1000, 15), (50_000, 60)])
def test_a_thin_part_stays(count, on_wire):
    wire = np.outer(np.linspace(0.45, 1.4, on_wire), [0, 0, 1])
    assert preprocess(np.r_[blob(0, count), wire]).strays == 0
    assert preprocess(np.r_[blob(0, count), wire[-1:]]).strays == 1


def test_the_far_sparse_side_of_a_lidar_scan_stays():
    """The beams meet a wall at a shallow angle, so its far end is sampled a hundred times more thinly."""
    across, up = np.meshgrid(np.radians(np.linspace(8, 60, 90)), np.radians(np.linspace(-12, 12, 16)))
    ranges = 2 / np.sin(across)
    wall = np.dstack([ranges * np.cos(across), np.full_like(ranges, 2), ranges * np.tan(up)]).reshape(-1, 3)
    assert preprocess(wall).strays == 0 and preprocess(np.r_[wall, [[2, 3.5, 0]]]).strays == 1


def test_a_mesh_keeps_its_small_distant_piece():
    mesh = trimesh.creation.box() + trimesh.creation.box((0.1, 0.1, 0.1)).apply_translation((5, 0, 0))
    found = Preprocessor(256)(cj.Shape(mesh.vertices, mesh.faces))
    assert found.strays == 0 and found.placement.radius > 4 and preprocess(mesh.sample(2000)).placement.radius < 1


@pytest.mark.parametrize("count", [300, 6000])
def test_the_traced_form_drops_the_same_points(count):
    rng = np.random.default_rng(0)
    strays = np.concatenate([STRAYS[kind](rng)[:9] for kind in ("far", "near", "no-return zeros")])
    cloud = np.float32(rng.permutation(np.r_[blob(0, count), strays, blob(0, 40)]) @ rotation(0))
    traced, expected = jax.jit(Preprocessor(64, "estimated").traced)(cloud)[0], preprocess(cloud)
    assert expected.strays >= 6
    np.testing.assert_allclose(traced.points, expected.values.points, atol=1e-5)


def test_prediction_reports_strays_and_still_labels_them(model, segmenter, caplog):
    caplog.set_level("INFO", "composite_jax")
    cloud = blob(0, 500)
    spoilt = np.r_[cloud, [[0, 0, 9], [0, 0, -9]]]
    np.testing.assert_allclose(model.predict(spoilt), model.predict(cloud), atol=1e-6)
    assert "dropped 2 stray points" in caplog.text
    assert segmenter.segment(spoilt, head="joint").tolist() == [*segmenter.segment(cloud, head="joint"), 700, 3]


def test_real_scans_lose_few_points_and_no_return_zeros_change_nothing(reference):
    for name in ("bunny", "redwood"):
        for scan in np.load(reference / f"data/partial_scans/{name}.npz")["scans"]:
            assert preprocess(scan).strays < 0.005 * len(scan)
    points = cj.read_shape(reference / "reported/no_return_zeros_a.ply").points
    assert not points.any(1).all()
    np.testing.assert_allclose(
        preprocess(points).values.points, preprocess(points[points.any(1)]).values.points, atol=1e-6
    )
