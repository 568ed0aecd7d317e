"""Small inputs and networks that several test files use."""

import contextlib
import csv
import importlib.util
import json
import os
import subprocess
import sys
import zlib
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

import composite_jax as cj
from composite_jax import models, recipes
from composite_jax.answers.sizes import Sizes
from composite_jax.config import make_config
from composite_jax.data.dataset import Role
from composite_jax.data.loading import DataRequest, load_dataset
from composite_jax.data.preprocess import Preprocessor
from composite_jax.data.splits import Shares, make_roles
from composite_jax.inference.predictor import Predictor
from composite_jax.main import main
from composite_jax.runs.checkpoints import Checkpoints

ROOT = Path(__file__).parents[1]
REFERENCE = Path(os.environ.get("COMPOSITE_JAX_REFERENCE", ROOT.parent / "shared"))
CLASSES = {"ball": (1.0, 0.9, 0.8), "disc": (1.0, 0.8, 0.2), "rod": (0.2, 0.3, 1.0)}
TINY = {
    "tiny_regular": models.PointMLP(8, (16,), (4,), (8,), (1,), (0,)),
    "tiny_invariant": models.RIBaseline((16,), (4,), (8,), (8,), rich=True),
}
needs_cuda_compiler = pytest.mark.skipif(
    not (importlib.util.find_spec("jax_cuda13_plugin") or os.environ.get("COMPOSITE_JAX_REQUIRE_CUDA_COMPILER")),
    reason="needs jax-cuda13-plugin and nvidia-cuda-nvcc",
)


def blob(seed, count=128, axes=(1.0, 0.7, 0.4)):
    """Points on a lopsided ellipsoid, in general position."""
    directions = np.random.default_rng(seed).normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return (directions * (1 + 0.2 * directions[:, :1] + 0.1 * directions[:, 1:2]) * axes).astype(np.float32)


def rotation(seed):
    matrix = np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3)))[0]
    return matrix * np.linalg.det(matrix)


def write_pack(folder, seed=0, sizes=(("train", 36), ("test", 12)), count=96, classes=CLASSES, **extra):
    folder.mkdir(exist_ok=True)
    for split, size in sizes:
        labels = np.arange(size) % len(classes)
        axes = list(classes.values())
        points = np.stack([blob([seed, size, row], count, axes[label]) for row, label in enumerate(labels)])
        arrays = {name: make(points, labels) for name, make in extra.items()}
        np.savez(folder / f"{split}.npz", points=points, labels=labels, class_names=list(classes), **arrays)
    return folder


def tiny_config(pack, **changes):
    """`changes` are settings with `__` for the dots."""
    settings = {
        **recipes.SMALL,
        "data.path": str(pack),
        "data.points": 64,
        "data.kept_points": 96,
        "data.validation_fraction": 0.2,
        "model.regular": "tiny_regular",
        "model.invariant": "tiny_invariant",
        "model.head_widths": (16,),
        "train.schedule": "steps",
        "train.learning_rate": 0.02,
        "train.epochs": 12,
        "train.batch_size": 8,
    }
    return make_config(settings | {key.replace("__", "."): value for key, value in changes.items()})


def last_variables(workdir):
    with Checkpoints(workdir) as checkpoints:
        return checkpoints.variables(checkpoints.latest)


def records(workdir):
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def python(*arguments, **environment):
    """Runs a fresh interpreter in the project's root."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True, timeout=600)


def command(*arguments, model=None):
    """The command line's exit status, in this process. A `model` with its own backbones stands in for --workdir."""
    with mock.patch.object(cj, "load", lambda _: model) if model else contextlib.nullcontext():
        return main([*map(str, arguments), *["--workdir=run"] * bool(model)])


def by_form_alone(model):
    """The model as if it had been trained with `model.use_size` off."""
    head = model.weights.any_pose._replace(sizes=Sizes.unused(len(model.class_names)))
    return Predictor(model.network, model.weights._replace(any_pose=head), model.info)


def table(text):
    return list(csv.DictReader(text.splitlines()))


def golden(reference, name):
    """A reference network's description, arrays and PyTorch state."""
    meta = json.loads((reference / "golden" / f"{name}.json").read_text())
    arrays, state = dict(np.load(reference / "golden" / f"{name}.npz")), {}
    for tensor in meta["tensors"]:
        key = tensor["name"]
        if "same_as" in tensor:
            state[key] = state[tensor["same_as"]]
        elif tensor.get("stored"):
            state[key] = arrays[f"state/{key}"]
        else:
            noise = np.random.RandomState(zlib.crc32(key.encode()) ^ meta["seed"]).standard_normal(tensor["shape"])
            state[key] = np.float32(tensor["mean"] + tensor["std"] * noise)
    return meta, arrays, state


def load(path, name="custom", scalars=(), **request):
    """A data set of 64 points a shape."""
    return load_dataset(DataRequest(name, str(path), Preprocessor(64, "auto", scalars), **request))


def splits(dataset, validation=0.0):
    """The training, validation and test shapes, with the default share for testing."""
    roles = make_roles(dataset, Shares(0.2, validation, 0))
    return [dataset.select(roles == role) for role in (Role.TRAIN, Role.VALIDATION, Role.TEST)]


def parameter_count(module, points=1024):
    clouds = jax.ShapeDtypeStruct((1, points, 3), np.float32)
    variables = jax.eval_shape(module.init, jax.random.key(0), clouds, clouds, category=np.zeros(1, int))
    return sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))


def needs_reader(file):
    """Skips a test whose file needs an extra that is not installed."""
    modules = {
        ".pcd": "pypcd4",
        ".e57": "pye57",
        **dict.fromkeys((".las", ".laz"), "laspy"),
        **dict.fromkeys((".step", ".stp"), "cascadio"),
        **dict.fromkeys((".vtk", ".vtp", ".vtu"), "vtkmodules"),
    }
    if module := modules.get(Path(str(file).lower().removesuffix(".gz")).suffix):
        pytest.importorskip(module)
