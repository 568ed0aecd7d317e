"""A bucket's stand-in is fsspec's store in memory."""

import shutil
import uuid

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import composite_jax as cj
from composite_jax.runs import buckets, layout
from composite_jax.runs.checkpoints import Checkpoints
from composite_jax.runs.reader import local_copy
from tests.support import TINY, blob, records, tiny_config

store = fsspec.filesystem("memory")


@pytest.fixture
def url(monkeypatch):
    monkeypatch.setattr(buckets, "SECONDS_PER_BEAT", 0.1)
    return f"memory://{uuid.uuid4().hex}/run"


@pytest.mark.slow
def test_a_run_in_a_bucket_resumes_and_loads(run, model, pack, url):
    store.pipe_file(f"{url}/notes.txt", b"mine")
    cj.train(tiny_config(pack, train__epochs=5), url, TINY)
    store.pipe_file(f"{url}/.heartbeat", b"of a trainer that was killed")
    finished = cj.train(tiny_config(pack), url, TINY)
    assert (finished.workdir, finished.results) == (url, run.results) and cj.evaluate(
        url, backbones=TINY
    ) == run.results
    np.testing.assert_array_equal(cj.load(url, TINY).predict(blob(0)), model.predict(blob(0)))
    with local_copy(url, (*layout.REPLACED, "notes.txt")) as folder:
        assert [line["loss"] for line in records(folder)] == [line["loss"] for line in records(run.workdir)]
        assert len(list(folder.glob("checkpoints/[0-9]*"))) <= 3 and (folder / "notes.txt").read_text() == "mine"


@pytest.mark.slow
def test_a_file_url_is_a_run_folder_too(run, model, pack, tmp_path, monkeypatch):
    monkeypatch.setattr("composite_jax.runs.writer._LEAST_PAUSE", 0.0)
    assert cj.train(tiny_config(pack), (tmp_path / "new/run").as_uri(), TINY).results == run.results
    assert len(list(tmp_path.glob("new/run/checkpoints/*"))) <= 3
    np.testing.assert_array_equal(cj.load(tmp_path / "new/run", TINY).predict(blob(0)), model.predict(blob(0)))


def test_a_second_trainer_is_refused_while_the_first_lives(url, tmp_path):
    first, second = (buckets.Mirror(url, tmp_path) for _ in range(2))
    with first.claimed(), pytest.raises(cj.InputError, match="Another process"), second.claimed():
        pass
    with second.claimed(), pytest.raises(cj.TrainingError, match="taken over"):
        first.push()


def test_a_push_that_breaks_off_anywhere_leaves_a_whole_checkpoint(url, tmp_path, monkeypatch):
    def save(step):
        with Checkpoints(tmp_path / "local", writing=True) as checkpoints:
            checkpoints.save(step, {"variables": {"w": np.full(2, step)}}, None)

    def and_check(change):
        def changed(self, path, *contents):
            change(self, path, *contents)
            if "checkpoints" in path:
                shutil.rmtree(tmp_path / "seen", ignore_errors=True)
                buckets.Mirror(url, tmp_path / "seen").pull(layout.REPLACED)
                with Checkpoints(tmp_path / "seen") as checkpoints:
                    steps = [int(folder.name) for folder in (tmp_path / "seen/checkpoints").iterdir()]
                    assert [checkpoints.variables(step)["w"][0] for step in steps] == steps
                    seen.append(sorted(steps))

        return changed

    mirror, seen = buckets.Mirror(url, tmp_path / "local"), []
    with mirror.claimed():
        save(1), mirror.push(), save(2), save(3)
        for name in ("pipe_file", "rm_file"):
            monkeypatch.setattr(MemoryFileSystem, name, and_check(getattr(MemoryFileSystem, name)))
        mirror.push()
    assert (seen[0], seen[-1]) == ([1], [2, 3])


@pytest.mark.parametrize(("place", "message"), [("memory://nothing", "not a run folder"), ("ftq://x", "Cannot use")])
def test_a_wrong_url_is_explained(place, message):
    with pytest.raises((cj.InputError, cj.TrainingError), match=message):
        cj.load(place)
