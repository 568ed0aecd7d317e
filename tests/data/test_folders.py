"""A user's own folder: its classes, its splits and its label sheets."""

import json
import os
from pathlib import Path

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

import composite_jax as cj
from composite_jax.data.sources.folders import read_folder
from composite_jax.data.sources.source import Wanted
from tests.data import writers as w


def meshes(root, *names):
    for seed, name in enumerate(names):
        w.write(root / name, w.off(w.stretched(seed)))
    return root


def read(path, **wanted):
    return read_folder(path, Wanted(**wanted))


def labelled(path, **wanted):
    source = read(path, **wanted)
    splits = {"train": source.train, "val": source.validation, "test": source.test}
    return {Path(e.name).name: (source.class_names[e.label], name) for name, split in splits.items() for e in split}


def sheet(root, text, name="labels.csv"):
    w.write(root / name, text)
    return root


@pytest.mark.parametrize("layout", ["{label}/{split}", "{split}/{label}", "export/{split}/{label}/more"])
def test_classes_and_splits_from_folders(tmp_path, layout):
    expected = {"a.off": ("nut", "train"), "b.OFF": ("nut", "test"), "c.off": ("träger", "train")}
    meshes(
        tmp_path, *(f"{layout.format(label=label, split=split)}/{name}" for name, (label, split) in expected.items())
    )
    for clutter in ("README.txt", "._a.off", ".git/x.off", "photo.jpg"):
        w.write(tmp_path / clutter, "?")
    assert labelled(tmp_path) == expected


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


def test_order_and_groups_are_those_that_old_runs_were_split_by(tmp_path):
    names = ["B/z.off", "a/z.off", "a/sub/b.off"]
    source = read(meshes(tmp_path, *names))
    assert source.class_names == ["B", "a"]
    assert [(e.name, e.group) for e in source.train] == [(f"{tmp_path}/{n}", f"{tmp_path}/{n[:-4]}") for n in names]
    source = read(sheet(tmp_path, "a/z,x\nB/z,y\nb,x"))
    assert [e.name for e in source.train] == [f"{tmp_path}/{name}" for name in sorted(names)]


SPLIT_NAMES = [
    ("train", "val", "test"),
    ("training_set", "valid", "test_set"),
    ("Train Data", "DEV", "Testing"),
    ("trainset", "validation-data", "03_test"),
]


@pytest.mark.parametrize("names", SPLIT_NAMES)
@pytest.mark.parametrize("way", ["folders", "cells", "sheets", "lists"])
def test_the_usual_names_of_splits(tmp_path, names, way):
    expected = {f"{s}_{c}.off": (c, s) for s in ("train", "val", "test") for c in ("nut", "test_tube")}
    spelt = dict(zip(("train", "val", "test"), names, strict=True))
    layout = {"folders": "{split}/{label}/{file}", "lists": "{label}/{file}"}.get(way, "{file}")
    rows = [{"file": file, "label": label, "split": spelt[split]} for file, (label, split) in expected.items()]
    meshes(tmp_path, *(layout.format(**row) for row in rows))
    if way == "cells":
        sheet(tmp_path, w.rows((row.values() for row in rows), ","))
    for name in names if way in ("sheets", "lists") else ():
        own = [[row["file"], row["label"]][: 1 if way == "lists" else 2] for row in rows if row["split"] == name]
        sheet(tmp_path, w.rows(own, ","), f"{name}.csv")
    assert labelled(tmp_path) == expected


def test_validation_shapes_are_never_trained_on(tmp_path):
    source = read(meshes(tmp_path, "train/a/1.off", "train/b/2.off", "val/a/3.off"))
    assert (len(source.train), len(source.validation), len(source.test)) == (2, 1, 0)


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("train/a train/b eval/a", "in no split: eval/a"),
        ("trainval/a trainval/b test/a", "in no split: trainval/a"),
        ("a/train a/test b", "in no split: b"),
        ("train test .", "in no split: 2.off"),
        ("train car", "could be a class or a split"),
        ("valid invalid", "could be a class or a split"),
        ("train/train train/car test/car", "could be a class or a split"),
        ("train/a test/a train/b/test", "both test and train"),
        ("trainval/a holdout/a", "unclear whether .*holdout"),
        ("bolts_train/a bolts_test/b", "unclear whether"),
        ("train_cad/a test_real/a", "unclear whether"),
        ("a/myTrain a/myTest b/myTrain", "unclear whether"),
    ],
)
def test_ambiguous_folders_are_refused(tmp_path, folders, message):
    with pytest.raises(cj.InputError, match=message):
        read(meshes(tmp_path, *(f"{folder}/{number}.off" for number, folder in enumerate(folders.split()))))


@pytest.mark.parametrize("classes", [["test_tube", "train_wheel"], ["A", "a"], ["test_point", "trains", "valve"]])
def test_classes_that_only_resemble_splits_or_each_other(tmp_path, classes):
    assert read(meshes(tmp_path, *(f"{name}/1.off" for name in classes))).class_names == classes


