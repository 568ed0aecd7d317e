"""A run's best and two latest checkpoints, through Orbax. Only one process of a job opens them."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from absl import flags
from orbax.checkpoint import v1 as ocp

from composite_jax.errors import InputError, TrainingError
from composite_jax.runs import layout

Contents = dict[str, Any]
Scores = Mapping[int, float | None]  # The validation score, if there is one, by step.


def best_step(scores: Scores) -> int:
    """Returns the step with the highest score, the later one on a tie; without scores, the latest."""
    return max(scores, key=lambda step: (-math.inf if (score := scores[step]) is None else score, step))


def steps_to_keep(scores: Scores) -> set[int]:
    """Returns the best step and the two latest."""
    return {best_step(scores), *sorted(scores)[-2:]} if scores else set()


def _scores_of(checkpoints: Sequence[Any]) -> Scores:
    return {c.step: c.metrics["score"] if isinstance(c.metrics, dict) else None for c in checkpoints}


class _KeepBestAndLatest:
    """`steps_to_keep` as one of Orbax's preservation policies."""

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> list[bool]:
        kept = steps_to_keep(_scores_of(checkpoints))
        return [checkpoint.step in kept for checkpoint in checkpoints]


def _own_number() -> int:
    """Returns this process's number for Orbax.

    On a TPU pod, a process has one number from its devices and another from the coordinator. Orbax uses both, unless
    it is told to keep to the second.
    """
    number = ocp.multihost.process_index()
    if number != jax.process_index():
        flags.FLAGS.mark_as_parsed()
        flags.FLAGS["experimental_orbax_use_distributed_process_id"].value = True
    return number


class Checkpoints:
    """Checkpoints by step, as host arrays that suit any device count.

    Each holds `variables`, and `optimizer` with its state's `leaves`, since the names of Optax's containers are no
    stable format. One from the middle of an epoch also holds that `epoch`'s scores so far.
    """

    def __init__(self, workdir: Path, *, writing: bool = False) -> None:
        self._folder = workdir.absolute() / layout.CHECKPOINTS
        if writing:
            self._folder.mkdir(parents=True, exist_ok=True)
        elif not self._folder.is_dir():
            raise InputError(f"{workdir} has no checkpoints. Train for at least one epoch first.")
        context, process = ocp.Context(), _own_number()
        context.multiprocessing.primary_host, context.multiprocessing.active_processes = process, {process}
        with self._reading(""):
            self._checkpointer = ocp.training.Checkpointer(
                self._folder,
                context=context,
                preservation_policy=_KeepBestAndLatest(),
                cleanup_tmp_directories=writing,
            )

    def __enter__(self) -> Checkpoints:
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        try:
            self._checkpointer.close()
        except Exception:
            if error is None:  # Otherwise this is a failed save's error once more, which has been explained.
                raise

    @property
    def latest(self) -> int | None:
        return max((checkpoint.step for checkpoint in self._checkpointer.checkpoints), default=None)

    @property
    def best(self) -> int:
        if self.latest is None:
            raise InputError(f"{self._folder.parent} has no checkpoints. Train for at least one epoch first.")
        return best_step(_scores_of(self._checkpointer.checkpoints))

    def save(self, step: int, contents: Contents, score: float | None) -> None:
        """Writes a checkpoint. Older ones are removed only once it is whole."""
        metrics = None if score is None else {"score": score}
        try:
            # Without `force`, Orbax may skip a step and say nothing.
            self._checkpointer.save_checkpointables(step, contents, force=True, metrics=metrics)
        except Exception as error:  # Orbax and TensorStore report faults through many types, `Exception` included.
            raise TrainingError(
                f"Could not save step {step} in {self._folder}. Is the disk full? Earlier checkpoints are intact, and "
                f"the same command resumes from them. ({str(error)[:200]})"
            ) from error

    def variables(self, step: int) -> Any:
        with self._reading(step):
            return self._checkpointer.load(step, checkpointable_name="variables")

    def contents(self, step: int) -> Contents:
        with self._reading(step):
            return self._checkpointer.load_checkpointables(step)

    @contextlib.contextmanager
    def _reading(self, step: int | str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise InputError(
                f"The checkpoint in {self._folder / str(step)} is damaged ({type(error).__name__}). Restore it, or "
                "move it away to fall back on the one before."
            ) from error
