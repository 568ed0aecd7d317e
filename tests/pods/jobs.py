"""The train command as real processes, on loopback only."""

import contextlib
import os
import socket
import subprocess
import sys
import time

from tests.support import ROOT


@contextlib.contextmanager
def started(pack, workdir, *flags, processes=1, devices=1, prelude=""):
    """The job's processes, which are killed at the end. Each one's messages are in its `log`."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        cluster = [f"--cluster=127.0.0.1:{free.getsockname()[1]}", f"--processes={processes}"]
    entry = ["-c", f"{prelude}\nfrom composite_jax.main import run; run()"] if prelude else ["-m", "composite_jax.main"]
    command = [sys.executable, *entry, "--config=tests/pods/tiny.py", f"--config.data.path={pack}", *flags]
    job = []
    for index in range(processes):
        log = workdir.with_name(f"{workdir.name}-{index}.log")
        own = [f"--workdir={workdir}", *([*cluster, f"--process={index}"] if processes > 1 else [])]
        with log.open("w") as file:
            environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)}
            job.append(subprocess.Popen([*command, *own], cwd=ROOT, env=environment, stdout=file, stderr=file))
        job[-1].log = log
    try:
        yield job
    finally:
        for process in job:
            process.kill()
            process.wait()


def finish(*arguments, **options):
    """Runs a job to a successful end, and returns each process's messages."""
    with started(*arguments, **options) as job:
        assert [process.wait(400) for process in job] == [0] * len(job), [p.log.read_text()[-2000:] for p in job]
        return [process.log.read_text() for process in job]


def latest_step(workdir):
    return max((int(path.name) for path in workdir.glob("checkpoints/*") if path.name.isdigit()), default=0)


def wait_until(condition, job):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline and all(p.poll() is None for p in job), job[0].log.read_text()[-2000:]
        time.sleep(0.01)


def wait_for_progress(workdir, job):
    before = latest_step(workdir)
    wait_until(lambda: latest_step(workdir) > before, job)