def test_sheets_of_unclear_splits_are_refused(tmp_path):
    meshes(tmp_path, "a.off", "b.off", "c.off")
    with pytest.raises(cj.InputError, match=r"unclear whether .*bolts_test\.csv"):
        read(sheet(sheet(tmp_path, "a,nut\nb,bolt", "bolts_train.csv"), "c,nut", "bolts_test.csv"))


def test_a_sheet_can_name_a_class_train(tmp_path):
    root = sheet(meshes(tmp_path, "train/1.off", "train/2.off", "car/3.off"), "1.off,train\n2.off,train\n3.off,car")
    assert labelled(root) == {"1.off": ("train", "train"), "2.off": ("train", "train"), "3.off": ("car", "train")}


def test_a_class_is_one_however_each_split_spells_it(tmp_path):
    source = read(meshes(tmp_path, "train/a/1.off", "test/A/2.off", "train/\xe9/3.off", "test/E\u0301/4.off"))
    assert (source.class_names, [entry.label for entry in source.test]) == (["a", "\xe9"], [0, 1])


@pytest.mark.parametrize("header", ["file,label,split\n", "file,label,use\n", "\n"])
@pytest.mark.parametrize(("cell", "message"), [("", "blank"), ("tset", "'tset'"), ("holdout", "'holdout'")])
def test_an_odd_split_cell_is_named(tmp_path, header, cell, message):
    sheet(meshes(tmp_path, "a.off", "b.off", "c.off"), f"{header}a,nut,train\nb,bolt,{cell}\nc,nut,test")
    with pytest.raises(cj.InputError, match=f"row 3: the split of b is {message}"):
        read(tmp_path)


def test_a_sheet_may_not_contradict_the_folders(tmp_path):
    meshes(tmp_path, "train/nut/a.off", "train/bolt/b.off", "test/nut/c.off")
    assert labelled(sheet(tmp_path, "a,nut,train\nb,bolt,val\nc,nut,test"))["b.off"] == ("bolt", "val")
    with pytest.raises(cj.InputError, match=r"c\.off is marked for both test and train"):
        read(sheet(tmp_path, "a,nut,train\nb,bolt,train\nc,nut,train"))
    with pytest.raises(cj.InputError, match="another class's folder"):
        read(sheet(tmp_path, "a,nut\nb,bolt\nc,bolt"))
    assert labelled(tmp_path / "labels.csv")["c.off"] == ("bolt", "test")


def test_a_sheet_may_spell_a_class_in_several_ways(tmp_path):
    sheet(meshes(tmp_path, "a.off", "b.off", "c.off"), "a,hex nut\nb,Hex\xa0Nut\0\nc,bolt")
    assert read(tmp_path).class_names == ["bolt", "hex nut"]


def test_a_data_frames_index_is_neither_the_files_nor_the_classes(tmp_path):
    sheet(meshes(tmp_path, "0.off", "1.off", "2.off"), ",id,kind\n0,2,nut\n1,0,bolt\n2,1,bolt")
    assert {name: label for name, (label, _) in labelled(tmp_path).items()} == {
        "2.off": "nut",
        "0.off": "bolt",
        "1.off": "bolt",
    }


@pytest.mark.parametrize(
    ("header", "encoding"),
    [("file,label,probability", "utf-8"), ("file,label,probability", "utf-16"), ("probability,label,file", "utf-8")],
)
def test_predictions_are_never_labels(tmp_path, header, encoding):
    rows = [header.replace("file", f).replace("label", c).replace("probability", "0.9") for f, c in ("ay", "bx")]
    sheet(meshes(tmp_path, "x/a.off", "y/b.off"), "\n".join([header, *rows]).encode(encoding), "answers.csv")
    assert labelled(tmp_path) == {"a.off": ("x", "train"), "b.off": ("y", "train")}
    assert "answers.csv" in str(read(tmp_path).notes)
    with pytest.raises(cj.InputError, match="delete the probability column"):
        read(tmp_path / "answers.csv")


def test_runs_inside_the_data_are_no_class(tmp_path):
    description = {"format_version": 2, "data": {"class_names": [], "digest": ""}}
    w.write(meshes(tmp_path, "a/1.off", "b/2.off") / "runs/first/run.json", json.dumps(description))
    np.savez(tmp_path / "runs/first/shapes.npz", points=w.VERTICES)
    w.write(tmp_path / "runs/model.export", "?")
    assert read(tmp_path).class_names == ["a", "b"]


def test_a_link_to_the_parent_adds_no_shapes(tmp_path):
    (meshes(tmp_path, "a/1.off", "b/2.off") / "a/loop").symlink_to("..")
    assert len(read(tmp_path).train) == 2


@pytest.mark.parametrize(
    ("values", "overruled"),
    [
        ([f"{n}.25" for n in range(8)], False),
        ([f'"{n},5"' for n in range(8)], False),
        (["8.8", "10.9"] * 4, True),
        (range(100, 108), True),
        ([f"{n} mm" for n in range(8)], True),
    ],
)
def test_classes_that_look_like_measurements_are_refused(tmp_path, values, overruled):
    files = [f"p{number}.off" for number in range(8)]
    sheet(meshes(tmp_path, *files), w.rows(zip(files, values, strict=True), ","))
    with pytest.raises(cj.InputError, match="look like measurements") as refusal:
        read(tmp_path)
    assert ("--config.data.task=classification" in str(refusal.value)) == overruled
    if overruled:
        assert len(read(tmp_path, task="classification").train) == 8


