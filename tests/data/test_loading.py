"""From files to a cached data set."""

import concurrent.futures
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import composite_jax as cj
from composite_jax.data import files
from composite_jax.errors import UnavailableError
from composite_jax.training.batches import epoch_batches
from tests.data import writers as w
from tests.support import CLASSES, blob, load, splits, write_pack


def prepare(path):
    return load(path, "modelnet40")


def sizes(dataset):
    return [len(split) for split in splits(dataset)[::2]]


def stored_points(dataset):
    return dataset.columns.per_point.points


def test_a_pack_is_cached_until_it_changes(tmp_path):
    first = prepare(write_pack(tmp_path))
    assert (sizes(first), first.info.class_names, first.info.normals) == ([36, 12], list(CLASSES), "estimated")
    file = stored_points(first).filename
    written = file.stat().st_mtime_ns
    assert prepare(tmp_path).info == first.info and file.stat().st_mtime_ns == written
    changed = prepare(write_pack(tmp_path, seed=1))
    assert changed.info.digest != first.info.digest
    assert not np.array_equal(stored_points(changed), stored_points(first))


def test_a_damaged_cache_is_prepared_again(tmp_path, caplog):
    points = stored_points(prepare(write_pack(tmp_path)))
    expected = np.array(points)
    points.filename.write_bytes(b"cut short")
    np.testing.assert_array_equal(stored_points(prepare(tmp_path)), expected)
    assert "damaged" in caplog.text


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_gives_what_its_folder_gives(pack, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "data", kind, pack.parent, pack.name)
    assert prepare(archive).info == prepare(pack).info


def two_classes(root, write=lambda seed: w.off(w.stretched(seed)), suffix="off"):
    for seed in range(4):
        w.write(root / "ab"[seed % 2] / f"{seed}.{suffix}", write(seed))
    return root


def test_unreadable_files_are_listed_every_time(tmp_path, caplog):
    w.write(two_classes(tmp_path) / "a/broken.off", "OFF\n9 9 0\n")
    for times in (1, 2):
        assert len(load(tmp_path).names) == 4 and caplog.text.count("broken.off") == times


@pytest.mark.parametrize("trouble", [UnavailableError("install the extra"), OSError(5, "Input/output error")])
def test_a_file_is_tried_again_after_a_passing_trouble(tmp_path, monkeypatch, trouble):
    def fail(*_):
        raise trouble

    w.write(two_classes(tmp_path) / "a/other.obj", w.obj())
    with monkeypatch.context() as patch:
        patch.setitem(files.READERS, ".obj", fail)
        assert len(load(tmp_path).names) == 4
    assert len(load(tmp_path).names) == 5


@pytest.mark.parametrize("changed", ["heat", "normals", "faces"])
def test_the_digest_covers_all_that_can_be_learnt_from(tmp_path, changed):
    def digest(**changes):
        for seed in range(4):
            (tmp_path / "ab"[seed % 2]).mkdir(exist_ok=True)
            points = w.stretched(seed)
            arrays = {"points": points, "faces": w.TRIANGLES, "normals": points + 1, "heat": points[:, 0]}
            np.savez(
                tmp_path / "ab"[seed % 2] / f"{seed}.npz", **arrays | {k: f(arrays[k]) for k, f in changes.items()}
            )
        return load(tmp_path, scalars=("heat",)).info.digest

    assert digest() == digest() != digest(**{changed: lambda values: values[1:] if changed == "faces" else -values})


def test_a_scalar_that_is_not_finite_costs_only_its_point(tmp_path, caplog):
    def scan(seed):
        return "x y z heat\n" + w.rows(np.c_[blob(seed), np.r_[np.nan, np.arange(127) / 9]])

    dataset = load(two_classes(tmp_path, scan, "xyz"), scalars=("heat",))
    assert len(dataset.names) == 4 and np.isfinite(dataset.columns.per_point.scalars).all()
    assert "Dropped 4 points" in caplog.text


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "uint64", "float16"])
def test_segment_labels_of_any_type_are_read(tmp_path, dtype):
    dataset = load(write_pack(tmp_path, parts=lambda points, _: (points[..., 2] > 0).astype(dtype)))
    assert dataset.info.part_labels == [0, 1] and 0.3 < dataset.columns.per_point.segments.mean() < 0.7


