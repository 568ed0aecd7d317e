"""A trainer's hold on its run folder. Every process calls the same methods, and the leader does the work."""

import contextlib
import functools
import hashlib
import math
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from filelock import FileLock, Timeout
from flax import serialization
from ml_collections import ConfigDict

from composite_jax.answers import any_pose
from composite_jax.data.dataset import DataInfo
from composite_jax.errors import InputError, TrainingError
from composite_jax.parallel import cluster
from composite_jax.runs import buckets, run_folder
from composite_jax.runs.checkpoints import Checkpoints, Contents
from composite_jax.runs.metric_log import MetricWriter
from composite_jax.storage.paths import cache_root

P = ParamSpec("P")
T = TypeVar("T")
_OURS = ("config.json", "metrics.jsonl", "results.json", "report.html", any_pose.FILE, "checkpoints/")
_LEAST_PAUSE, _PAUSE_PER_SECOND_WRITING = 4.0, 10


def _on_leader(method: Callable[Concatenate["RunWriter", P], T]) -> Callable[Concatenate["RunWriter", P], T]:
    @functools.wraps(method)
    def shared(self: "RunWriter", /, *args: P.args, **kwargs: P.kwargs) -> T:
        def explained() -> T:
            try:
                return method(self, *args, **kwargs)
            except OSError as error:
                raise TrainingError(
                    f"Could not write to {self.folder} ({error.strerror or error}). Its checkpoints are intact, and "
                    "the same command resumes from them."
                ) from error

        return cluster.from_leader(explained)

    return shared


class RunWriter(contextlib.ExitStack):
    """`folder` is the run folder, or the local copy of one in a bucket."""

    def __init__(self, workdir: str, config: ConfigDict, info: DataInfo) -> None:
        super().__init__()
        self.workdir, self.folder, self._config, self._info = workdir, Path(workdir), config, info
        self._mirror: buckets.Mirror | None = None
        self._metrics: MetricWriter | None = None
        self._waiting: dict[str, tuple[int, Contents, float | None]] = {}
        self._last_write, self._pause = -math.inf, _LEAST_PAUSE

    @_on_leader
    def open(self) -> Contents | None:
        """Claims the folder, and returns its latest checkpoint, if any, with the `step`."""
        if buckets.is_bucket(self.workdir):
            self._copy_from_bucket()
        else:
            self.folder.mkdir(parents=True, exist_ok=True)
        in_the_way = [name for name in _OURS if any(self.folder.glob(name.replace("/", "/*")))]
        if in_the_way and not (self.folder / "run.json").exists():
            raise InputError(f"{self.workdir} is no run, and training would overwrite its files. Use a new --workdir.")
        self._lock(self.folder / ".lock")
        run_folder.check_resumable(self.folder, self._config, self._info)
        self._checkpoints = self.enter_context(Checkpoints(self.folder, writing=True))
        self.callback(self._write_waiting)
        step = self._checkpoints.latest
        self._first_step, self._opened = step or 0, time.monotonic()
        return None if step is None else self._checkpoints.contents(step) | {"step": step}

    @property
    def overdue(self) -> bool:
        """On the leader, whether it is time for a checkpoint in mid-epoch."""
        minutes = self._config.train.checkpoint_minutes
        return cluster.is_leader() and time.monotonic() - max(self._last_write, self._opened) > 60 * minutes

    @_on_leader
    def save(
        self, step: int, contents: Contents, record: dict[str, float] | None, score: float | None, now: bool
    ) -> None:
        """Adds an epoch's `record`, and a checkpoint.

        Short epochs would spend their time here, so unless it is wanted `now`, a checkpoint may wait for a later one
        or for the end. The best and the latest are never dropped.
        """
        if self._metrics is None:
            # Only now is there a run to protect: settings that fail at once can simply be corrected.
            run_folder.describe_run(self.folder, self._config, self._info)
            self._metrics = self.enter_context(MetricWriter(self.folder, self._first_step))
        if record:
            self._metrics.write(record)
        self._waiting["latest"] = step, contents, score
        if score is not None and ("best" not in self._waiting or score >= (self._waiting["best"][2] or 0)):
            self._waiting["best"] = self._waiting["latest"]
        if now or time.monotonic() - self._last_write > self._pause:
            self._write_waiting()

    @_on_leader
    def flush(self) -> None:
        self._write_waiting()

    def best_model(self) -> tuple[Any, any_pose.AnyPose | None]:
        """The best checkpoint's variables, and its default head if that has been fitted."""
        variables, head = self._read_best()
        return variables, head and any_pose.from_state(head)

    @_on_leader
    def add_head(self, head: any_pose.AnyPose) -> None:
        any_pose.write_any_pose(self.folder, self._checkpoints.best, head)

    @_on_leader
    def finish(self, write_report: Callable[[Path], None], results: dict) -> None:
        """The results come last, and mark a finished run."""
        run_folder.describe_run(self.folder, self._config, self._info)  # The data may have moved.
        write_report(self.folder)
        run_folder.write_json(self.folder / "results.json", results)
        if self._mirror:
            self._mirror.push()

    @_on_leader
    def _read_best(self) -> list:
        head = any_pose.read_any_pose(self.folder, self._checkpoints.best)
        return [self._checkpoints.variables(self._checkpoints.best), serialization.to_state_dict(head)]

    def _write_waiting(self) -> None:
        waiting, self._waiting = {entry[0]: entry[1:] for entry in self._waiting.values()}, {}
        if not waiting:
            return
        started = time.monotonic()
        for step in sorted(waiting):
            self._checkpoints.save(step, *waiting[step])
        if self._mirror:
            self._mirror.push()
        self._last_write = time.monotonic()
        self._pause = max(_LEAST_PAUSE, _PAUSE_PER_SECOND_WRITING * (self._last_write - started))

    def _lock(self, file: Path) -> None:
        """The system releases it when the process ends, however it ends."""
        try:
            self.enter_context(FileLock(file).acquire(blocking=False))
        except Timeout:
            message = f"Another process is training in {self.workdir}. Wait for it, or use a new --workdir."
            raise InputError(message) from None

    def _copy_from_bucket(self) -> None:
        home = cache_root() / "buckets" / hashlib.sha256(self.workdir.encode()).hexdigest()[:16]
        self.folder = home / Path(self.workdir).name
        home.mkdir(parents=True, exist_ok=True)
        self._lock(home.with_suffix(".lock"))
        shutil.rmtree(home)  # What a killed trainer left.
        self.folder.mkdir(parents=True)
        self.callback(shutil.rmtree, home)
        self._mirror = buckets.Mirror(self.workdir, self.folder)
        self.enter_context(self._mirror.claimed())
        self._mirror.pull((*_OURS, "run.json"))
