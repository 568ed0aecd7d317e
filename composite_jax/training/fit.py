"""The epochs of one run."""

import contextlib
import time
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict
from tqdm.auto import tqdm

from composite_jax import run_folder
from composite_jax.checkpoints import Checkpoints
from composite_jax.data.dataset import Dataset, epoch_batches
from composite_jax.devices import batch_mesh
from composite_jax.errors import TrainingError
from composite_jax.log import logger
from composite_jax.models.composite import BRANCHES
from composite_jax.models.network import Network
from composite_jax.training.calibration import unfitted_head
from composite_jax.training.evaluation import Evaluator
from composite_jax.training.frozen import embedded
from composite_jax.training.metrics import main_score
from composite_jax.training.pretrained import with_pretrained
from composite_jax.training.steps import Stepper, TrainState
from composite_jax.training.writers import MetricWriter


class Fit:
    """Trains on a data set's training shapes, less those that it holds out for validation."""

    def __init__(self, config: ConfigDict, network: Network, dataset: Dataset, evaluator: Evaluator) -> None:
        self.config, self.network, self.info, self.evaluator = config, network, dataset.info, evaluator
        self.shapes, self.held = dataset.train.hold_out(config.data.validation_fraction)
        if len(self.held) < config.data.min_validation:
            self.shapes, self.held = dataset.train.hold_out(0)
        self.steps_per_epoch = len(self._batches(0))
        self.stepper = Stepper(config, network, self.info.up, self.steps_per_epoch, batch_mesh())
        self._unfitted_head = unfitted_head(network, self.stepper.step.augmentation)

    def run(self, folder: Path, checkpoints: Checkpoints) -> None:
        state = self._first_state(checkpoints)
        step, total = int(state.step), self.config.train.epochs * self.steps_per_epoch
        parameters = sum(leaf.size for leaf in jax.tree.leaves(state.variables["params"]))
        logger.info(
            f"Training {parameters:,} parameters on {len(self.shapes):,} shapes, with {len(self.held):,} for "
            f"validation, in {folder}: step {step:,} of {total:,} on {jax.device_count()} x {jax.default_backend()}."
        )
        constant = self.network.module.frozen and self.stepper.step.augmentation.changes_nothing
        if constant and not self.info.segments and step < total:
            self.shapes, self.held = embedded(self.network, jax.device_get(state.variables), [self.shapes, self.held])
        with contextlib.ExitStack() as stack:
            progress = stack.enter_context(tqdm(desc="Training", total=total, initial=step, unit="step", smoothing=0.1))
            writer = None
            for epoch in range(step // self.steps_per_epoch, self.config.train.epochs):
                state, record = self._epoch(state, epoch, progress)
                score = self._validate(state, record)
                # Only now is there a run to protect: settings that fail within one epoch can simply be corrected.
                if writer is None:
                    run_folder.describe_run(folder, self.config, self.info)
                    writer = stack.enter_context(MetricWriter(folder, step))
                writer.write(record)
                checkpoints.save(int(state.step), state.variables, state.optimizer, score)
                progress.set_postfix(epoch=epoch + 1, loss=record["loss"], validation=score)
        checkpoints.flush()

    def _batches(self, epoch: int) -> np.ndarray:
        labels, train = self.shapes.column("labels"), self.config.train
        return epoch_batches(
            labels, train.batch_size, [self.config.seed, epoch], train.min_steps_per_epoch, train.balance
        )

    def _first_state(self, checkpoints: Checkpoints) -> TrainState:
        step = checkpoints.latest
        if step is None:
            state = self.stepper.new_state(self.shapes)
            return self.stepper.place(state._replace(variables=with_pretrained(state.variables, self.config.model)))
        variables = checkpoints.variables(step)
        optimizer = checkpoints.optimizer(step, jax.eval_shape(self.stepper.step.optimizer.init, variables["params"]))
        return self.stepper.place(TrainState(jax.numpy.int32(step), variables, optimizer))

    def _epoch(self, state: TrainState, epoch: int, progress: tqdm) -> tuple[TrainState, dict[str, float]]:
        started, history = time.monotonic(), []
        for state, scores in self.stepper.run(state, self.shapes, self._batches(epoch)):  # noqa: B007, B020
            _require_finite("loss", scores, epoch)
            history.append(scores)
            progress.update(len(scores["loss"]))
        _require_finite("weights", jax.device_get(state.variables), epoch)
        means = {name: float(np.concatenate([scores[name] for scores in history]).mean()) for name in history[0]}
        seconds = round(time.monotonic() - started, 3)
        return state, {"epoch": epoch + 1, "step": int(state.step), **means, "seconds": seconds}

    def _validate(self, state: TrainState, record: dict[str, float]) -> float | None:
        """Adds each head's score, in the poses of training, to `record`, and returns the one that ranks checkpoints."""
        if not len(self.held):
            return None
        model = jax.device_get(state.variables), self._unfitted_head
        scores = self.evaluator(model, self.held, self.config.augment.rotation)
        name = main_score(scores)
        record[f"validation_{name}"] = scores[name]
        record |= {f"validation_{name}_{head}": s[name] for head, s in scores["heads"].items() if head in BRANCHES}
        return scores[name]


def _require_finite(what: str, arrays: object, epoch: int) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(arrays)):
        kept = f"The checkpoint of epoch {epoch} is kept." if epoch else "Nothing was saved."
        raise TrainingError(
            f"Non-finite {what} in epoch {epoch + 1}. {kept} Try a lower train.learning_rate, or train.clip_norm."
        )
