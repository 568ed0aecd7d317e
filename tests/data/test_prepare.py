import concurrent.futures
import functools
import http.server
import shutil
import socket
import tarfile
import threading
from pathlib import Path

import h5py
import numpy as np
import pytest

import composite_jax as cj
from composite_jax.data import sources as datasets
from composite_jax.data.dataset import epoch_batches
from composite_jax.data.prepare import prepare_dataset
from composite_jax.data.preprocess import Preprocessor
from tests.support import CLASSES, blob, write_pack


def prepare(path, name="modelnet40"):
    return prepare_dataset(name, str(path), Preprocessor(64, "auto"))


def test_a_pack_is_cached_until_it_changes(tmp_path):
    first = prepare(write_pack(tmp_path))
    assert (len(first.train), len(first.test), first.info.class_names) == (36, 12, list(CLASSES))
    assert first.info.normals == "estimated"
    file = first.train.arrays["points"].filename
    written = file.stat().st_mtime_ns
    assert prepare(tmp_path).info == first.info and file.stat().st_mtime_ns == written
    changed = prepare(write_pack(tmp_path, seed=1))
    assert changed.info.digest != first.info.digest
    assert not np.array_equal(changed.train.column("points"), first.train.column("points"))


def test_a_damaged_cache_is_prepared_again(tmp_path, caplog):
    points = prepare(write_pack(tmp_path)).train.arrays["points"]
    expected = np.array(points)
    points.filename.write_bytes(b"cut short")
    np.testing.assert_array_equal(prepare(tmp_path).train.arrays["points"], expected)
    assert "damaged" in caplog.text


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_gives_what_its_folder_gives(pack, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "data", kind, pack.parent, pack.name)
    assert prepare(archive).info == prepare(pack).info


def test_an_archive_cannot_write_outside_its_folder(pack, tmp_path):
    with tarfile.open(tmp_path / "data.tar", "w") as tar:
        tar.add(pack / "train.npz", "../escaped.npz")
    with pytest.raises(cj.InputError, match="Cannot unpack"):
        prepare(tmp_path / "data.tar")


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
    assert (dataset.train.column("labels").tolist(), len(dataset.test)) == ([0, 1, 0, 0, 1], 1)
    assert (dataset.info.class_names, dataset.info.up_axis, dataset.info.normals) == (["bed", "cup"], "y", "oriented")


@pytest.mark.parametrize(
    ("folder", "sizes", "up_axis"),
    [
        ("ModelNet10", (10, 20, 10), "z"),
        ("ModelNet40", (2, 4, 0), "z"),
        ("modelnet40_normal_resampled", (40, 2, 2), "y"),
    ],
)
def test_genuine_modelnet_files(reference, folder, sizes, up_axis):
    dataset = prepare(reference / "data/formats" / folder)
    assert (len(dataset.info.class_names), len(dataset.train), len(dataset.test)) == sizes
    assert dataset.info.up_axis == up_axis
    for name, label in zip(dataset.train.names, dataset.train.column("labels"), strict=True):
        assert Path(name).name.startswith(dataset.info.class_names[label])


@pytest.fixture
def mirrors(pack, tmp_path, monkeypatch):
    """Points the data set `served` at files on a loopback server, and returns the list of requests."""
    shutil.make_archive(tmp_path / "good", "zip", pack)
    (tmp_path / "page.zip").write_text("<html>Sign in</html>")
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def copyfile(self, source, destination):
            destination.write(source.read(999 if (tmp_path / "hang-up").exists() else -1))

        def log_request(self, *_):
            requests.extend([self.path] * (self.command == "GET"))

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def serve(*names):
            urls = tuple(f"http://127.0.0.1:{server.server_port}/{name}" for name in names)
            monkeypatch.setitem(datasets.DATASETS, "served", datasets.Catalogued(urls=urls))
            return requests

        yield serve
        server.shutdown()


def test_mirrors_are_tried_in_turn_and_only_once(mirrors):
    requests = mirrors("absent.zip", "page.zip", "good.zip")
    assert len(prepare("", "served").train) == len(prepare("", "served").train) == 36
    assert requests == ["/absent.zip", "/page.zip", "/good.zip"]


def test_a_failed_download_says_what_to_fetch(mirrors):
    mirrors("absent.zip")
    with pytest.raises(cj.InputError, match=r"absent\.zip.*--config\.data\.path"):
        prepare("", "served")


def test_an_interrupted_download_is_not_kept(mirrors, tmp_path):
    mirrors("good.zip")
    (tmp_path / "hang-up").touch()
    with pytest.raises(cj.InputError, match="Try again"):
        prepare("", "served")
    (tmp_path / "hang-up").unlink()
    assert len(prepare("", "served").train) == 36


def test_a_cache_with_one_wrong_byte_is_prepared_again(tmp_path, caplog):
    points = prepare(write_pack(tmp_path)).train.arrays["points"]
    before = np.array(points)
    np.memmap(points.filename, np.uint8, "r+")[5001] ^= 1
    np.testing.assert_array_equal(prepare(tmp_path).train.arrays["points"], before)
    assert "is damaged" in caplog.text


def test_two_at_once_prepare_the_cache_once(tmp_path, caplog):
    caplog.set_level("INFO", "composite_jax")
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        first, second = pool.map(prepare, [write_pack(tmp_path)] * 2)
    np.testing.assert_array_equal(first.train.arrays["points"], second.train.arrays["points"])
    assert caplog.text.count("Preparing") == 1


def test_an_unreachable_host_is_given_up(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/data.zip"
        monkeypatch.setitem(datasets.DATASETS, "served", datasets.Catalogued(urls=(url,)))
        with pytest.raises(cj.InputError, match=f"fetch {url}"):
            prepare("", "served")


def test_validation_shapes_are_stratified_and_keep_groups_whole(tmp_path):
    write_pack(tmp_path, groups=lambda points, labels: np.arange(len(labels)) % 18)
    rest, held = prepare(tmp_path).train.hold_out(1 / 3)
    assert sorted([*rest.rows, *held.rows]) == list(range(36))
    assert np.bincount(held.column("labels")).tolist() == [4, 4, 4]
    assert not set(rest.rows % 18) & set(held.rows % 18)


def test_epochs_are_reshuffled_and_fill_a_batch():
    first, second = (epoch_batches(np.zeros(35, int), 8, [epoch]) for epoch in (0, 1))
    assert first.shape == (4, 8) and len(np.unique(first)) == 32 and (first != second).any()
    assert np.bincount(epoch_batches(np.zeros(3, int), 8, [0], min_steps=3).ravel()).tolist() == [8, 8, 8]


def test_balancing_draws_small_classes_more_often():
    labels = np.repeat([0, 1], [900, 100])
    assert labels[epoch_batches(labels, 100, [0], 100, balance=0.5)].mean() == pytest.approx(0.25, abs=0.02)
