"""A trainer's hold on its run folder. Every process calls the same methods, and the leader does the work."""

import contextlib
import functools
import hashlib
import math
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, NamedTuple

import numpy as np
from filelock import Timeout
from flax import serialization

from composite_jax.errors import InputError, TrainingError
from composite_jax.parallel import cluster
from composite_jax.runs import buckets, layout
from composite_jax.runs.checkpoints import Checkpoints, Contents, steps_to_keep
from composite_jax.runs.metric_log import MetricWriter, read_metrics
from composite_jax.runs.reader import StoredWeights, read_weights
from composite_jax.runs.record import RunRecord, has_record, write_json, write_record
from composite_jax.storage.locks import locked
from composite_jax.storage.paths import cache_root, replace_bytes, replace_text

_LEAST_PAUSE, _PAUSE_PER_SECOND_WRITING = 4.0, 10


class _Waiting(NamedTuple):
    contents: Contents
    score: float | None


def check_workdir(folder: Path, name: str) -> None:
    """Refuses a folder that is no run and holds anything that training would replace. `name` is for the message."""
    if folder.is_file():
        raise InputError(f"{name} is a file, not a run folder. Use a new --workdir.")
    if layout.is_run_folder(folder):
        return
    for path in (folder / entry for entry in layout.REPLACED):
        if path.is_file() or any(path.glob("*")):
            raise InputError(f"{name} is no run, and training would overwrite its {path.name}. Use a new --workdir.")


def _on_leader[**P, T](method: Callable[Concatenate[RunWriter, P], T]) -> Callable[Concatenate[RunWriter, P], T]:
    @functools.wraps(method)
    def shared(self: RunWriter, /, *args: P.args, **kwargs: P.kwargs) -> T:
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
    """The only writer of a run folder. `folder` is that folder, or the local copy of one in a bucket.

    `record` and `shapes` describe the run. `resumes` says whether they were worked out from a run that is there.
    """

    def __init__(self, workdir: str, record: RunRecord, shapes: dict[str, np.ndarray], resumes: bool) -> None:
        super().__init__()
        self.workdir, self.folder = workdir, Path(workdir)
        self._record, self._shapes, self._resumes = record, shapes, resumes
        self._mirror: buckets.Mirror | None = None
        self._metrics: MetricWriter | None = None
        self._waiting: dict[int, _Waiting] = {}
        self._last_write, self._pause = -math.inf, _LEAST_PAUSE

    @_on_leader
    def open(self) -> Contents | None:
        """Claims the folder, and returns its latest checkpoint, if any, with the `step`."""
        if buckets.is_bucket(self.workdir):
            self._copy_from_bucket()
        else:
            self.folder.mkdir(parents=True, exist_ok=True)
        check_workdir(self.folder, self.workdir)
        self._lock(self.folder / layout.LOCK)
        if has_record(self.folder) != self._resumes:
            raise InputError(f"Another process has just changed {self.workdir}. Repeat the command.")
        self._checkpoints = self.enter_context(Checkpoints(self.folder, writing=True))
        self.callback(self._write_waiting)
        step = self._checkpoints.latest
        self._first_step, self._opened = step or 0, time.monotonic()
        return None if step is None else self._checkpoints.contents(step) | {"step": step}

    @property
    def overdue(self) -> bool:
        """Says, on the leader, whether it is time for a checkpoint in mid-epoch."""
        minutes = self._record.settings["train.checkpoint_minutes"]
        return cluster.is_leader() and time.monotonic() - max(self._last_write, self._opened) > 60 * minutes

    @_on_leader
    def save(
        self, step: int, contents: Contents, record: dict[str, float] | None, score: float | None, now: bool
    ) -> None:
        """Adds an epoch's `record`, and a checkpoint.

        Short epochs would spend their time here, so unless it is wanted `now`, a checkpoint may wait for a later one
        or for the end. Those that a run keeps are never dropped.
        """
        if self._metrics is None:
            # Only now is there a run to protect: settings that fail at once can simply be corrected.
            write_record(self.folder, self._record, self._shapes)
            self._metrics = self.enter_context(MetricWriter(self.folder, self._first_step))
        if record:
            self._metrics.write(record)
        self._waiting[step] = _Waiting(contents, score)
        kept = steps_to_keep({step: waiting.score for step, waiting in self._waiting.items()})
        self._waiting = {step: self._waiting[step] for step in sorted(kept)}
        if now or time.monotonic() - self._last_write > self._pause:
            self._write_waiting()

    @_on_leader
    def flush(self) -> None:
        self._write_waiting()

    def best_weights(self) -> StoredWeights:
        return StoredWeights(**self._read_best())

    @_on_leader
    def add_any_pose(self, head: Any, known: Any) -> None:
        """Stores the default head and the known shapes, with the step of the checkpoint that they belong to."""
        stored = {"step": self._checkpoints.best, "head": head, "known": known}
        replace_bytes(self.folder / layout.POSE_HEAD, serialization.to_bytes(stored))

    @_on_leader
    def finish(self, report: Callable[[str, list[dict[str, float]]], str], results: dict) -> None:
        """Writes the page that `report` makes of the run's name and epochs, and last the results, as the end mark."""
        write_record(self.folder, self._record, self._shapes)  # The data may have moved.
        replace_text(self.folder / layout.REPORT, report(self.folder.resolve().name, read_metrics(self.folder)))
        write_json(self.folder / layout.RESULTS, results)
        if self._mirror:
            self._mirror.push()

    @_on_leader
    def _read_best(self) -> dict[str, Any]:
        return read_weights(self.folder, self._checkpoints)._asdict()

    def _write_waiting(self) -> None:
        waiting, self._waiting = self._waiting, {}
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
        try:
            self.enter_context(locked(file, wait=False))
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
        self._mirror.pull(layout.REPLACED)