@pytest.mark.parametrize(
    ("files", "given"),
    [("nut/*", ""), ("nut/*", "nut"), ("test/nut/*", ""), ("nut/test/*", "nut/test"), ("all/nut/off/*", "")],
)
def test_one_class_can_be_scored(tmp_path, files, given):
    meshes(tmp_path, *(files.replace("*", name) for name in ("a.off", "b.off")))
    source = read(tmp_path / given, task="classification")
    assert (source.class_names, len(source.train), source.task) == (["nut"], 2, "classification")


def test_files_that_are_not_used_are_named(tmp_path):
    meshes(tmp_path, "all/a/1.off", "all/b/2.off", "all/stray.off")
    for name in ("info.txt", "all/a/3.sldprt", "all/a/photo.png", "all/pictures/1.png", "all/b/lost.seg"):
        w.write(tmp_path / name, "?")
    source = read(tmp_path)
    notes = " ".join(source.notes)
    assert source.class_names == ["a", "b"] and "photo" not in notes
    assert [name for name in ("stray.off", "info.txt", "3.sldprt", "pictures", "lost.seg") if name not in notes] == []


def test_rows_and_files_that_do_not_meet_are_named(tmp_path):
    sheet(meshes(tmp_path, "a.off", "b.off", "c.off", "d.off"), "a,nut\nb,bolt\nc,#N/A\ngone,nut")
    source = read(tmp_path)
    assert source.class_names == ["bolt", "nut"] and "gone" in source.notes[0] and "c.off, d.off" in source.notes[1]


@pytest.mark.parametrize(
    ("shapes", "unknown", "table"),
    [
        ("a/1.off b/2.off", "gear/3.sldprt", ""),
        ("a/1.off", "gear/3.newformat", ""),
        ("all/train/a/1.off all/train/gear/2.off", "all/test/gear/3.sldprt", ""),
        ("p.off q.off", "r.sldprt", "p,a\nq,b\nr,gear"),
    ],
)
def test_a_class_of_unknown_files_is_an_error(tmp_path, shapes, unknown, table):
    w.write(meshes(tmp_path, *shapes.split()) / unknown, "?")
    with pytest.raises(cj.InputError, match="class gear has only files of an unknown format"):
        read(sheet(tmp_path, table) if table else tmp_path)


def test_a_class_folder_named_in_latin_1_is_refused(tmp_path):
    with pytest.raises(cj.InputError, match=r"tr\\xe4ger is not in UTF-8"):
        read(meshes(tmp_path, os.fsdecode(b"tr\xe4ger/1.off"), "nut/2.off"))


@pytest.mark.parametrize(
    ("encoding", "classes"),
    [
        ("gbk", "椅子 桌子"),
        ("shift_jis", "ボルト 歯車"),
        ("euc_kr", "의자 탁자"),
        ("cp1251", "вол лоб"),
        ("cp1250", "židle stůl"),
        ("cp1254", "dişli cıvata"),
        ("cp850", "Träger Hülse"),
        ("mac_roman", "Träger Stoß"),
    ],
)
def test_a_sheet_in_an_old_code_page_is_never_garbled(tmp_path, encoding, classes):
    text = "file,label\na.off,{}\nb.off,{}\n".format(*classes.split())
    assert read(sheet(meshes(tmp_path, "a.off", "b.off"), text)).class_names == sorted(classes.split())
    with pytest.raises(cj.InputError, match="UTF-8"):
        read(sheet(tmp_path, text.encode(encoding)))


def test_a_workbook_is_to_be_saved_as_csv(tmp_path):
    with pytest.raises(cj.InputError, match=r"save it as CSV.*labels\.xlsx"):
        read(sheet(meshes(tmp_path, "a.off", "b.off"), "PK", "labels.xlsx"))


@pytest.mark.parametrize(
    ("layout", "groups"),
    [
        ("{c}/{n}.{f}", 4),
        ("{c}/{f}/{n}.{f}", 4),
        ("{c}/from_{f}/{n}.{f}", 4),
        ("{f}/{c}/{n}.{f}", 4),
        ("{c}/{n}/model.{f}", 4),
        ("{c}/{n}{f}/model.obj", 8),
    ],
)
def test_one_part_in_several_formats_is_one_group(tmp_path, layout, groups):
    names = [layout.format(c=c, n=n, f=f) for c in "ab" for n in "pq" for f in ("off", "obj")]
    source = read(meshes(tmp_path, *names))
    assert (source.class_names, len({entry.group for entry in source.train})) == (["a", "b"], groups)


def test_a_name_without_suffix_labels_every_format(tmp_path):
    sheet(meshes(tmp_path, "off/a.off", "obj/a.obj", "off/b.off"), "a,nut\nb,bolt")
    assert [entry.label for entry in read(tmp_path).train] == [1, 1, 0]
