"""Each benchmark in its official layout."""

import shutil
import types
from pathlib import Path

import jax
import numpy as np
import pytest

import composite_jax as cj
from composite_jax.data.sources import DATASETS
from composite_jax.data.sources.archives import unpacked
from composite_jax.data.sources.downloads import CHECKSUMS
from composite_jax.data.sources.scanobjectnn import CLASSES
from composite_jax.data.sources.source import Wanted
from composite_jax.models.build import build_network
from composite_jax.training.plan import make_plan
from tests.data import writers as w
from tests.support import TINY, blob, load, needs_reader, records, splits

WITH_TORCH = pytest.param("dfaust", marks=pytest.mark.torch)


def prepare(name, path, scalars=()):
    dataset = load(path, name, scalars)
    train, _, test = splits(dataset)
    return types.SimpleNamespace(info=dataset.info, train=train, test=test)


def test_mcb(tmp_path):
    w.mcb(tmp_path)
    dataset = prepare("mcb", tmp_path)
    assert (dataset.info.class_names, len(dataset.train), len(dataset.test)) == (["gear", "pipe fitting"], 4, 2)


def test_scanobjectnn_variants_read_their_own_files(tmp_path):
    w.scanobjectnn(tmp_path)
    assert [len(prepare(f"scanobjectnn_{name}", tmp_path).test) for name in ("obj_only", "obj_bg", "pb_t50_rs")] == [
        1,
        2,
        3,
    ]


def test_only_a_variants_own_files_are_unpacked(tmp_path):
    w.scanobjectnn(tmp_path / "data")
    archive = Path(shutil.make_archive(tmp_path / "h5_files", "zip", tmp_path / "data"))
    with unpacked(archive, tmp_path, DATASETS["scanobjectnn_obj_bg"].members) as root:
        assert sorted(f"{file.parent.name}/{file.stem}" for file in root.rglob("*.h5")) == [
            "main_split/test_objectdataset",
            "main_split/training_objectdataset",
        ]
    assert len(prepare("scanobjectnn_obj_bg", archive).test) == 2


def test_scanobjectnn_has_the_genuine_class_order(reference):
    assert (reference / "data/formats/scanobjectnn_index/shape_names_ext.txt").read_text().split() == CLASSES


