"""Preprocessing in worker processes, as on a machine with many cores."""

import os

import chex
import numpy as np
import pytest

from composite_jax.parallel import processes
from tests.support import blob, load, write_pack


@pytest.fixture
def many_cores(monkeypatch, tmp_path):
    def switch():
        monkeypatch.setattr(processes, "_FEWEST_CORES", 1)
        monkeypatch.setattr(processes, "_MOST_WORKERS", 1)
        monkeypatch.setattr(processes, "_ITEMS_PER_WORKER", 1)
        monkeypatch.setenv("COMPOSITE_JAX_CACHE", str(tmp_path / "cache"))

    return switch


def test_only_much_work_on_many_cores_goes_to_other_processes(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)
    assert [processes.worker_count(items) for items in (10, 1000, 10**6)] == [0, 4, 16]
    here, there = (set(processes.in_processes(lambda _: os.getpid(), range(20), workers)) for workers in (0, 2))
    assert here == {os.getpid()} and there and not here & there


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["pack", "text"])
def test_workers_prepare_the_same_data_set(many_cores, tmp_path, layout):
    if layout == "pack":
        write_pack(tmp_path / "data")
    else:
        for number in range(12):
            (folder := tmp_path / "data" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            np.savetxt(folder / f"{number}.xyz", blob(number)[: 128 if number else 2])
    in_threads = load(tmp_path / "data")
    many_cores()
    in_workers = load(tmp_path / "data")
    assert in_workers.columns.per_point.points.filename != in_threads.columns.per_point.points.filename
    chex.assert_trees_all_equal(in_workers.columns, in_threads.columns)
    assert in_workers.skipped == in_threads.skipped and len(in_workers.skipped) == (layout == "text")


@pytest.mark.slow
def test_workers_give_the_same_answers_errors_and_warnings(many_cores, model, tmp_path, caplog):
    clouds = [blob(0), tmp_path / "absent.xyz", blob(1, 40)]
    before = list(model.predict_each(clouds))
    warnings = caplog.messages
    caplog.clear()
    many_cores()
    after = list(model.predict_each(clouds))
    chex.assert_trees_all_equal(after[::2], before[::2])
    assert repr(after[1]) == repr(before[1]) and caplog.messages == warnings and "40 distinct" in warnings[0]
