"""What `auto` takes, on a card that is only claimed to be there."""

import logging
import sys

import jax
import numpy as np
import pytest

import composite_jax as cj
from composite_jax import geometry, models
from composite_jax.kernels import choice, verdicts
from composite_jax.training import devices
from tests.support import TINY, blob, tiny_config

WINS = verdicts.Verdict(True, True, "")


@pytest.fixture(autouse=True)
def h100(monkeypatch, tmp_path):
    monkeypatch.setenv("COMPOSITE_JAX_CACHE", str(tmp_path))
    monkeypatch.setattr(choice, "card", lambda: ("H100", 9.0))
    monkeypatch.setattr(choice, "agreed", set())
    monkeypatch.setattr(verdicts, "_TRIAL", [sys.executable, "-m", "tests.kernels.fake_trial"])
    yield
    verdicts.verdict.cache_clear()


@pytest.mark.parametrize(
    ("kind", "finding"),
    [
        ("right", "is right, and"),
        ("slower", "is right, and 0."),
        ("wrong", "gave wrong values"),
        ("crashing", "crashed"),
        ("hanging", "did not finish"),
    ],
)
def test_only_a_right_and_faster_kernel_is_taken_and_it_is_tried_once(kind, finding, monkeypatch, caplog):
    if kind == "hanging":
        monkeypatch.setattr(verdicts, "_MOST_SECONDS", 4)
    expected = "proven" if kind == "right" else "xla"
    with caplog.at_level(logging.INFO, "composite_jax"):
        assert choice.choose_implementation(kind, "auto") == expected
    assert finding in caplog.text

    verdicts.verdict.cache_clear()
    monkeypatch.setattr(verdicts, "_TRIAL", [sys.executable, "-c", "raise SystemExit(3)"])
    assert choice.choose_implementation(kind, "auto") == expected
    assert verdicts.verdict(kind, "another card").finding == "crashed with status 3"


@pytest.mark.parametrize("search", [lambda p: geometry.knn(p, p, 4), lambda p: geometry.farthest_point_sample(p, 4)])
def test_a_proven_kernel_runs_only_where_it_can(search, monkeypatch):
    def for_cuda(points):
        return jax.jit(lambda p: search(p)).trace(points).lower(lowering_platforms=("cuda",)).as_text()

    monkeypatch.setattr(choice, "verdict", lambda *_: WINS)
    on_cpu = search(blob(0))
    assert "mosaic_gpu" in for_cuda(blob(0))
    with choice.portable(True):
        assert "mosaic_gpu" not in for_cuda(blob(0))
        np.testing.assert_array_equal(on_cpu, search(blob(0)))


def test_sizes_beyond_a_proven_kernel_go_to_plain_jax(monkeypatch):
    monkeypatch.setattr(choice, "verdict", lambda *_: WINS)
    searches = jax.jit(lambda p: (geometry.farthest_point_sample(p, 4), geometry.knn(p[:4], p, 97)))
    assert "mosaic_gpu" not in searches.trace(blob(0, 9000)).lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"train__kernels": "pallas"}, "not a T4"), ({"train__precision": "bfloat16"}, "T4 cannot")],
)
def test_an_old_card_gets_a_message(changes, message, monkeypatch, pack, tmp_path):
    monkeypatch.setattr(choice, "card", lambda: ("T4", 7.5))
    assert choice.choose_implementation("right", "auto") == "xla"
    with pytest.raises(cj.InputError, match=message):
        cj.train(tiny_config(pack, **changes), tmp_path / "run", TINY)


def test_a_job_takes_only_the_kernels_that_win_on_every_process(monkeypatch):
    module, others = models.Composite(models.Head(2), TINY["tiny_regular"]), iter([(0, 0), (0, 1), (1, 1)])
    monkeypatch.setattr(choice, "verdict", lambda *_: WINS)
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(devices.cluster, "largest", lambda *own: np.maximum(own, next(others)))
    devices.settle_kernels("auto", module)
    assert [choice.choose_implementation(name, "auto") for name in ("farthest_point_sample", "knn")] == [
        "proven",
        "xla",
    ]
    with pytest.raises(cj.InputError, match="failed its trial"):
        devices.settle_kernels("pallas", module)
