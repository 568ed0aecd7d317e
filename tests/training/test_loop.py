import dataclasses
import json
import shutil

import chex
import numpy as np
import pytest
from filelock import FileLock

import composite_jax as cj
from composite_jax.runs.checkpoints import Checkpoints
from composite_jax.training.stepper import Stepper
from tests.data.writers import rows, write
from tests.support import CLASSES, TINY, blob, last_variables, records, tiny_config, write_pack


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run.workdir, tmp_path / "copy")


def test_training_learns_and_records_every_epoch(run):
    lines = records(run.workdir)
    assert [(line["epoch"], line["step"]) for line in lines] == [(n, 3 * n) for n in range(1, 13)]
    assert lines[-1]["loss"] < 0.75 * lines[0]["loss"]
    assert run.results["none"]["accuracy"] > 0.9 and run.results["none"]["shapes"] == 12
    assert any(file.stat().st_size > 1000 for file in (run.workdir / "tensorboard").iterdir())
    assert "invariant head" in str(run)


def test_the_best_validation_epoch_and_the_latest_are_kept(run):
    best = max((line["validation_accuracy"], line["step"]) for line in records(run.workdir))[1]
    kept = {int(path.name) for path in (run.workdir / "checkpoints").glob("[0-9]*")}
    assert kept == {best, 33, 36}


def test_an_earlier_better_checkpoint_survives_restarts(tmp_path):
    for step, score in enumerate([0.2, 0.9, 0.5, 0.3, 0.4], 1):
        with Checkpoints(tmp_path, writing=True) as checkpoints:
            checkpoints.save(step, {"variables": {"w": np.full(2, step)}}, score)
    with Checkpoints(tmp_path) as checkpoints:
        assert (checkpoints.variables(checkpoints.best)["w"][0], checkpoints.latest) == (2, 5)


def test_evaluate_repeats_the_results_of_a_moved_run(run, copy):
    assert cj.evaluate(copy, backbones=TINY) == run.results == json.loads((copy / "results.json").read_text())


def test_evaluate_matches_classes_by_name(run, tmp_path):
    write_pack(tmp_path, classes=dict(reversed(CLASSES.items())))
    assert cj.evaluate(run.workdir, tmp_path, "none", TINY)["none"]["accuracy"] > 0.9
    write_pack(tmp_path, classes={"cube": (1, 1, 1)})
    with pytest.raises(cj.InputError, match="not trained on: cube"):
        cj.evaluate(run.workdir, tmp_path, "none", TINY)


def test_evaluate_scores_all_of_a_new_folder_that_has_no_split(run, tmp_path):
    for name in ("rod", "disc"):
        for seed in range(5):
            write(tmp_path / name / f"{seed}.xyz", rows(blob(seed, 96, CLASSES[name])))
    scores = cj.evaluate(run.workdir, tmp_path, "none", TINY)["none"]
    assert scores["shapes"] == 10 and scores["accuracy"] > 0.8


