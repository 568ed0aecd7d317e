"""`train`: from a config to a finished run folder."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout
from ml_collections import ConfigDict

from composite_jax import run_folder
from composite_jax.checkpoints import Checkpoints
from composite_jax.config import load_config, validate
from composite_jax.data.dataset import Dataset
from composite_jax.data.prepare import prepare_dataset
from composite_jax.data.preprocess import Preprocessor
from composite_jax.errors import InputError
from composite_jax.kernels import choose_implementation
from composite_jax.models.build import OwnBackbones, build_network
from composite_jax.posing.any_pose import Model, read_any_pose, write_any_pose
from composite_jax.training.calibration import fit_head
from composite_jax.training.evaluation import Evaluator, Results, rotation_names
from composite_jax.training.fit import Fit
from composite_jax.training.metrics import main_score

_ANGLES = (0, 15, 30, 45, 90, 135, 180)


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run. `results` is what `evaluate` returns, and printing the run gives it as a table."""

    workdir: Path
    results: Results

    def __str__(self) -> str:
        if not self.results:
            return f"Trained {self.workdir}. There were no test shapes."
        first = next(iter(self.results.values()))
        score = main_score(first)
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
    rotation_names(config.test.rotations)
    rotation_names(config.augment.rotation)
    if config.train.kernels != "auto":
        choose_implementation("training", config.train.kernels)
    run_folder.check_resumable(folder, config)

    data = config.data
    preprocessor = Preprocessor(
        max(data.points, data.kept_points),
        data.normals,
        tuple(name.strip() for name in data.scalars.split(",") if name),
    )
    dataset = prepare_dataset(data.name, data.path, preprocessor, data.up_axis, data.part_labels)
    if not len(dataset.train):
        raise InputError(f"{data.path} has no usable training shapes.")
    network = build_network(config, dataset.info, backbones)
    evaluator = Evaluator(network, dataset.info)
    with _only_trainer(folder), Checkpoints(folder, writing=True) as checkpoints:
        run_folder.check_resumable(folder, config, dataset.info)
        fit = Fit(config, network, dataset, evaluator)
        shapes, held = fit.shapes, fit.held
        fit.run(folder, checkpoints)
        run_folder.describe_run(folder, config, dataset.info)  # The data may have moved.
        variables, head = checkpoints.variables(checkpoints.best), read_any_pose(folder, checkpoints.best)
        if head is None:
            head = fit_head(evaluator, variables, shapes, held, fit.stepper.step.augmentation, config.seed)
            write_any_pose(folder, checkpoints.best, head)
        return _conclude(folder, config, dataset, evaluator, (variables, head))


def _conclude(folder: Path, config: ConfigDict, dataset: Dataset, evaluator: Evaluator, model: Model) -> Run:
    """Scores the test shapes, and writes the report and then the results, which mark a finished run."""
    from composite_jax.training.report import write_report

    test, rotations = dataset.test, rotation_names(config.test.rotations) if len(dataset.test) else []
    predictions = {name: evaluator.predict(model, test, name, config.test.passes) for name in rotations}
    results = {name: evaluator.scores(test, predicted) for name, predicted in predictions.items()}
    by_angle = {degrees: evaluator.tilted(model, test.thinned(200), degrees) for degrees in _ANGLES if results}
    write_report(folder, dataset.info, results, test, next(iter(predictions.values()), None), by_angle)
    run_folder.write_json(folder / "results.json", results)
    return Run(folder, results)


@contextlib.contextmanager
def _only_trainer(folder: Path) -> Iterator[None]:
    """Holds a lock that the system releases when the process ends, however it ends."""
    folder.mkdir(parents=True, exist_ok=True)
    ours = ("config.json", "metrics.jsonl", "results.json", "report.html", "checkpoints/*")
    if not (folder / "run.json").exists() and any(match for name in ours for match in folder.glob(name)):
        raise InputError(f"{folder} holds files that training would overwrite, and is no run. Use a new --workdir.")
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another process is training in {folder}. Wait for it, or use a new --workdir.") from None
    with lock:
        yield
