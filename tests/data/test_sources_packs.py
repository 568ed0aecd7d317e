"""Packs and TFDS data sets."""

import io
import tracemalloc
import zipfile

import numpy as np
import pytest

import composite_jax as cj
from composite_jax.data.sources.pack import is_pack, read_pack
from composite_jax.data.sources.source import Wanted
from composite_jax.data.sources.tfds_source import read_tfds
from tests.support import blob, write_pack


def pack_of(folder, *names, **arrays):
    extra = {name: lambda points, labels, value=value: value for name, value in arrays.items()}
    return write_pack(folder, sizes=[(name, 3) for name in names or ["train"]], count=16, **extra)


@pytest.mark.parametrize(
    "names", [("train", "val", "test"), ("Train-0", "dev_0", "TEST"), ("training", "Valid", "test")]
)
def test_validation_files_are_kept_apart(tmp_path, names):
    np.savez(pack_of(tmp_path, *names) / "values.npz", mean=[0])
    source = read_pack(tmp_path, Wanted())
    assert [split[0].name for split in (source.train, source.validation, source.test)] == [f"{n}/0" for n in names]
    assert len(source.train) == 3 and "values.npz" in source.notes[0]


@pytest.mark.parametrize("names", [("train", "holdout"), ("train", "trainval"), ("trainval", "val")])
def test_a_file_of_no_clear_split_is_refused(tmp_path, names):
    with pytest.raises(cj.InputError, match="unclear which split"):
        read_pack(pack_of(tmp_path, *names), Wanted())


@pytest.mark.parametrize(("given", "axis"), [("+z", "z"), ("Y", "y"), (b"x", "x"), (["y"], "y")])
def test_spellings_of_the_up_axis(tmp_path, given, axis):
    assert read_pack(pack_of(tmp_path, up_axis=given), Wanted()).up_axis == axis


@pytest.mark.parametrize("given", ["-z", "up", 2, [0, 0, 1]])
def test_any_other_up_axis_is_refused(tmp_path, given):
    with pytest.raises(cj.InputError, match="up_axis must be x, y or z"):
        read_pack(pack_of(tmp_path, up_axis=given), Wanted())


def test_the_stated_task_is_respected(tmp_path):
    with pytest.raises(cj.InputError, match="no array of parts"):
        read_pack(pack_of(tmp_path), Wanted(task="segmentation"))
    parts = np.resize([np.nan, -1, 2**40, 0], (3, 16))
    pack_of(tmp_path, parts=parts)
    segmented, classified = (read_pack(tmp_path, Wanted(task=task)) for task in ("auto", "classification"))
    assert (segmented.task, classified.task) == ("segmentation", "classification")
    assert classified.train[0].load().parts is None
    np.testing.assert_array_equal(segmented.train[0].load().parts, parts[0])
    with pytest.raises(cj.InputError, match="parts must be whole numbers"):
        read_pack(pack_of(tmp_path, parts=parts + 0.5), Wanted())


@pytest.mark.parametrize(
    ("shapes", "message"), [(210_000, "limit is 200,000,000"), (90_000, "would unpack to more than 32 MiB")]
)
def test_limits_come_before_memory_is_spent(tmp_path, shapes, message):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (shapes, 1000, 3)})
    np.savez(tmp_path / "train.npz", class_names=["a"], labels=[0])
    with zipfile.ZipFile(tmp_path / "train.npz", "a") as archive:
        archive.writestr("points.npy", header.getvalue())
    tracemalloc.start()
    try:
        assert is_pack(tmp_path)
        with pytest.raises(cj.InputError, match=message):
            read_pack(tmp_path, Wanted())
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_shapes_called_train_are_no_pack(tmp_path):
    for name in ("toy", "real"):
        (tmp_path / name).mkdir()
        np.savez(tmp_path / name / "train_1.npz", points=blob(0))
    assert not is_pack(tmp_path)


def test_tfds_validation_shapes_are_no_test_shapes(tmp_path, monkeypatch):
    pytest.importorskip("array_record")
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.utils import gcs_utils

    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", True)

    class Clouds(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")
        pkg_dir_path = tfds.core.Path(tmp_path)

        def _info(self):
            features = {
                "points": tfds.features.Tensor(shape=(16, 3), dtype=np.float32),
                "label": tfds.features.ClassLabel(names=["a", "b"]),
            }
            return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

        def _split_generators(self, _):
            return {"train": self._generate_examples(3), "validation": self._generate_examples(2)}

        def _generate_examples(self, count):
            return ((row, {"points": np.float32(blob(row, 16)), "label": row % 2}) for row in range(count))

    builder = Clouds(data_dir=tmp_path, file_format="array_record")
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    source = read_tfds(tmp_path / "clouds", Wanted())
    assert (len(source.train), len(source.validation), len(source.test)) == (3, 2, 0)
