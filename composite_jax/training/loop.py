"""The training loop: epochs, validation and checkpoints."""

import dataclasses
import itertools
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from composite_jax.answers.any_pose import Weights
from composite_jax.data.dataset import Split
from composite_jax.errors import InputError, TrainingError
from composite_jax.evaluation.evaluator import Evaluator
from composite_jax.log import logger
from composite_jax.models.composite import BRANCHES
from composite_jax.models.network import HeadsOnly, Variables
from composite_jax.parallel import cluster
from composite_jax.parallel.devices import batch_mesh
from composite_jax.runs.checkpoints import Contents
from composite_jax.runs.writer import RunWriter
from composite_jax.training.batches import epoch_batches
from composite_jax.training.calibration import unfitted_any_pose
from composite_jax.training.frozen import embedded
from composite_jax.training.length import decided_length
from composite_jax.training.step import TrainState, TrainStep
from composite_jax.training.stepper import Stepper
from composite_jax.training.stopping import deferred_signals, stop

History = dict[str, np.ndarray]  # Each score, and the `seconds`, for every step of an epoch so far.


def steps_per_epoch(settings: Any, shapes: int) -> int:
    """Returns the number of steps for so many training shapes. `settings` are a config's `train`."""
    return max(settings.min_steps_per_epoch, shapes // settings.batch_size)


class Loop:
    """Takes `step` through epochs of `shapes`, scoring each on `validation`. `settings` are a config's `train`."""

    def __init__(
        self, settings: Any, seed: int, step: TrainStep, evaluator: Evaluator, shapes: Split, validation: Split
    ) -> None:
        self._settings, self._seed, self._step = settings, seed, step
        self._evaluator, self._shapes, self._validation = evaluator, shapes, validation
        self._steps_per_epoch = steps_per_epoch(settings, len(shapes))
        self._stepper, self._validates_first_time = self._new_stepper(step), len(validation) > 0
        self._any_pose = unfitted_any_pose(step.network, step.augmentation)

    def run(self, writer: RunWriter, start_from: Callable[[Variables], Variables]) -> None:
        """Trains from the latest checkpoint to the last step. `start_from` may change a new run's first variables."""
        saved = writer.open() or cluster.from_leader(lambda: self._first_contents(start_from))
        state, history, step = self._restored(saved), saved.get("epoch", {}), saved["step"]
        total = self._last_step(state)
        parameters = sum(leaf.size for leaf in jax.tree.leaves(saved["variables"]["params"]))
        length = f"of {total:,}" if total else "of as many as it takes"
        logger.info(
            f"Training {parameters:,} parameters for {self._step.network.task.name} on {len(self._shapes):,} shapes "
            f"and validating on {len(self._validation):,}, in {writer.workdir}: step {step:,} {length} on "
            f"{jax.device_count()} x {jax.default_backend()}."
        )
        if total and step > total:
            done = step // self._steps_per_epoch
            raise InputError(f"{writer.workdir} has trained for {done} epochs. Ask for more, or use a new --workdir.")
        if step == total:
            return
        module = self._step.network.module
        if module.frozen and module.heads_read_embeddings and self._step.augmentation.changes_nothing:
            self._switch_to_embeddings(saved["variables"])
        del saved
        silent = not cluster.is_leader()
        progress = tqdm(desc="Training", total=total, initial=step, unit="step", smoothing=0.1, disable=silent)
        with progress, deferred_signals() as signals:
            for epoch in itertools.count(step // self._steps_per_epoch):
                state, history = self._epoch(state, epoch, history, writer, progress, signals), {}
                self._validates_first_time = False
                progress.total = self._last_step(state)
                if progress.total == (epoch + 1) * self._steps_per_epoch:
                    break
            writer.flush()
        if signal := cluster.largest(max(signals, default=0))[0]:
            stop(signal, int(state.step))

    def _last_step(self, state: TrainState) -> int | None:
        return self._settings.epochs * self._steps_per_epoch or decided_length(state.optimizer)

    def _epoch(
        self, state: TrainState, epoch: int, history: History, writer: RunWriter, progress: tqdm, signals: list[int]
    ) -> TrainState:
        """Takes the steps of an epoch that its `history` does not hold yet, and returns the state after them."""
        started, batches = time.monotonic(), self._batches(epoch)[len(history.get("loss", ())) :]
        # Validation may run out of memory, so one step before the first there is a checkpoint.
        pause = len(batches) - 1 if self._validates_first_time else 0
        for state, scores in self._stepper.run(state, self._shapes, batches, pause):  # noqa: B020
            _require_finite("loss", scores, epoch)
            count = len(scores["loss"])
            scores["seconds"] = np.full(count, (time.monotonic() - started) / count, np.float32)
            history = {name: np.concatenate([history.get(name, new[:0]), new]) for name, new in scores.items()}
            progress.update(count)
            signal, overdue = cluster.largest(max(signals, default=0), writer.overdue)
            ends_epoch = len(history["loss"]) == self._steps_per_epoch
            overdue = overdue or (pause > 0 and len(history["loss"]) == self._steps_per_epoch - 1)
            if ends_epoch or signal or overdue:
                step, contents = int(state.step), _contents(cluster.on_host(state))
                _require_finite("weights", contents["variables"], epoch)
                record, score = None, None
                if ends_epoch:
                    record, score = self._record(epoch, step, history, contents["variables"])
                    progress.set_postfix(epoch=epoch + 1, loss=record["loss"], validation=score)
                    (signal,) = cluster.largest(max(signals, default=0))
                contents |= {} if ends_epoch else {"epoch": history}
                # An open length ends with its best weights. An earlier epoch would win only by chance.
                writer.save(
                    step, contents, record, score if self._settings.epochs else None, now=bool(signal or overdue)
                )
                if signal:
                    progress.close()
                    stop(signal, step)
            started = time.monotonic()
        return state

    def _new_stepper(self, step: TrainStep) -> Stepper:
        return Stepper(self._settings, self._seed, step, self._steps_per_epoch, batch_mesh())

    def _switch_to_embeddings(self, variables: Variables) -> None:
        """Runs the frozen backbones once, since they would give the same embeddings at every step."""
        network = self._step.network
        self._shapes, self._validation = embedded(network, variables, [self._shapes, self._validation])
        heads = HeadsOnly(network.module, network.task, network.points)
        self._stepper = self._new_stepper(dataclasses.replace(self._step, network=heads, augments=False))
        self._evaluator = Evaluator(heads, self._step.augmentation.up_axis)
        self._any_pose = self._any_pose.searching(scorer=None)

    def _batches(self, epoch: int) -> np.ndarray:
        batch_size, balance = self._settings.batch_size, self._settings.balance
        return epoch_batches(self._shapes.categories, batch_size, [self._seed, epoch], self._steps_per_epoch, balance)

    def _first_contents(self, start_from: Callable[[Variables], Variables]) -> Contents:
        state = self._stepper.new_state(self._shapes)
        return _contents(state._replace(variables=start_from(state.variables))) | {"step": 0}

    def _restored(self, saved: Contents) -> TrainState:
        layout = jax.tree.structure(jax.eval_shape(self._step.optimizer.init, saved["variables"]["params"]))
        optimizer = jax.tree.unflatten(layout, saved["optimizer"]["leaves"])
        state = TrainState(np.int32(saved["step"]), saved["variables"], optimizer)  # type: ignore[arg-type]
        return self._stepper.place(jax.tree.map(np.asarray, state))

    def _record(
        self, epoch: int, step: int, history: History, variables: Variables
    ) -> tuple[dict[str, float], float | None]:
        """Returns an epoch's line, with the paper's heads scored in the poses of training, and the score to rank it."""
        record = {"epoch": epoch + 1, "step": step, **{name: float(values.mean()) for name, values in history.items()}}
        record["seconds"] = round(float(history["seconds"].sum()), 3)
        if not len(self._validation):
            return record, None
        weights, name = Weights(variables, self._any_pose), self._step.network.task.main_score
        heads = self._evaluator(weights, self._validation, self._step.augmentation.rotation)["heads"]
        record[f"validation_{name}"] = heads["joint"][name]
        record |= {f"validation_{name}_{head}": heads[head][name] for head in BRANCHES if head in heads}
        return record, heads["joint"][name]


def _contents(state: TrainState) -> Contents:
    return {"variables": state.variables, "optimizer": {"leaves": jax.tree.leaves(state.optimizer)}}


def _require_finite(what: str, arrays: object, epoch: int) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(arrays)):
        raise TrainingError(
            f"Non-finite {what} in epoch {epoch + 1}. Any earlier checkpoints are kept. Try a lower "
            "train.learning_rate, or train.clip_norm."
        )
