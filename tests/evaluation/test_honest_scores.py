"""`evaluate` never scores a run's training shapes unnoticed."""

import shutil

import numpy as np
import pytest

import composite_jax as cj
from tests.data import writers as w
from tests.support import CLASSES, TINY, blob, rotation, tiny_config


def scores(workdir, data=None):
    return cj.evaluate(workdir, data, "none", TINY)["none"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder of 45 shapes without splits, which was trained on from inside."""
    folder = tmp_path_factory.mktemp("shapes")
    for name, axes in CLASSES.items():
        for seed in range(15):
            w.write(folder / name / f"{seed}.xyz", w.rows(blob([len(name), seed], 96, axes)))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return folder, cj.train(tiny_config(".", train__epochs=1), backbones=TINY).workdir.resolve()


def test_a_run_inside_its_data_is_scored_and_resumed(trained, caplog):
    folder, workdir = trained
    caplog.set_level("INFO", "composite_jax")
    assert workdir.is_relative_to(folder) and cj.load(workdir, TINY).class_names == list(CLASSES)
    assert scores(workdir)["shapes"] == 9 and scores(workdir, folder) == scores(workdir)
    assert cj.train(tiny_config(folder, train__epochs=1), workdir, TINY).results["none"] == scores(workdir)
    assert "Preparing" not in caplog.text


def test_training_shapes_are_left_out_of_a_folder_that_has_grown(trained, tmp_path, caplog):
    folder, workdir = trained
    grown = shutil.copytree(folder, tmp_path / "grown")
    w.write(grown / "rod/new.xyz", w.rows(blob(99, 96, CLASSES["rod"])))
    assert scores(workdir, grown)["shapes"] == 10 and "Left out 36 of 46 shapes" in caplog.text


def test_a_runs_own_data_is_refused_once_it_has_changed(trained):
    folder, workdir = trained
    new = w.write(folder / "rod/new.xyz", w.rows(blob(99, 96, CLASSES["rod"])))
    try:
        with pytest.raises(cj.InputError, match="has changed, so its test shapes may have been trained on"):
            scores(workdir)
    finally:
        new.unlink()
    scores(workdir)  # The other tests find the cache as it was.


def test_turned_copies_of_training_shapes_are_known_without_the_data(run, pack, tmp_path):
    rods = np.load(pack / "train.npz")["points"][2::3]
    for number, points in enumerate(rods):
        w.write(tmp_path / f"rod/{number}.xyz", w.rows(points[::-1] @ rotation(number).T * 25.4))
    with pytest.raises(cj.InputError, match="trained on every shape"):
        scores(run.workdir, tmp_path)
    w.write(tmp_path / "rod/new.xyz", w.rows(blob(99, 96, CLASSES["rod"])))
    assert scores(run.workdir, tmp_path)["shapes"] == 1  # One class is enough.


def test_copies_in_a_test_split_are_counted_and_scored_apart(run, pack, tmp_path, caplog):
    changed = shutil.copytree(pack, tmp_path / "pack")
    train, test = (dict(np.load(pack / name)) for name in ("train.npz", "test.npz"))
    np.savez(changed / "test.npz", **test | {"points": np.concatenate([train["points"][:3], test["points"][3:]])})
    found = scores(run.workdir, changed)
    assert (found["shapes"], found["training_copies"], found["without_copies"]["shapes"]) == (12, 3, 9)
    assert "3 of the 12 test shapes are copies" in caplog.text and run.results["none"]["training_copies"] == 0
