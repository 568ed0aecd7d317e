"""Segment labels in a user's folder, the task that follows from them, and files that go with a shape."""

import numpy as np
import pytest

import composite_jax as cj
from composite_jax.data.sources.folders import read_folder
from composite_jax.data.sources.source import Wanted
from tests.data import writers as w
from tests.support import blob

POINTS = blob(0).astype(np.float64)
HALVES = np.where(POINTS[:, 0] > 0, 300, 1)
NORMALS = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)
NOISE = np.random.default_rng(0).permutation(len(POINTS))
FLAT, IN_CLASSES = ("a", "b", "c"), ("nut/a", "nut/b", "bolt/c")


def read(path, **wanted):
    return read_folder(path, Wanted(**wanted))


def clouds(root, *columns, header="", names=FLAT):
    for name in names:
        w.write(root / f"{name}.txt", f"{header}\n" + w.rows(np.column_stack([POINTS, *columns])))
    return root


def beside(root, contents, pattern="{}.seg", names=FLAT):
    for name in names:
        w.write(root / pattern.format(name), contents)
    return root


@pytest.mark.parametrize("way", ["named", "unnamed", "beside", "chosen", "after normals"])
def test_labels_for_each_point(tmp_path, way):
    header = {"named": "x y z heat Label", "chosen": "x y z heat zone"}.get(way, "")
    columns = {"unnamed": [HALVES], "beside": [], "after normals": [NORMALS, HALVES]}.get(way, [POINTS[:, 1], HALVES])
    clouds(tmp_path, *columns, header=header)
    if way == "beside":
        beside(tmp_path, w.rows(HALVES[:, None]))
    source = read(tmp_path, part_labels="zone" if way == "chosen" else "")
    assert (source.task, source.class_names, len(source.train)) == ("segmentation", ["shape"], 3)
    np.testing.assert_array_equal(source.train[0].load().parts, HALVES)


@pytest.mark.parametrize("in_file", [False, True])
def test_unlabelled_and_huge_labels_pass_unchanged(tmp_path, in_file):
    labels = np.resize([-1, -100, np.nan, 2**31 + 1, 2**32 + 1, 0], len(POINTS))
    if in_file:
        beside(clouds(tmp_path), w.rows(labels[:, None]))
    else:
        clouds(tmp_path, labels, header="x y z label")
    np.testing.assert_array_equal(read(tmp_path).train[0].load().parts, labels)


@pytest.mark.parametrize("labelled", ["nut/a", "bolt/c"])
def test_classes_with_point_labels_have_two_readings(tmp_path, labelled):
    clouds(clouds(tmp_path, names=IN_CLASSES), HALVES, header="x y z label", names=[labelled])
    with pytest.raises(cj.InputError, match=r"--config\.data\.task=classification.*--config\.data\.task=segmentation"):
        read(tmp_path)
    for task in ("classification", "segmentation"):
        source = read(tmp_path, task=task)
        entry = next(entry for entry in source.train if labelled in entry.name)
        assert (source.task, source.class_names) == (task, ["bolt", "nut"])
        assert (entry.load().parts is None) == (task == "classification")


@pytest.mark.parametrize("columns", [[NOISE % 7], [NOISE], [NORMALS, NOISE], [HALVES]])
def test_a_further_column_does_not_turn_classes_into_segments(tmp_path, columns):
    assert read(clouds(tmp_path, *columns, names=IN_CLASSES)).task == "classification"


@pytest.mark.parametrize(
    ("header", "columns", "message"),
    [
        ("", [NOISE], "part_labels=column_4"),
        ("", [NOISE % 3], "part_labels=column_4"),
        ("", [np.argsort(np.argsort(POINTS[:, 0]))], "part_labels=column_4"),
        ("x y z intensity", [HALVES], "part_labels=intensity"),
        ("", [NORMALS, NOISE], "measurements|part_labels=column_7"),
        ("x y z label", [NOISE], "look like measurements"),
        ("x y z label", [HALVES / 7], "look like measurements"),
        ("x y z label", [HALVES * 0], "may be its class"),
        ("x y z label part", [HALVES, HALVES], "part_labels=label"),
    ],
)
def test_what_may_not_be_segment_labels_is_refused(tmp_path, header, columns, message):
    with pytest.raises(cj.InputError, match=message):
        read(clouds(tmp_path, *columns, header=header))


def test_a_column_can_be_named_and_must_exist(tmp_path):
    clouds(tmp_path, NOISE % 3)
    np.testing.assert_array_equal(read(tmp_path, part_labels="column_4").train[0].load().parts, NOISE % 3)
    with pytest.raises(cj.InputError, match=r"no column 'zone'.*column_4"):
        read(tmp_path, part_labels="zone")


