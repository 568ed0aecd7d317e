import json

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

import composite_jax as cj
from experiments.simulated_scans import simulated_scan
from tests.matching import parts
from tests.support import blob, command, rotation

BRACKET = cj.Shape(parts.bracket().vertices, parts.bracket().faces)


def error(found, scan, belongs):
    return np.linalg.norm(scan @ found.matrix[:3, :3].T + found.matrix[:3, 3] - belongs, axis=1)[3:].mean()


@settings(max_examples=6)
@given(st.integers(0, 10**6), st.booleans())
def test_a_noisy_view_with_strays_is_laid_on_a_mesh_or_a_cloud(seed, on_cloud):
    view = simulated_scan(BRACKET, np.random.default_rng(seed))
    scan = view @ rotation(seed).T + [5e5, 4e6, 0]
    found = cj.align(scan, trimesh.sample.sample_surface(parts.bracket(), 20_000, seed=0)[0] if on_cloud else BRACKET)
    assert found.fits and found.overlap > 0.97 and found.distance < 0.2
    np.testing.assert_allclose(found.matrix[:3, :3] @ found.matrix[:3, :3].T, np.eye(3), atol=1e-9)
    assert np.linalg.det(found.matrix[:3, :3]) > 0 and np.median(found.deviations(scan)) < 0.1


def test_a_whole_mesh_finds_its_very_pose_and_another_shape_does_not_fit():
    moved = cj.Shape(BRACKET.points @ rotation(1).T + 7, BRACKET.faces)
    assert error(cj.align(moved, BRACKET), moved.points, BRACKET.points) < 1e-3
    assert not cj.align(25 * blob(0, 2000), BRACKET).fits


def test_the_command_colours_a_dent(tmp_path, capsys):
    points = trimesh.sample.sample_surface(parts.bracket(), 5000, seed=0)[0]
    dent = (np.linalg.norm(points - [50, -5, -2], axis=1) < 4) & (points[:, 2] < -1.99)
    points[dent, 2] += 0.5
    np.save(tmp_path / "scan", points @ rotation(2).T)
    parts.bracket().export(tmp_path / "part.stl")
    for _ in range(2):  # The second time replaces our own output.
        assert command("align", tmp_path / "scan.npy", tmp_path / "part.stl", "--output", tmp_path / "out.ply") == 0
        assert list(json.loads(capsys.readouterr().out)) == ["matrix", "distance", "overlap", "fits"]
    written = cj.read_shape(tmp_path / "out.ply")
    np.testing.assert_allclose(written.points, points, atol=0.02)
    np.testing.assert_allclose(written.scalars["deviation"], 0.5 * dent, atol=0.02)
    warmth = written.scalars["red"].astype(int) - written.scalars["blue"]
    assert warmth[dent].min() > warmth[~dent].max()


def test_bad_input_is_named():
    with pytest.raises(cj.InputError, match=r"The scan.*distinct points"):
        cj.align(blob(0, 5), BRACKET)


def test_real_range_scans(reference):
    data = dict(np.load(reference / "data/partial_scans/bunny.npz"))
    for seed, (scan, pose) in enumerate(zip(data["scans"], data["poses"], strict=True)):
        moved = scan @ rotation(seed).T
        found = cj.align(moved, data["model"])
        assert found.fits and error(found, moved, scan @ pose[:3, :3].T + pose[:3, 3]) < 0.005 * np.ptp(data["model"])
