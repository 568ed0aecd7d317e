"""Kills, signals and a full disk. `$COMPOSITE_JAX_KILLS` sets how often the run is killed."""

import os
import random
import signal
import time

import chex
import pytest

from tests.pods.jobs import finish, latest_step, started, wait_for_progress
from tests.support import last_variables, records, write_pack

pytestmark = pytest.mark.slow
KILLS = int(os.environ.get("COMPOSITE_JAX_KILLS", "4"))
FLAGS = (
    f"--config.train.epochs={4 + 3 * KILLS}",
    "--config.train.min_steps_per_epoch=100",
    "--config.train.checkpoint_minutes=0",
    "--config.train.optimizer=adamw",
)


@pytest.fixture(scope="module")
def unbroken(pack, tmp_path_factory):
    finish(pack, workdir := tmp_path_factory.mktemp("unbroken") / "run", *FLAGS)
    return workdir


def assert_ends_as_unbroken(pack, workdir, unbroken):
    finish(pack, workdir, *FLAGS)
    chex.assert_trees_all_equal(last_variables(workdir), last_variables(unbroken))
    ours, theirs = ([line | {"seconds": 0} for line in records(run)] for run in (workdir, unbroken))
    assert ours == theirs
    assert (workdir / "results.json").read_text() == (unbroken / "results.json").read_text()


def test_a_run_that_is_killed_at_random_ends_with_the_same_bits(pack, unbroken, tmp_path):
    workdir, moments, in_saves = tmp_path / "run", random.Random(0), 0
    for _ in range(KILLS):
        with started(pack, workdir, *FLAGS) as job:
            wait_for_progress(workdir, job)
            time.sleep(moments.uniform(0, 0.5))
            job[0].kill()
            assert job[0].wait() == -signal.SIGKILL
        in_saves += any(workdir.glob("checkpoints/*tmp*"))
    print(f"{in_saves} of {KILLS} kills left an unfinished save.")
    assert_ends_as_unbroken(pack, workdir, unbroken)


def test_signals_save_and_a_full_disk_loses_nothing(pack, unbroken, tmp_path):
    workdir = tmp_path / "run"
    for number in (signal.SIGTERM, signal.SIGINT):
        with started(pack, workdir, *FLAGS, "--config.train.checkpoint_minutes=5") as job:
            wait_for_progress(workdir, job)
            job[0].send_signal(number)
            assert job[0].wait(60) == 128 + number
            assert f"saved step {latest_step(workdir):,}" in job[0].log.read_text()
    before = latest_step(workdir)
    with started(pack, workdir, *FLAGS, prelude=file_size_limit(4000)) as job:
        assert job[0].wait(300) == 1
        assert "the same command resumes" in job[0].log.read_text().splitlines()[-1]
    assert latest_step(workdir) == before
    assert_ends_as_unbroken(pack, workdir, unbroken)


def test_a_full_cache_is_explained(tmp_path):
    with started(write_pack(tmp_path / "pack"), tmp_path / "run", prelude=file_size_limit(9000)) as job:
        assert job[0].wait(300) == 1 and "is full" in job[0].log.read_text()


def file_size_limit(size):
    """Writes beyond it fail as on a full disk. The compiler's cache is spared."""
    return (
        "import jax, resource; jax.config.update('jax_persistent_cache_min_entry_size_bytes', 2**40);"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"
    )
