"""One run, on one device, on four, and in two processes."""

import json
import re
import signal
from pathlib import Path

import jax
import pytest

from composite_jax.main import main
from tests.pods.jobs import finish, latest_step, started, wait_for_progress, wait_until
from tests.support import records, write_pack

pytestmark = pytest.mark.slow
LONG = ("--config.train.epochs=30", "--config.train.min_steps_per_epoch=40", "--config.train.checkpoint_minutes=0")


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    return write_pack(tmp_path_factory.mktemp("pack"), sizes=[("train", 36), ("test", 13)])


@pytest.fixture(scope="module")
def alone(pack, tmp_path_factory):
    finish(pack, workdir := tmp_path_factory.mktemp("alone") / "run", "--config.augment.rotation=none")
    return workdir


@pytest.mark.parametrize(("processes", "devices", "shard"), [(1, 4, False), (2, 1, False), (2, 2, True)])
def test_losses_and_scores_are_those_of_one_device(pack, alone, tmp_path, processes, devices, shard):
    flags = f"--config.train.shard_state={shard}", "--config.augment.rotation=none"
    logs = finish(pack, tmp_path / "run", *flags, processes=processes, devices=devices)
    assert f"on {processes * devices} x cpu" in logs[0] and "Test accuracy" in logs[0]
    assert not any("Train" in log or "Test" in log for log in logs[1:])
    losses = [line["loss"] for line in records(alone)]
    assert [line["loss"] for line in records(tmp_path / "run")] == pytest.approx(losses, abs=1e-4)
    assert abs(losses[0] - losses[-1]) > 0.01
    ours, theirs = (json.loads((run / "results.json").read_text())["none"] for run in (tmp_path / "run", alone))
    assert ours["shapes"] == 13 and ours["heads"] == theirs["heads"]
    assert ours["calibration_error"] == pytest.approx(theirs["calibration_error"], abs=1e-2)


def test_a_job_survives_losing_either_process_and_resumes_on_one(pack, tmp_path):
    workdir = tmp_path / "run"
    for victim in (1, 0):
        with started(pack, workdir, *LONG, processes=2) as job:
            wait_for_progress(workdir, job)
            assert listening(job[0]) and set(listening(job[0]) + listening(job[1])) == {"127.0.0.1"}
            job[victim].kill()
            assert job[1 - victim].wait(150) != 0
    with started(pack, workdir, *LONG, processes=2) as job:
        wait_for_progress(workdir, job)
        job[1].send_signal(signal.SIGTERM)
        assert [process.wait(60) for process in job] == [143, 143]
        assert f"saved step {latest_step(workdir):,}" in job[0].log.read_text()
    with started(pack, workdir, *LONG) as job:
        wait_for_progress(workdir, job)
        assert listening(job[0]) == []
        assert job[0].wait(300) == 0
    assert [line["step"] for line in records(workdir)] == list(range(40, 1201, 40))


def test_a_job_saves_although_its_coordinator_numbers_the_processes_otherwise(pack, tmp_path):
    as_on_a_tpu_pod = """
import jax
from jax._src.distributed import global_state
def initialize(*arguments, real=jax.distributed.initialize, **options):
    real(*arguments, **options)
    jax.devices()
    global_state.process_id = 1 - global_state.process_id
jax.distributed.initialize = initialize
"""
    finish(pack, tmp_path / "run", processes=2, prelude=as_on_a_tpu_pod)
    assert latest_step(tmp_path / "run") == records(tmp_path / "run")[-1]["step"]


def test_the_leaders_refusal_reaches_every_process(pack, alone):
    with started(pack, alone, "--config.seed=1", processes=2) as job:
        wait_until(lambda: None not in [process.poll() for process in job], [])
        assert all(process.returncode and "seed was 0 and is now 1" in process.log.read_text() for process in job)


def listening(process):
    """The addresses on which a process listens, from Linux's own tables."""
    sockets = {fd.readlink().name for fd in Path(f"/proc/{process.pid}/fd").iterdir() if fd.is_symlink()}
    rows = [line.split() for table in Path(f"/proc/{process.pid}/net").glob("tcp*") for line in table.open()]
    own = [row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]
    return ["127.0.0.1" if re.fullmatch("(0{16}FFFF0000)?0100007F", address) else address for address in own]


@pytest.mark.parametrize(("cluster", "method"), [("slurm", "slurm"), ("tpu", None)])
def test_a_named_cluster_is_left_to_jax(cluster, method, monkeypatch, capsys):
    def refuse(cluster_detection_method, local_device_ids):
        raise ValueError(f"asked for {cluster_detection_method}")

    monkeypatch.setattr(jax.distributed, "initialize", refuse)
    assert main(["--config=demo", f"--cluster={cluster}"]) == 1
    assert f"Could not join --cluster={cluster}: asked for {method}" in capsys.readouterr().err