def test_segmentation_needs_segment_labels(tmp_path):
    with pytest.raises(cj.InputError, match="no segment labels"):
        read(clouds(tmp_path, names=IN_CLASSES), task="segmentation")


def test_a_label_for_each_triangle(tmp_path):
    labels = np.arange(len(w.TRIANGLES)) // 8
    beside(beside(tmp_path, w.off(polygons=w.TRIANGLES), "{}.off"), w.rows(labels[:, None]))
    shape = read(tmp_path).train[0].load()
    assert shape.parts is None and shape.face_parts.tolist() == labels.tolist()


def test_the_triangles_of_a_polygon_share_its_label(tmp_path):
    labels = np.arange(len(w.POLYGONS)) // 2
    beside(beside(tmp_path, w.off(), "{}.off"), w.rows(labels[:, None]))
    shape = read(tmp_path).train[0].load()
    is_end = np.ptp(shape.points[shape.faces][..., 2], axis=1) == 0
    assert np.bincount(shape.face_parts).tolist() == [8, 4, 4, 4] and (is_end == (shape.face_parts == 0)).all()


def test_a_property_of_faces_gives_labels(tmp_path):
    header, _, _ = w.ply("ascii", w.TRIANGLES).decode().partition("end_header")
    labels = np.arange(len(w.TRIANGLES)) // 8
    faces = w.rows([3, *triangle, label] for triangle, label in zip(w.TRIANGLES, labels, strict=True))
    beside(tmp_path, f"{header}property int label\nend_header\n{w.rows(w.VERTICES)}{faces}", "{}.ply")
    assert read(tmp_path).train[0].load().face_parts.tolist() == labels.tolist()


@pytest.mark.parametrize(
    ("contents", "message"),
    [("leg\n" * 128, r"a\.seg: has 'leg' as label 1"), ("1\n" * 5, "5 labels for 128 points"), ("", "0 labels|empty")],
)
def test_a_bad_label_file_is_explained(tmp_path, contents, message):
    with pytest.raises(cj.InputError, match=message):
        read(beside(clouds(tmp_path), contents))
    source = read(beside(tmp_path, w.rows(HALVES[:, None]), names=FLAT[1:]))
    with pytest.raises(cj.InputError, match=message):
        source.train[0].load()


@pytest.mark.parametrize("line", ["{}\r\n", '"{}"\n', "{};;\n", "{}.0\n", "{} ", "{},"])
def test_a_label_file_reads_the_same_however_it_was_saved(tmp_path, line):
    beside(clouds(tmp_path), "".join(map(line.format, HALVES)).encode("utf-8-sig"))
    np.testing.assert_array_equal(read(tmp_path).train[0].load().parts, HALVES)


@pytest.mark.parametrize(
    ("pattern", "values", "shapes"),
    [
        ("{}.txt", NORMALS[:12], 3),
        ("{}.xyz", NORMALS[:12], 3),
        ("{}.xyzn", np.c_[NORMALS, NORMALS][:12], 3),
        ("{}.csv", HALVES[:12, None], 3),
        ("{}_normals.txt", NORMALS[:12], 3),
        ("{}.xyz", w.VERTICES[::-1], 6),
        ("{}.xyz", POINTS, 6),
    ],
)
def test_values_beside_a_mesh_are_no_shape_but_its_cloud_is(tmp_path, pattern, values, shapes):
    beside(beside(tmp_path, w.off(), "{}.off", IN_CLASSES), w.rows(values), pattern, IN_CLASSES)
    source = read(tmp_path)
    assert (len(source.train), len({entry.group for entry in source.train})) == (shapes, 3)
    assert (pattern.format("nut/a") in str(source.notes)) == (shapes == 3)


@pytest.mark.parametrize(
    "paths",
    [
        ("{}/coord", "{}/normal", "{}/segment"),
        ("{}_points", "{}_colors", "{}_labels"),
        ("points/{}", "normals/{}", "labels/{}"),
        ("points/train/{}", "rgb/train/{}", "seg/train/{}"),
    ],
)
def test_a_shape_saved_as_several_arrays(tmp_path, paths):
    for name in FLAT:
        for path, values in zip(paths, (POINTS, NORMALS, HALVES), strict=True):
            np.save(w.write(tmp_path / f"{path.format(name)}.npy", ""), values)
    source = read(tmp_path)
    shape = source.train[0].load()
    assert (source.class_names, len(source.train), shape.parts.tolist()) == (["shape"], 3, HALVES.tolist())
    np.testing.assert_array_equal(shape.points, POINTS)


def test_a_class_may_be_called_normal(tmp_path):
    assert read(clouds(tmp_path, names=["normal/1", "bent/1"])).class_names == ["bent", "normal"]