@pytest.mark.parametrize(("labels", "held_out"), [(np.repeat([0, 1] * 4, 5), 10), (np.tile([0, 1], 20), 0)])
def test_copies_of_a_scan_are_never_split(tmp_path, labels, held_out):
    w.scanobjectnn(tmp_path, labels)
    rest, held, _ = splits(load(tmp_path, "scanobjectnn_pb_t50_rs"), 0.25)
    assert len(held) == held_out and not set(rest.rows // 5) & set(held.rows // 5)


def test_proteins_keep_entries_together_and_potentials_signed(tmp_path):
    needs_reader("a.vtk")
    w.protein(tmp_path)
    dataset = prepare("protein", tmp_path, ("Potential",))
    assert (dataset.info.class_names, len(dataset.train), len(dataset.test)) == (["0", "1", "2"], 8, 2)
    assert not {name[:4] for name in dataset.train.names} & {name[:4] for name in dataset.test.names}
    first = dataset.train.take(0).per_point
    assert np.corrcoef(first.scalars[:, 0], first.points[:, 0])[0, 1] > 0.9999
    assert first.scalars.min() < 0 < first.scalars.max()


def test_the_final_release_of_the_proteins_goes_before_the_first(tmp_path):
    w.write(tmp_path / "train_set.csv", "protein_id,class_id\n1abc_1:A:A_model1,98\n")
    w.write(tmp_path / "train_set_final.csv", "protein_id,former_class_id,class_id\n1abc_1:A:A_centered_model1,98,97\n")
    w.write(tmp_path / "test_set_final.csv", "pdb_id,protein_id,class_id\n2xyz,7,5\n")
    for name in ("train/1abc_1_A_A_centered_model1_rot.vtk", "test/7_rot.vtk"):
        w.write(tmp_path / name, w.vtk())
    source = DATASETS["protein"].read(tmp_path, Wanted())
    assert (len(source.class_names), source.train[0].label, source.test[0].label) == (98, 97, 5)


def test_genuine_protein_tables(reference, tmp_path):
    for table in (reference / "data/formats/shrec2025_index").iterdir():
        w.write(tmp_path / table.name, table.read_bytes())
    for name in ("train_set/8ugd_8:R:3U_model1.vtk", "test_set/1.vtk"):
        w.write(tmp_path / name, w.vtk())
    source = DATASETS["protein"].read(tmp_path, Wanted())
    assert (len(source.class_names), source.train[0].label, source.train[0].group, source.test[0].label) == (
        97,
        96,
        "8ugd",
        10,
    )


@pytest.mark.parametrize(("release", "shapes", "normals"), [("v0", 16, "estimated"), ("v0_normal", 4, "oriented")])
def test_genuine_shapenetpart_files(reference, release, shapes, normals):
    dataset = prepare(
        "shapenetpart", reference / f"data/formats/shapenetcore_partanno_segmentation_benchmark_{release}"
    )
    assert (len(dataset.train) + len(dataset.test), len(dataset.info.part_labels), dataset.info.normals) == (
        shapes,
        50,
        normals,
    )
    skateboard = dataset.train.take(
        dataset.train.categories.tolist().index(dataset.info.class_names.index("Skateboard"))
    )
    assert 45 in skateboard.per_point.segments and set(skateboard.per_point.segments) <= {44, 45, 46}


def test_shapenetpart_has_other_hosts_and_those_have_a_checksum():
    elsewhere = [url for url in DATASETS["shapenetpart"].urls if ".stanford.edu/" not in url]
    assert elsewhere and set(elsewhere) <= set(CHECKSUMS)


def test_shapenetpart_as_hdf5(tmp_path):
    for split in ("train", "val", "test"):
        w.write_hdf5(tmp_path / f"ply_data_{split}0.h5", data=blob(0)[None], label=[[1]], pid=np.full((1, 128), 5))
    dataset = prepare("shapenetpart", tmp_path)
    assert (len(dataset.train), len(dataset.test), set(dataset.test.take(0).per_point.segments)) == (2, 1, {5})


@pytest.mark.torch
def test_dfaust_closes_the_gap_in_its_labels(tmp_path):
    pytest.importorskip("torch")
    w.dfaust(tmp_path)
    dataset = prepare("dfaust", tmp_path)
    assert len(dataset.info.part_labels) == 20 and set(dataset.train.take(0).per_point.segments) == {9, 19}


@pytest.mark.parametrize("name", ["mcb", "shapenetpart"])
def test_a_tfds_builder_gives_the_parsers_shapes_and_can_be_trained_on(tmp_path, name, monkeypatch):
    pytest.importorskip("array_record")
    from tensorflow_datasets.core.utils import gcs_utils

    from composite_jax.data.tfds import CompositeShapes

    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", True)
    getattr(w, name)(tmp_path / "raw")
    direct, builder = (
        prepare(name, tmp_path / "raw"),
        CompositeShapes(name, tmp_path / "raw", points=64, data_dir=tmp_path),
    )
    builder.download_and_prepare()
    for record in builder.as_data_source("train"):
        expected = direct.train.take(direct.train.names.index(record["name"].decode()))
        np.testing.assert_array_equal(record["points"], expected.per_point.points)
    again = prepare("custom", builder.data_dir)
    assert (again.info.class_names, again.info.part_offsets) == (direct.info.class_names, direct.info.part_offsets)
    assert sorted(again.train.categories) == sorted(direct.train.categories)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["modelnet40", "scanobjectnn", "mcb", "protein:potentials", "shapenetpart", WITH_TORCH]
)
def test_each_config_trains(tmp_path, name):
    pytest.importorskip({"dfaust": "torch", "protein:potentials": "vtkmodules"}.get(name, "numpy"))
    getattr(w, name.partition(":")[0])(tmp_path / "data")
    config = cj.load_config(name)
    config.data.path = str(tmp_path / "data")
    config.train.update(epochs=1, batch_size=2)
    plan = make_plan(config, str(tmp_path / "run"))
    network = build_network(config.model, config.data.points, plan.info)
    assert jax.eval_shape(network.init, jax.random.key(0), plan.dataset.select(plan.roles >= 0).take([0, 1]))["params"]
    # Each config's own backbones are traced above. Compiling them takes minutes, so only the main one's are trained.
    stand_ins = {config.model.regular: TINY["tiny_regular"], config.model.invariant: TINY["tiny_invariant"]}
    run = cj.train(
        config, tmp_path / "run", None if name == "modelnet40" else {k: v for k, v in stand_ins.items() if k}
    )
    (record,) = records(run.workdir)
    assert record["step"] >= 2 and record["loss"] > 0 and run.results["so3"]["shapes"] > 0
