"""`train`: from a config to a finished run folder."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from filelock import FileLock, Timeout
from ml_collections import ConfigDict
from tqdm.auto import tqdm

from composite_jax import run_folder
from composite_jax.checkpoints import Checkpoints
from composite_jax.config import load_config, validate
from composite_jax.data.dataset import DataInfo, Split, epoch_batches
from composite_jax.data.prepare import prepare_dataset
from composite_jax.data.preprocess import Preprocessor
from composite_jax.devices import batch_mesh
from composite_jax.errors import InputError, TrainingError
from composite_jax.kernels import choose_implementation
from composite_jax.log import logger
from composite_jax.models.build import OwnBackbones, build_network
from composite_jax.models.network import Network
from composite_jax.training.evaluation import Evaluator, Results, rotation_names
from composite_jax.training.steps import Stepper, TrainState
from composite_jax.training.writers import MetricWriter


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run. `results` is what `evaluate` returns, and printing the run gives it as a table."""

    workdir: Path
    results: Results

    def __str__(self) -> str:
        if not self.results:
            return f"Trained {self.workdir}. There were no test shapes."
        first = next(iter(self.results.values()))
        score = _main_score(first)
        rows = [[f"Test {score}", *("aligned" if name == "none" else f"rotated ({name})" for name in self.results)]]
        for head in first["heads"]:
            rows.append([f"{head} head", *(f"{r['heads'][head][score]:.1%}" for r in self.results.values())])
        return "\n".join(f"{row[0]:<20}" + "".join(f"{cell:>15}" for cell in row[1:]) for row in rows)


def train(config: str | ConfigDict, workdir: str | os.PathLike | None = None, backbones: OwnBackbones = None) -> Run:
    """Trains, or resumes, and then scores the best checkpoint on the test shapes.

    Args:
        config: a name such as `modelnet40:small`, a file, or what `load_config` returns.
        workdir: the run folder; by default `runs/NAME`.
        backbones: modules of your own, under the names that the config's `model` uses.
    """
    config = load_config(config) if isinstance(config, str) else config
    folder = Path(workdir or Path("runs", config.name))
    validate(config)
    rotations = rotation_names(config.test.rotations)
    rotation_names(config.augment.rotation)
    if config.train.kernels != "auto":
        choose_implementation("training", config.train.kernels)
    run_folder.check_resumable(folder, config)

    data = config.data
    preprocessor = Preprocessor(max(data.points, data.kept_points), data.normals)
    dataset = prepare_dataset(data.name, data.path, preprocessor, data.up_axis)
    network = build_network(config, dataset.info, backbones)
    evaluator = Evaluator(network, dataset.info)
    with _only_trainer(folder), Checkpoints(folder, writing=True) as checkpoints:
        run_folder.check_resumable(folder, config, dataset.info)
        fit = _Fit(config, network, dataset.info, *dataset.train.hold_out(data.validation_fraction), evaluator)
        fit.run(folder, checkpoints)
        variables = checkpoints.variables(checkpoints.best)
        results = {
            name: evaluator(variables, dataset.test, name, config.test.passes)
            for name in rotations
            if len(dataset.test)
        }
        run_folder.describe_run(folder, config, dataset.info)  # The data may have moved.
        run_folder.write_json(folder / "results.json", results)
    return Run(folder, results)


@contextlib.contextmanager
def _only_trainer(folder: Path) -> Iterator[None]:
    """Holds a lock that the system releases when the process ends, however it ends."""
    folder.mkdir(parents=True, exist_ok=True)
    ours = ("config.json", "metrics.jsonl", "results.json", "checkpoints/*")
    if not (folder / "run.json").exists() and any(match for name in ours for match in folder.glob(name)):
        raise InputError(f"{folder} holds files that training would overwrite, and is no run. Use a new --workdir.")
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another process is training in {folder}. Wait for it, or use a new --workdir.") from None
    with lock:
        yield


def _main_score(scores: dict) -> str:
    return "instance_miou" if "instance_miou" in scores else "accuracy"


class _Fit:
    """The epochs of one run."""

    def __init__(
        self, config: ConfigDict, network: Network, info: DataInfo, shapes: Split, held: Split, evaluator: Evaluator
    ) -> None:
        self.config, self.info, self.shapes, self.held, self.evaluator = config, info, shapes, held, evaluator
        self.steps_per_epoch = len(self._batches(0))
        self.stepper = Stepper(config, network, info.up, self.steps_per_epoch, batch_mesh())

    def run(self, folder: Path, checkpoints: Checkpoints) -> None:
        state = self._first_state(checkpoints)
        step, total = int(state.step), self.config.train.epochs * self.steps_per_epoch
        parameters = sum(leaf.size for leaf in jax.tree.leaves(state.variables["params"]))
        logger.info(
            f"Training {parameters:,} parameters on {len(self.shapes):,} shapes, with {len(self.held):,} for "
            f"validation, in {folder}: step {step:,} of {total:,} on {jax.device_count()} x {jax.default_backend()}."
        )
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

    def _batches(self, epoch: int) -> np.ndarray:
        return epoch_batches(len(self.shapes), self.config.train.batch_size, self.config.seed, epoch)

    def _first_state(self, checkpoints: Checkpoints) -> TrainState:
        step = checkpoints.latest
        if step is None:
            return self.stepper.new_state(self.shapes)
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
        scores = self.evaluator(jax.device_get(state.variables), self.held, self.config.augment.rotation)
        name = _main_score(scores)
        record[f"validation_{name}"] = scores[name]
        record |= {f"validation_{name}_{head}": s[name] for head, s in scores["heads"].items() if head != "joint"}
        return scores[name]


def _require_finite(what: str, arrays: object, epoch: int) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(arrays)):
        kept = f"The checkpoint of epoch {epoch} is kept." if epoch else "Nothing was saved."
        raise TrainingError(
            f"Non-finite {what} in epoch {epoch + 1}. {kept} Try a lower train.learning_rate, or train.clip_norm."
        )
