"""The bracket that the reference material saves in many ways."""

import json

import numpy as np
import pytest

import composite_jax as cj
from tests.support import REFERENCE, load, needs_reader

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


REPORTED, CAD = REFERENCE / "reported", REFERENCE / "data/formats/cad"
FAULTS = json.loads((REPORTED / "expected.json").read_text()) if REPORTED.is_dir() else []
CAD_FILES = sorted(CAD.iterdir()) if CAD.is_dir() else []
# The reference allows either reading or refusing many files. These are the ones that are refused, with the reason.
REFUSED = {
    "id_gaps_a.xyz": "could be x or the points' numbers",
    "id_gaps_c.txt": "10 names for 12 columns",
    "x_taken_for_index_a.xyz": "could be x or the points' numbers",
    "organised_array_a.npy": "reshape",
    "off_binary_a.off": "binary OFF",
    "misaligned_binary_a.ply": "longer than its header",
    "misaligned_binary_c.stl": "longer than its header",
    "count_too_small_a.ply": "longer than its header",
    "degrees_as_lengths_a.las": "degrees",
    "degrees_as_lengths_c.csv": "angles",
    "raster_as_cloud_a.asc": "grid of heights",
}


@pytest.mark.parametrize("case", [c for c in FAULTS if c["rule"] not in ("folder", "answer")], ids=lambda c: c["file"])
def test_reported_files_give_their_stated_result(case, capfd):
    needs_reader(case["file"])
    if case["file"] in REFUSED:
        assert case["rule"] != "read"
        with pytest.raises(cj.InputError, match=REFUSED[case["file"]]):
            cj.read_shape(REPORTED / case["file"])
    else:
        shape = cj.read_shape(REPORTED / case["file"])
        assert case["rule"] != "refuse" and len(shape.points) == case["points"]
        np.testing.assert_allclose([shape.points.min(0), shape.points.max(0)], [case["low"], case["high"]], 0, 1e-4)
        if "area" in case:
            assert area_and_centroid(shape.points, shape.faces)[0] == pytest.approx(case["area"])
        else:
            assert shape.faces is None
    assert "Traceback" not in "".join(capfd.readouterr())


REFUSED_FOLDERS = {"split_column_ignored_a/": "row 9: the split of part7", "class_names_garbled_a/": "UTF-8"}


@pytest.mark.parametrize("case", [c for c in FAULTS if c["rule"] == "folder"], ids=lambda c: c["file"])
def test_reported_folders_give_their_stated_result(case):
    name = case["file"]
    if name in REFUSED_FOLDERS:
        with pytest.raises(cj.InputError, match=REFUSED_FOLDERS[name]):
            load(REPORTED / name)
        return
    dataset = load(REPORTED / name, scalars=("intensity",) if name == "nan_scalar_a/" else ())
    assert (len(dataset.names), dataset.skipped) == (6, [])
    if "parts" in case or name == "companion_files_as_shapes_b/":
        assert (dataset.info.task, dataset.info.part_labels) == ("segmentation", [0, 1])
    else:
        classes = sorted(folder.name for folder in (REPORTED / name).iterdir())
        assert (dataset.info.task, dataset.info.class_names) == ("classification", classes)


@pytest.mark.parametrize("file", CAD_FILES, ids=lambda file: file.name)
def test_engineers_files_are_read_and_match_their_stl_twins(file):
    needs_reader(file)
    if file.name == "TestScene.gltf" and not file.with_suffix(".bin").exists():
        with pytest.raises(cj.InputError, match=r"TestScene\.bin', which is missing"):
            cj.read_shape(file)
        return
    shape = cj.read_shape(file)
    assert len(shape.points) >= 8 and (shape.faces is None) == (file.suffix in (".pcd", ".e57"))
    for twin in (other for other in CAD_FILES if other.stem == file.stem and other.suffix.lower() == ".stl"):
        if twin != file:
            mesh, millimetres = cj.read_shape(twin), 25.4 if twin.name == "featuretype.STL" else 1
            expected = area_and_centroid(mesh.points * millimetres, mesh.faces)[0]
            assert area_and_centroid(shape.points, shape.faces)[0] == pytest.approx(expected, rel=0.02)
