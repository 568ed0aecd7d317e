"""Copies of a shape are known as such, and stay on one side of our splits."""

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from composite_jax.data.copies import copy_sets
from composite_jax.data.dataset import Role
from composite_jax.data.fingerprint import fingerprint
from composite_jax.data.shape import Shape
from composite_jax.data.splits import Shares, make_roles, report_copies
from tests.data import writers as w
from tests.support import blob, load, rotation, splits, write_pack

seeds = st.integers(0, 9999)
SOLIDS = [
    trimesh.creation.box((1, 1, 1)),
    trimesh.creation.cylinder(1, 8),
    trimesh.creation.annulus(1, 2, 0.2),
    trimesh.Trimesh(w.VERTICES, w.TRIANGLES),
]


def sets(*shapes):
    numbers = copy_sets(np.stack([fingerprint(shape) for shape in shapes])).tolist()
    return [numbers.index(number) for number in numbers]


def saved_again(points, seed):
    return ((points @ rotation(seed).T + 3) * 25.4).astype(np.float32).astype(float)


@given(seeds, st.sampled_from([100, 3000]))
def test_a_cloud_is_known_in_any_pose_and_order_and_another_scan_is_not(seed, count):
    points = blob(seed, count).astype(float)
    copy = np.random.default_rng(seed).permutation(saved_again(points, seed)).round(3)
    assert sets(Shape(points), Shape(copy), Shape(blob(seed + 1, count).astype(float))) == [0, 0, 2]


@given(seeds, st.sampled_from(SOLIDS))
def test_a_mesh_is_known_in_any_pose_and_meshing_and_a_longer_one_is_not(seed, solid):
    fine = solid.subdivide()
    copy = Shape(saved_again(fine.vertices, seed), np.random.default_rng(seed).permuted(fine.faces[::-1], axis=1))
    longer = Shape(solid.vertices * [1, 1, 1.05], solid.faces)
    assert sets(Shape(solid.vertices, solid.faces), copy, longer) == [0, 0, 2]


def test_copies_in_any_format_pose_and_folder_stay_on_one_side(tmp_path):
    for design in range(20):
        vertices, folder = w.stretched(design), tmp_path / "ab"[design % 2]
        w.write(folder / f"off/first_{design}.off", w.off(vertices))
        w.write(folder / f"stl/second_{design}.stl", w.stl(saved_again(vertices, design)))
        w.write(folder / f"third_{design}.obj", w.obj(vertices * 9, w.POLYGONS[::-1]))
    sides = [{name.rpartition("_")[2][:-4] for name in split.names} for split in splits(load(tmp_path), 0.25)]
    assert [len(side) for side in sides] == [12, 4, 4] and len(set.union(*sides)) == 20


def test_copies_in_a_pack_stay_on_one_side(tmp_path):
    arrays = dict(np.load(write_pack(tmp_path, sizes=[("train", 30)]) / "train.npz"))
    points = np.concatenate([arrays["points"], arrays["points"][:, ::-1] @ rotation(0).T])
    np.savez(tmp_path / "train.npz", **arrays | {"points": points, "labels": np.tile(arrays["labels"], 2)})
    sides = [set(split.rows % 30) for split in splits(load(tmp_path), 0.25)]
    assert [len(side) for side in sides] == [18, 6, 6] and len(set.union(*sides)) == 30


@pytest.mark.parametrize(("place", "report"), [("test/a", "in two splits"), ("train/b", "with two classes")])
def test_copies_across_the_users_splits_or_classes_are_named(tmp_path, caplog, place, report):
    for seed, folder in enumerate(["train/a", "train/b", "test/a", "test/b"]):
        w.write(tmp_path / folder / f"{seed}.off", w.off(w.stretched(seed)))
    for expected in (False, True):
        dataset = load(tmp_path)
        roles = make_roles(dataset, Shares(0.2, 0, 0))
        report_copies(dataset, roles)
        assert (report in caplog.text) == ("again.stl" in caplog.text) == expected
        assert [role == Role.TEST for role in roles] == ["/test/" in name for name in dataset.names]
        w.write(tmp_path / place / "again.stl", w.stl(saved_again(w.stretched(0), 0)))
