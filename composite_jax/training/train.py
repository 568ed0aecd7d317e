"""`train`: from a config to a finished run folder."""

import dataclasses
import functools
import os
from pathlib import Path

from ml_collections import ConfigDict

from composite_jax.answers.any_pose import Model
from composite_jax.config import load_config, validate
from composite_jax.data.dataset import Dataset
from composite_jax.data.prepare import prepare_dataset
from composite_jax.data.preprocess import Preprocessor
from composite_jax.errors import InputError
from composite_jax.evaluation.evaluator import Evaluator, Results, rotation_names
from composite_jax.evaluation.metrics import main_score
from composite_jax.kernels import choose_implementation
from composite_jax.models.build import OwnBackbones, build_network
from composite_jax.parallel import cluster
from composite_jax.runs import buckets, run_folder
from composite_jax.runs.writer import RunWriter
from composite_jax.training.calibration import fit_head
from composite_jax.training.loop import Fit

_ANGLES = (0, 15, 30, 45, 90, 135, 180)


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run. `results` is what `evaluate` returns, and printing the run gives it as a table."""

    workdir: Path | str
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
        workdir: the run folder, which may be a bucket's URL; by default `runs/NAME`.
        backbones: modules of your own, under the names that the config's `model` uses.
    """
    config = load_config(config) if isinstance(config, str) else config
    workdir = os.fspath(workdir or Path("runs", config.name))
    validate(config)
    rotation_names(config.test.rotations)
    rotation_names(config.augment.rotation)
    if config.train.kernels != "auto":
        choose_implementation("training", config.train.kernels)
    cluster.from_leader(lambda: run_folder.check_resumable(Path(workdir), config))

    dataset = _dataset(config.data)
    evaluator = Evaluator(build_network(config, dataset.info, backbones), dataset.info)
    fit = Fit(config, dataset, evaluator)
    with RunWriter(workdir, config, dataset.info) as writer:
        fit.run(writer)
        variables, head = writer.best_model()
        if head is None:
            head = fit_head(evaluator, variables, fit.shapes, fit.held, fit.step.augmentation, config.seed)
            writer.add_head(head)
        results = _conclude(writer, config, dataset, evaluator, (variables, head))
    return Run(workdir if buckets.is_bucket(workdir) else Path(workdir), results)


def _dataset(data: ConfigDict) -> Dataset:
    """The leader goes first, so that the others find the cache ready if they share it."""
    scalars = tuple(name.strip() for name in data.scalars.split(",") if name)
    preprocessor = Preprocessor(max(data.points, data.kept_points), data.normals, scalars)

    @functools.cache
    def prepared() -> Dataset:
        return prepare_dataset(data.name, data.path, preprocessor, data.up_axis, data.part_labels, cluster.is_leader())

    if cluster.from_leader(lambda: prepared().info.digest) != prepared().info.digest:
        raise InputError(f"{data.path} holds other shapes here than on the machine of process 0.")
    if not len(prepared().train):
        raise InputError(f"{data.path} has no usable training shapes.")
    return prepared()


def _conclude(writer: RunWriter, config: ConfigDict, dataset: Dataset, evaluator: Evaluator, model: Model) -> Results:
    """Scores the test shapes, and writes the report and the results."""
    from composite_jax.evaluation.report import write_report

    test, rotations = dataset.test, rotation_names(config.test.rotations) if len(dataset.test) else []
    predictions = {name: evaluator.predict(model, test, name, config.test.passes) for name in rotations}
    results = {name: evaluator.scores(test, predicted) for name, predicted in predictions.items()}
    by_angle = {degrees: evaluator.tilted(model, test.thinned(200), degrees) for degrees in _ANGLES if results}
    first = next(iter(predictions.values()), None)
    writer.finish(lambda folder: write_report(folder, dataset.info, results, test, first, by_angle), results)
    return results
