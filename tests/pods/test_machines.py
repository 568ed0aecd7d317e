"""What differs between the machines of a cluster, acted out on one."""

import errno
import fcntl
import os
import socket

import filelock
import jax
import pytest

from composite_jax.data import loading
from composite_jax.data.preprocess import Preprocessor
from composite_jax.parallel import cluster, gpus
from composite_jax.storage import locks
from composite_jax.training.devices import check_devices
from tests.support import python, tiny_config, write_pack

SLURM = {"SLURM_NODEID": "2", "SLURM_LOCALID": "1", "SLURM_STEP_TASKS_PER_NODE": "4(x2),2"}


@pytest.mark.parametrize(
    ("visible", "environment", "expected"),
    [
        (4, SLURM | {"SLURM_LOCALID": "0", "SLURM_STEP_TASKS_PER_NODE": "1(x3)"}, [0, 1, 2, 3]),
        (4, SLURM, [2, 3]),
        (1, SLURM, [0]),
        (2, SLURM | {"SLURM_GPUS_PER_TASK": "2"}, [0, 1]),
        (4, {"OMPI_COMM_WORLD_LOCAL_RANK": "2", "OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, [2]),
        (4, SLURM | {"JAX_LOCAL_DEVICE_IDS": "3"}, None),
        (0, SLURM, None),
        (4, {}, None),
    ],
)
def test_each_process_gets_its_share_of_the_gpus(visible, environment, expected, monkeypatch):
    monkeypatch.setattr(gpus, "visible_gpus", lambda: visible)
    monkeypatch.setattr(os, "environ", environment)
    assert gpus.own_gpus() == expected


@pytest.mark.parametrize(
    ("host", "address", "is_local", "listens_there"),
    [
        ("127.0.0.1", "127.0.0.1", True, True),
        ("localhost", "127.0.0.1", True, True),
        ("node1", "10.0.0.5", True, True),
        ("node1", "127.0.1.1", True, False),
        ("service", "10.96.0.9", False, False),
    ],
)
def test_process_0_listens_where_the_others_can_reach_it(host, address, is_local, listens_there, monkeypatch):
    def create_server(*_, **__):
        if not is_local:
            raise OSError(errno.EADDRNOTAVAIL, "not this machine's")
        return socket.socket()

    asked = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [(socket.AF_INET, 0, 0, "", (address, 0))])
    monkeypatch.setattr(socket, "create_server", create_server)
    monkeypatch.setattr(
        jax.distributed, "initialize", lambda *_, **given: asked.append(given["coordinator_bind_address"])
    )
    for _ in range(2):
        with cluster.joined(f"{host}:9", "2", "0"):
            monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", "127.0.0.1:9")
    assert asked == [f"{host}:9" if listens_there else None, None]


@pytest.mark.parametrize(("processes", "platform", "cached"), [(2, "gpu", False), (1, "gpu", True), (2, "tpu", True)])
def test_gpu_nodes_all_compile_for_themselves(processes, platform, cached, monkeypatch):
    changed = {}
    monkeypatch.setattr(jax, "process_count", lambda: processes)
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    monkeypatch.setattr(jax.config, "update", changed.__setitem__)
    check_devices(tiny_config("").train)
    assert changed.get("jax_enable_compilation_cache", True) == cached


def test_a_node_with_its_own_copy_of_the_data_leaves_a_shared_cache_alone(tmp_path):
    request = loading.DataRequest("custom", str(write_pack(tmp_path)), Preprocessor(64, "auto"))
    leaders, stamp = loading.load_dataset(request).columns.per_point.points, loading.data_stamp(request)
    written = os.stat(leaders.filename).st_mtime_ns  # noqa: PTH116
    os.utime(tmp_path / "train.npz", (0, 0))
    for given, kept in ((stamp, True), (None, False)):
        loading.load_dataset(request, given)
        assert (os.stat(leaders.filename).st_mtime_ns == written) == kept  # noqa: PTH116


def test_without_flock_a_living_holder_keeps_its_lock_and_one_killed_on_another_host_does_not(tmp_path, monkeypatch):
    def missing(*_):
        raise OSError(errno.ENOSYS, "no flock here")

    monkeypatch.setattr(fcntl, "flock", missing)
    monkeypatch.setattr(locks, "_LEASE_SECONDS", 1.0)
    with locks.locked(tmp_path / "lock", wait=False):
        left_behind = (tmp_path / "lock.lease").read_text()
        with pytest.raises(filelock.Timeout), locks.locked(tmp_path / "lock", wait=False):
            pass
    assert socket.gethostname() in left_behind
    (tmp_path / "lock.lease").write_text(left_behind.replace(socket.gethostname(), "elsewhere"))
    with locks.locked(tmp_path / "lock", wait=False):
        assert "elsewhere" not in (tmp_path / "lock.lease").read_text()


@pytest.mark.parametrize(("platforms", "warns"), [("", True), ("cpu", False)])
def test_an_unused_gpu_is_mentioned_unless_the_cpu_was_asked_for(platforms, warns):
    program = (
        "import jax; from composite_jax.parallel import gpus; jax.default_backend = lambda: 'cpu'; "
        "gpus.visible_gpus = lambda: 1; gpus.mention_unused_gpu()"
    )
    result = python("-c", program, JAX_PLATFORMS=platforms)
    assert result.returncode == 0 and ("driver 580" in result.stderr) == warns
