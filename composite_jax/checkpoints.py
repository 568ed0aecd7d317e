"""A run's best and latest checkpoints, through Orbax."""

import contextlib
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from orbax.checkpoint import v1 as ocp

from composite_jax.errors import InputError

_SECONDS_BETWEEN_WRITES = 4.0


class Checkpoints:
    """Checkpoints by step. Each holds `variables` and `optimizer`, as host arrays that suit any device count."""

    def __init__(self, workdir: Path, *, writing: bool = False) -> None:
        self._waiting: dict[str, tuple[int, Any, float | None]] = {}
        self._last_write = -math.inf
        self._folder = workdir.absolute() / "checkpoints"
        if not (writing or self._folder.is_dir()):
            raise InputError(f"{workdir} has no checkpoints. Train for at least one epoch first.")
        policies = ocp.training.preservation_policies
        best = policies.BestN(get_metric_fn=lambda m: m["score"], n=1, keep_checkpoints_without_metrics=False)
        self._checkpointer = ocp.training.Checkpointer(
            self._folder,
            preservation_policy=policies.AnyPreservationPolicy([policies.LatestN(1), best]),
            cleanup_tmp_directories=writing,
        )

    def __enter__(self) -> "Checkpoints":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.flush()
        finally:
            self._checkpointer.close()

    @property
    def latest(self) -> int | None:
        return max((checkpoint.step for checkpoint in self._checkpointer.checkpoints), default=None)

    @property
    def best(self) -> int:
        """The step with the highest validation score, the later one on a tie; without scores, the latest."""
        if self.latest is None:
            raise InputError(f"{self._folder.parent} has no checkpoints. Train for at least one epoch first.")
        scored = [(c.metrics["score"], c.step) for c in self._checkpointer.checkpoints if isinstance(c.metrics, dict)]
        return max(scored)[1] if scored else self.latest

    def save(self, step: int, variables: Any, optimizer: Any, score: float | None) -> None:
        """Writes now or, if the last write was moments ago, with a later one or on leaving the context.

        Very short epochs would otherwise spend most of their time here. The best and the latest are never dropped.
        """
        # Optax's state is stored as its leaves, since its containers' names are no stable format.
        contents = {"variables": variables, "optimizer": {"leaves": jax.tree.leaves(optimizer)}}
        self._waiting["latest"] = step, jax.tree.map(np.array, contents), score
        if score is not None and ("best" not in self._waiting or score >= (self._waiting["best"][2] or 0)):
            self._waiting["best"] = self._waiting["latest"]
        if time.monotonic() - self._last_write > _SECONDS_BETWEEN_WRITES:
            self.flush()

    def flush(self) -> None:
        waiting, self._waiting = {entry[0]: entry[1:] for entry in self._waiting.values()}, {}
        for step, (contents, score) in sorted(waiting.items()):
            metrics = None if score is None else {"score": score}
            self._checkpointer.save_checkpointables(step, contents, force=True, metrics=metrics)
            self._last_write = time.monotonic()

    def variables(self, step: int) -> Any:
        with self._reading(step):
            return self._checkpointer.load(step, checkpointable_name="variables")

    def optimizer(self, step: int, like: Any) -> Any:
        with self._reading(step):
            leaves = self._checkpointer.load(step, checkpointable_name="optimizer")["leaves"]
            return jax.tree.unflatten(jax.tree.structure(like), leaves)

    @contextlib.contextmanager
    def _reading(self, step: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Orbax and TensorStore report damage through many types, `Exception` included.
            folder = self._folder / str(step)
            raise InputError(
                f"The checkpoint {folder} is damaged ({type(error).__name__}). Restore it, or move it away to fall "
                "back on the one before."
            ) from error
