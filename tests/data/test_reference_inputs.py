"""The bracket that the reference material saves in many ways."""

import json

import numpy as np
import pytest

import composite_jax as cj
from tests.support import REFERENCE, needs_reader

INPUTS = REFERENCE / "inputs"
CASES = json.loads((INPUTS / "expected.json").read_text()) if INPUTS.is_dir() else []


def cases(folder):
    return pytest.mark.parametrize("case", [c for c in CASES if c["file"].startswith(folder)], ids=lambda c: c["file"])


def area_and_centroid(points, faces):
    corners = points[faces]
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1) / 2
    return areas.sum(), areas @ corners.mean(1) / areas.sum()


@cases("ordinary")
def test_ordinary_files_give_the_bracket(case):
    needs_reader(case["file"])
    shape = cj.read_shape(INPUTS / case["file"])
    points = (shape.points - case.get("offset", 0)) @ np.array(case.get("rotation", np.eye(3))) / case.get("scale", 1)
    if case["kind"] == "mesh":
        area, centroid = area_and_centroid(points, shape.faces)
        assert area == pytest.approx(7724 * case.get("area_factor", 1), rel=1e-4)
        np.testing.assert_allclose(centroid, [29.9586, 18.2595, 7.1054], atol=1e-3)
    else:
        cloud = np.load(INPUTS / "ordinary/npz_points_normals.npz")["points"]
        assert shape.faces is None and len(points) == case.get("points", 1024)
        assert np.linalg.norm(points[:, None] - cloud, axis=2).min(1).max() < 5e-3
        assert (shape.normals is not None) == bool(case.get("normals") or "estimate those" in case["result"])
    if "+ Potential" in case["result"]:
        np.testing.assert_allclose(shape.scalars["Potential"], points @ [0.05, -0.08, 0.03] - 0.4, atol=1e-3)


@cases("bad")
def test_bad_files_are_refused_in_one_line(case):
    needs_reader(case["file"])
    with pytest.raises(cj.InputError) as refusal:
        cj.read_shape(INPUTS / case["file"])
    assert str(refusal.value).startswith(str(INPUTS / case["file"])) and "\n" not in str(refusal.value)
