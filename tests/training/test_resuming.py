"""A later version's defaults and recipes never alter a run."""

import pytest

import composite_jax as cj
from composite_jax import config, recipes
from composite_jax.runs.migrations import migrate
from composite_jax.runs.record import RunRecord
from composite_jax.runs.resuming import resumed_settings
from tests.support import TINY, tiny_config


def demo(**overrides):
    """The settings and the chosen keys of a command."""
    settings = cj.load_config("demo")
    settings.train.update(overrides)
    return config.flatten(settings), config.chosen_settings(settings)


@pytest.fixture(params=["format 3", "format 2"])
def earlier(request, monkeypatch):
    """A run with a chosen batch size, after which a recipe and a default have changed."""
    settings, chosen = demo(batch_size=8)
    if request.param == "format 2":
        settings |= recipes.SMALL | {"train.batch_size": 8, "train.epochs": settings["train.epochs"]}  # As it was then.
        description, settings = migrate({"format_version": 2, "data": {"part_offsets": []}}, settings)
        chosen = description["chosen"]
    monkeypatch.setitem(recipes.SMALL_FOR_SCANS, "train.learning_rate", 0.5)
    monkeypatch.setitem(config._DEFAULTS["train"], "clip_norm", 7.0)
    return RunRecord(settings, chosen, {"task": "classification"})


def test_the_same_command_goes_on_with_the_runs_own_settings(earlier):
    asked, chosen = demo(batch_size=8)
    assert (asked["train.learning_rate"], asked["train.clip_norm"]) == (0.5, 7.0)
    assert resumed_settings("run", earlier, asked, chosen) == earlier.settings


@pytest.mark.parametrize(("overrides", "key"), [({}, "batch_size"), ({"batch_size": 8, "clip_norm": 1.0}, "clip_norm")])
def test_another_command_is_refused(earlier, overrides, key):
    with pytest.raises(cj.InputError, match=f"holds another run: train.{key} was"):
        resumed_settings("run", earlier, *demo(**overrides))


def test_a_validation_that_fails_does_not_lose_the_epoch(pack, tmp_path, monkeypatch):
    def out_of_memory(*_):
        raise MemoryError

    monkeypatch.setattr("composite_jax.evaluation.evaluator.Evaluator.__call__", out_of_memory)
    with pytest.raises(MemoryError):
        cj.train(tiny_config(pack), tmp_path, TINY)
    assert [path.name for path in tmp_path.glob("checkpoints/*")] == ["2"]  # An epoch has three steps.
