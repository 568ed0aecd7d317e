"""Which files of a folder are listed."""

import json
import os

import numpy as np
import pytest

from composite_jax.data.files import READERS
from composite_jax.data.sources.listing import list_folder
from composite_jax.storage.signatures import PLY_COMMENT
from tests.data import writers as w

RUN = json.dumps({"format_version": 2, "data": {"class_names": [], "digest": ""}})


def touch(root, *names):
    for name in names:
        w.write(root / name, "?")
    return root


def listed(root):
    shapes, others, notes = list_folder(root)
    shapes, others = ([file.relative_to(root).as_posix() for file in files] for files in (shapes, others))
    return shapes, others, " ".join(notes)


def test_shapes_are_told_from_pictures_prose_and_unknown_files(tmp_path):
    shapes = ["a/license_plate.txt", "a/x.OFF", "b/y.obj.gz"]
    others = ["README.txt", "a/photo.jpg", "b/z.sldprt", "b/z2.newformat"]
    touch(tmp_path, *shapes, *others, ".git/x.off", "a/._x.off", "__MACOSX/a/x.off", "~$labels.csv")
    assert listed(tmp_path) == (shapes, others, "Not used (of an unknown format): b/z.sldprt, b/z2.newformat.")


def test_every_readable_format_is_a_shape(tmp_path):
    shapes = sorted(f"part{ending}" for suffix in READERS for ending in (suffix, f"{suffix.upper()}.gz"))
    touch(tmp_path, *shapes, "part.bin", "scans/frame.bin")
    assert listed(tmp_path) == (
        shapes,
        ["part.bin", "scans/frame.bin"],
        "Not used (of an unknown format): scans/frame.bin.",
    )


def test_many_unused_files_are_counted(tmp_path):
    notes = listed(touch(tmp_path, *(f"{number}.sldprt" for number in range(100))))[2]
    assert "and 95 more" in notes and len(notes) < 150


def test_links_are_followed_but_never_twice(tmp_path):
    root = touch(tmp_path, "data/b/x.off", "data/c/y.off", "outside/d/z.off", "outside/stray.off") / "data"
    links = {"b/loop": "..", "c/loop": "..", "a": "b", "up": "..", "d": "../outside/d", "e": "d", "d/up": ".."}
    for name, target in (links | {"b/gone.off": "nowhere.off", "self": "self"}).items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe.off")
    shapes, others, notes = listed(root)
    assert (shapes, others) == (["b/x.off", "c/y.off", "d/z.off"], [])
    assert all(name in notes for name in ("b/gone.off", "self", "pipe.off", "b/loop"))


def test_what_we_wrote_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPOSITE_JAX_CACHE", str(tmp_path / "cache"))
    touch(tmp_path, "a/x.off", "a/run.json", "cache/prepared/x.npy", "runs/first/shapes.npz")
    w.write(tmp_path / "runs/first/run.json", RUN)
    w.write(tmp_path / "a/x.labelled.ply", f"ply\nformat ascii 1.0\n{PLY_COMMENT}\n")
    w.write(tmp_path / "answers.csv", "file,label,probability\na/x.off,a,0.9\n")
    np.savez(tmp_path / "vectors.npz", files=["x"], embeddings=[[0.0]])
    shapes, others, notes = listed(tmp_path)
    assert (shapes, others) == (["a/x.off"], ["a/run.json"])
    assert all(name in notes for name in ("answers.csv", "vectors.npz", "x.labelled.ply"))
    # An archive is unpacked inside the cache.
    assert listed(tmp_path / "cache/prepared")[0] == ["x.npy"]


@pytest.mark.parametrize("ours", ["shapes.npz", "checkpoints/3/data", "prepared/x.npy", "outputs/0a1b"])
def test_a_root_that_is_also_ours_loses_only_our_entries(tmp_path, monkeypatch, ours):
    monkeypatch.setenv("COMPOSITE_JAX_CACHE", str(tmp_path))
    w.write(touch(tmp_path, "a/shapes.npz", ours) / "run.json", RUN)
    assert listed(tmp_path) == (["a/shapes.npz"], [], "")
