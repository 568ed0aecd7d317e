"""A user's own folder."""

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

import composite_jax as cj
from composite_jax.data.prepare import prepare_dataset
from composite_jax.data.preprocess import Preprocessor
from composite_jax.data.sources.folders import read_folder
from composite_jax.data.sources.source import Wanted
from composite_jax.data.splits import split_off_test
from tests.data import writers as w
from tests.support import blob


def meshes(root, *names):
    for seed, name in enumerate(names):
        w.write(root / name, w.off(w.stretched(seed)))
    return root


def labelled(path):
    source = read_folder(path, Wanted())
    own = split_off_test(source.train) if not source.test else (source.train, source.test)
    splits = dict(zip(("train", "test"), own, strict=True))
    return {
        e.name.rpartition("/")[2]: (source.class_names[e.label], name) for name, split in splits.items() for e in split
    }


@pytest.mark.parametrize("layout", ["{label}/{split}", "{split}/{label}", "export/{split}/{label}/more"])
def test_classes_and_splits_from_folders(tmp_path, layout):
    expected = {"a.off": ("nut", "train"), "b.OFF": ("nut", "test"), "c.off": ("träger", "train")}
    meshes(
        tmp_path, *(f"{layout.format(label=label, split=split)}/{name}" for name, (label, split) in expected.items())
    )
    for clutter in ("README.txt", "._a.off", ".git/x.off", "photo.jpg"):
        w.write(tmp_path / clutter, "?")
    assert labelled(tmp_path) == expected


def test_a_split_is_stratified_and_leaves_tiny_classes_in_training(tmp_path):
    sizes = {"many": 20, "some": 5, "one": 1}
    found = labelled(
        meshes(tmp_path, *(f"{label}/{label}{n}.off" for label, size in sizes.items() for n in range(size)))
    )
    assert sorted(label for label, split in found.values() if split == "test") == ["many"] * 4 + ["some"]


@hypothesis.given(
    separator=st.sampled_from([",", ";", "\t", ", "]),
    header=st.sampled_from([[], [["File", "Class"]], [["Parts, March"], [], ["name", "label"]]]),
    spelling=st.sampled_from(["{}.off", "{}", "meshes\\{}.OFF", "/elsewhere/meshes/{}.off"]),
    swapped=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
@hypothesis.settings(max_examples=80)
def test_a_label_table_reads_the_same_however_it_was_saved(
    tmp_path_factory, separator, header, spelling, swapped, encoding
):
    expected = {"a": "Träger, groß", "b": "007", "größe": "007"}
    root = meshes(tmp_path_factory.getbasetemp() / "table", *(f"meshes/{name}.off" for name in expected))
    table = [*header, *([spelling.format(name), label] for name, label in expected.items()), ["", ""]]
    text = w.rows(([f'"{cell}"' for cell in row[:: -1 if swapped else 1]] for row in table), separator)
    w.write(root / "labels.csv", text.replace("\n", "\r\n").encode(encoding))
    assert {name[:-4]: label for name, (label, _) in labelled(root).items()} == expected


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,colour,size\na,red,1\nb,blue,2\nx/c,red,1", "which column"),
        ("a,nut\nb,bolt\na,bolt", "both 'nut' and 'bolt'"),
        ("a,nut\nb,bolt\nc,nut", "Give its path"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, table, message):
    w.write(meshes(tmp_path, "a.off", "b.off", "x/c.off", "y/c.off") / "labels.csv", table)
    with pytest.raises(cj.InputError, match=message):
        labelled(tmp_path)


def test_a_folder_without_labels_says_how_to_give_them(tmp_path):
    with pytest.raises(cj.InputError, match="sub-folder per class"):
        labelled(meshes(tmp_path, "a.off", "b.off"))


def test_unreadable_files_are_listed_every_time(tmp_path, caplog):
    w.write(meshes(tmp_path, "nut/a.off", "bolt/b.off") / "nut/broken.off", "OFF\n9 9 0\n")
    for times in (1, 2):
        assert len(prepare_dataset("custom", str(tmp_path), Preprocessor(64)).train) == 2
        assert caplog.text.count("broken.off") == times


@pytest.mark.parametrize("way", ["named", "unnamed", "beside", "chosen"])
def test_labels_for_each_point(tmp_path, way):
    for seed in range(3):
        points = blob(seed)
        parts = np.where(points[:, 0] > 0, 300, 1)
        header = {"named": "x y z heat Label\n", "chosen": "x y z heat zone\n"}.get(way, "")
        columns = np.c_[points, points[:, 1], parts] if header else points if way == "beside" else np.c_[points, parts]
        w.write(tmp_path / f"{seed}.txt", header + w.rows(columns))
        if way == "beside":
            w.write(tmp_path / f"{seed}.seg", w.rows(parts[:, None]))
    dataset = prepare_dataset("custom", str(tmp_path), Preprocessor(64), part_labels="zone" if way == "chosen" else "")
    example = dataset.train.take(0)
    assert dataset.info.part_labels == [1, 300] and np.corrcoef(example["parts"], example["points"][:, 0])[0, 1] > 0.7


def test_an_intensity_column_does_not_turn_classes_into_parts(tmp_path):
    for name in ("nut", "bolt"):
        w.write(tmp_path / name / "scan.xyz", w.rows(np.c_[blob(0), np.arange(128) % 7]))
    assert read_folder(tmp_path, Wanted()).task == "classification"