def test_a_resumed_run_equals_an_unbroken_one(run, pack, tmp_path):
    cj.train(tiny_config(pack, train__epochs=5), tmp_path, TINY)
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"epoch": 6, "step": 18, "loss": 9}\n{"epo')
    cj.train(tiny_config(pack), tmp_path, TINY)
    chex.assert_trees_all_equal(last_variables(tmp_path), last_variables(run.workdir))
    assert [line["loss"] for line in records(tmp_path)] == [line["loss"] for line in records(run.workdir)]


def test_a_finished_run_can_be_repeated_on_moved_data(run, pack, copy, tmp_path):
    moved = shutil.copytree(pack, tmp_path / "moved")
    assert cj.train(tiny_config(moved), copy, TINY).results == run.results
    assert records(copy) == records(run.workdir)
    assert json.loads((copy / "config.json").read_text())["data"]["path"] == str(moved)


@pytest.mark.parametrize(
    ("change", "message"), [({"seed": 1}, "seed was 0 and is now 1"), ({"train__epochs": 2}, "train.epochs was 12")]
)
def test_a_changed_config_is_refused(pack, copy, change, message):
    with pytest.raises(cj.InputError, match=message):
        cj.train(tiny_config(pack, **change), copy, TINY)


def test_changed_data_is_refused(copy, tmp_path):
    with pytest.raises(cj.InputError, match="not the ones it began with"):
        cj.train(tiny_config(write_pack(tmp_path / "other", seed=1)), copy, TINY)


def test_a_class_without_a_usable_shape_is_refused(tmp_path):
    for name, contents in {"ball": rows(blob(0)), "disc": rows(blob(1)), "rod": "1 2\n"}.items():
        write(tmp_path / "shapes" / name / "only.xyz", contents)
    with pytest.raises(cj.InputError, match=r"No shape of the class 'rod' is usable.*only\.xyz"):
        cj.train(tiny_config(tmp_path / "shapes"), tmp_path / "run", TINY)


def test_a_run_that_failed_at_once_can_be_corrected(pack, tmp_path):
    with pytest.raises(cj.InputError, match="Unknown train"):
        cj.train(tiny_config(pack, train__optimizer="adan"), tmp_path, TINY)
    cj.train(tiny_config(pack, train__epochs=1), tmp_path, TINY)
    assert len(records(tmp_path)) == 1


def test_a_second_trainer_is_refused(pack, copy):
    with FileLock(copy / ".lock"), pytest.raises(cj.InputError, match="Another process"):
        cj.train(tiny_config(pack), copy, TINY)


def test_a_non_finite_loss_stops_the_run_and_keeps_the_checkpoint(run, pack, copy, monkeypatch):
    real = Stepper.run

    def poisoned(self, state, split, *rest):
        columns = split.columns.with_points(points=np.full_like(split.columns.per_point.points, np.nan))
        return real(self, state, dataclasses.replace(split, columns=columns), *rest)

    monkeypatch.setattr(Stepper, "run", poisoned)
    with pytest.raises(cj.TrainingError, match="Non-finite loss in epoch 13"):
        cj.train(tiny_config(pack, train__epochs=14), copy, TINY)
    chex.assert_trees_all_equal(last_variables(copy), last_variables(run.workdir))
    assert records(copy) == records(run.workdir)


def test_a_newer_format_and_a_damaged_checkpoint_are_explained(copy):
    for file in (copy / "checkpoints").glob("*/variables/**/d/*"):
        file.write_bytes(b"damaged")
    with pytest.raises(cj.InputError, match="is damaged"):
        cj.load(copy, TINY)
    (copy / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(cj.InputError, match="Upgrade"):
        cj.load(copy, TINY)


def test_a_damaged_checkpoint_can_be_moved_away(run, pack, copy):
    for file in (copy / "checkpoints/36/optimizer").glob("**/d/*"):
        file.write_bytes(b"damaged")
    with pytest.raises(cj.InputError, match=r"checkpoints.36 is damaged"):
        cj.train(tiny_config(pack), copy, TINY)
    shutil.rmtree(copy / "checkpoints/36")
    cj.train(tiny_config(pack), copy, TINY)
    chex.assert_trees_all_equal(last_variables(copy), last_variables(run.workdir))


@pytest.mark.parametrize("gone", ["_CHECKPOINT_METADATA", "metrics/*", "variables/_METADATA", "commit_success.txt"])
def test_a_kill_while_an_old_checkpoint_is_being_removed_does_no_harm(tmp_path, gone):
    def save(*steps):
        with Checkpoints(tmp_path, writing=True) as checkpoints:
            for step in steps:
                checkpoints.save(step, {"variables": {"w": np.full(2, step)}}, step / 10)
            return checkpoints.variables(checkpoints.best)["w"][0]

    save(1, 2)
    for file in list((tmp_path / "checkpoints/1").glob(gone)):
        file.unlink()
    assert save() == 2 and save(3) == 3
