"""The epochs of one run."""

import time

import jax
import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from composite_jax.data.dataset import Dataset, epoch_batches
from composite_jax.errors import TrainingError
from composite_jax.evaluation.evaluator import Evaluator
from composite_jax.evaluation.metrics import main_score
from composite_jax.log import logger
from composite_jax.models.composite import BRANCHES
from composite_jax.models.network import Variables
from composite_jax.parallel import cluster
from composite_jax.parallel.devices import batch_mesh
from composite_jax.runs.checkpoints import Contents
from composite_jax.runs.writer import RunWriter
from composite_jax.training.calibration import unfitted_head
from composite_jax.training.frozen import embedded
from composite_jax.training.pretrained import with_pretrained
from composite_jax.training.step import TrainState, build_step
from composite_jax.training.stepper import Stepper
from composite_jax.training.stopping import deferred_signals, stop

History = dict[str, np.ndarray]  # Each score, and the `seconds`, for every step of an epoch so far.


class Fit:
    """Trains on a data set's training `shapes`, less those that are `held` out for validation."""

    def __init__(self, config: ConfigDict, dataset: Dataset, evaluator: Evaluator) -> None:
        self._config, self._evaluator = config, evaluator
        self.shapes, self.held = dataset.train.hold_out(config.data.validation_fraction)
        if len(self.held) < config.data.min_validation:
            self.shapes, self.held = dataset.train.hold_out(0)
        self._inputs, self._validation_inputs = self.shapes, self.held
        self._steps_per_epoch = len(self._batches(0))
        self.step = build_step(config, evaluator.network, dataset.info.up, self._steps_per_epoch)
        self._stepper = Stepper(config, self.step, self._steps_per_epoch, batch_mesh())
        self._unfitted_head = unfitted_head(evaluator.network, self.step.augmentation)

    def run(self, writer: RunWriter) -> None:
        """From the latest checkpoint to the last step."""
        saved = writer.open() or cluster.from_leader(self._first_contents)
        step, total = saved["step"], self._config.train.epochs * self._steps_per_epoch
        parameters = sum(leaf.size for leaf in jax.tree.leaves(saved["variables"]["params"]))
        logger.info(
            f"Training {parameters:,} parameters on {len(self.shapes):,} shapes and validating on {len(self.held):,}, "
            f"in {writer.workdir}: step {step:,} of {total:,} on {jax.device_count()} x {jax.default_backend()}."
        )
        if step == total:
            return
        network = self._evaluator.network
        if network.module.frozen and self.step.augmentation.changes_nothing and not network.part_offsets:
            self._inputs, self._validation_inputs = embedded(network, saved["variables"], [self.shapes, self.held])
        state, history = self._restored(saved), saved.get("epoch", {})
        del saved
        silent = not cluster.is_leader()
        progress = tqdm(desc="Training", total=total, initial=step, unit="step", smoothing=0.1, disable=silent)
        with progress, deferred_signals() as signals:
            for epoch in range(step // self._steps_per_epoch, self._config.train.epochs):
                state, history = self._epoch(state, epoch, history, writer, progress, signals), {}
            writer.flush()
        if signal := cluster.largest(max(signals, default=0))[0]:
            stop(signal, total)

    def _epoch(
        self, state: TrainState, epoch: int, history: History, writer: RunWriter, progress: tqdm, signals: list[int]
    ) -> TrainState:
        """What remains of it after `history`."""
        started, batches = time.monotonic(), self._batches(epoch)[len(history.get("loss", ())) :]
        for state, scores in self._stepper.run(state, self._inputs, batches):  # noqa: B020
            _require_finite("loss", scores, epoch)
            count = len(scores["loss"])
            scores["seconds"] = np.full(count, (time.monotonic() - started) / count, np.float32)
            history = {name: np.concatenate([history.get(name, new[:0]), new]) for name, new in scores.items()}
            progress.update(count)
            signal, overdue = cluster.largest(max(signals, default=0), writer.overdue)
            ends_epoch = len(history["loss"]) == self._steps_per_epoch
            if ends_epoch or signal or overdue:
                step, contents = int(state.step), _contents(cluster.on_host(state))
                _require_finite("weights", contents["variables"], epoch)
                record, score = None, None
                if ends_epoch:
                    record, score = self._record(epoch, step, history, contents["variables"])
                    progress.set_postfix(epoch=epoch + 1, loss=record["loss"], validation=score)
                    (signal,) = cluster.largest(max(signals, default=0))
                contents |= {} if ends_epoch else {"epoch": history}
                writer.save(step, contents, record, score, now=bool(signal or overdue))
                if signal:
                    progress.close()
                    stop(signal, step)
            started = time.monotonic()
        return state

    def _batches(self, epoch: int) -> np.ndarray:
        labels, train = self.shapes.column("labels"), self._config.train
        return epoch_batches(
            labels, train.batch_size, [self._config.seed, epoch], train.min_steps_per_epoch, train.balance
        )

    def _first_contents(self) -> Contents:
        state = self._stepper.new_state(self.shapes)
        return _contents(state._replace(variables=with_pretrained(state.variables, self._config.model))) | {"step": 0}

    def _restored(self, saved: Contents) -> TrainState:
        layout = jax.tree.structure(jax.eval_shape(self.step.optimizer.init, saved["variables"]["params"]))
        optimizer = jax.tree.unflatten(layout, saved["optimizer"]["leaves"])
        state = TrainState(np.int32(saved["step"]), saved["variables"], optimizer)  # type: ignore[arg-type]
        return self._stepper.place(jax.tree.map(np.asarray, state))

    def _record(
        self, epoch: int, step: int, history: History, variables: Variables
    ) -> tuple[dict[str, float], float | None]:
        """An epoch's line, with the paper's heads scored in the poses of training, and the score that ranks it."""
        record = {"epoch": epoch + 1, "step": step, **{name: float(values.mean()) for name, values in history.items()}}
        record["seconds"] = round(float(history["seconds"].sum()), 3)
        if not len(self.held):
            return record, None
        model, rotation = (variables, self._unfitted_head), self._config.augment.rotation
        heads = self._evaluator(model, self._validation_inputs, rotation)["heads"]
        name = main_score(heads["joint"])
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