def test_segment_labels_of_any_size_stay_apart_and_negative_ones_are_none(tmp_path):
    labels = np.array([2**32 + 5, -1, 5, -100, 2**40, np.nan])
    for seed in range(3):
        points = blob(seed, 60)
        w.write(tmp_path / f"{seed}.txt", "x y z label\n" + w.rows(np.c_[points, np.repeat(labels, 10)]))
    dataset = load(tmp_path)
    assert dataset.info.part_labels == [5, 2**32 + 5, 2**40]
    assert np.bincount(dataset.columns.per_point.segments[0, :60] + 1).tolist() == [30, 10, 10, 10]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"labels": np.full(36, 3)}, "label 3"),
        ({"labels": np.zeros(35, int)}, "labels must have shape"),
        ({"points": np.zeros((36, 3, 96))}, "points must have shape"),
        ({"names": np.array([None] * 36)}, "plain arrays"),
        ({"class_names": ["a", "b", "c"]}, "differ in class_names"),
    ],
)
def test_a_malformed_pack_is_refused(tmp_path, change, reason):
    arrays = dict(np.load(write_pack(tmp_path) / "train.npz"))
    np.savez(tmp_path / "train.npz", **arrays | change)
    with pytest.raises(cj.InputError, match=reason):
        prepare(tmp_path)


def test_modelnet_as_hdf5(tmp_path):
    (tmp_path / "shape_names.txt").write_text("bed\ncup\n")
    for name, count in {"train0": 3, "train1": 2, "test0": 1}.items():
        with h5py.File(tmp_path / f"ply_data_{name}.h5", "w") as file:
            file["data"] = file["normal"] = np.stack([blob(row) for row in range(count)])
            file["label"] = np.arange(count, dtype=np.uint8)[:, None] % 2
    dataset = prepare(tmp_path)
    assert (dataset.categories.tolist(), sizes(dataset)) == ([0, 1, 0, 0, 1, 0], [5, 1])
    assert (dataset.info.class_names, dataset.info.up_axis, dataset.info.normals) == (["bed", "cup"], "y", "oriented")


@pytest.mark.parametrize(
    ("folder", "counts", "up_axis"),
    [
        ("ModelNet10", (10, 20, 10), "z"),
        ("ModelNet40", (2, 4, 0), "z"),
        ("modelnet40_normal_resampled", (40, 2, 2), "y"),
    ],
)
def test_genuine_modelnet_files(reference, folder, counts, up_axis):
    dataset = prepare(reference / "data/formats" / folder)
    assert (len(dataset.info.class_names), *sizes(dataset)) == counts
    assert dataset.info.up_axis == up_axis
    for name, label in zip(dataset.names, dataset.categories, strict=True):
        assert Path(name).name.startswith(dataset.info.class_names[label])


def test_a_cache_with_one_wrong_byte_is_prepared_again(tmp_path, caplog):
    points = stored_points(prepare(write_pack(tmp_path)))
    before = np.array(points)
    np.memmap(points.filename, np.uint8, "r+")[5001] ^= 1
    np.testing.assert_array_equal(stored_points(prepare(tmp_path)), before)
    assert "is damaged" in caplog.text


def test_two_at_once_prepare_the_cache_once(tmp_path, caplog):
    caplog.set_level("INFO", "composite_jax")
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        first, second = pool.map(prepare, [write_pack(tmp_path)] * 2)
    np.testing.assert_array_equal(stored_points(first), stored_points(second))
    assert caplog.text.count("Preparing") == 1


def test_validation_shapes_are_stratified_and_keep_groups_whole(tmp_path):
    write_pack(tmp_path, groups=lambda points, labels: np.arange(len(labels)) % 18)
    rest, held, _ = splits(prepare(tmp_path), 1 / 3)
    assert sorted([*rest.rows, *held.rows]) == list(range(36))
    assert np.bincount(held.categories).tolist() == [4, 4, 4]
    assert not set(rest.rows % 18) & set(held.rows % 18)


def test_epochs_are_reshuffled_and_fill_a_batch():
    first, second = (epoch_batches(np.zeros(35, int), 8, [epoch]) for epoch in (0, 1))
    assert first.shape == (4, 8) and len(np.unique(first)) == 32 and (first != second).any()
    assert np.bincount(epoch_batches(np.zeros(3, int), 8, [0], min_steps=3).ravel()).tolist() == [8, 8, 8]


def test_balancing_draws_small_classes_more_often():
    labels = np.repeat([0, 1], [900, 100])
    assert labels[epoch_batches(labels, 100, [0], 100, balance=0.5)].mean() == pytest.approx(0.25, abs=0.02)
