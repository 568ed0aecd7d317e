"""A predictor as a `jax.export` artifact, which runs with JAX alone."""

import json
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from composite_jax.answers.any_pose import DEFAULT_HEAD
from composite_jax.data.example import Example, ShapeValues
from composite_jax.data.placing import FEWEST_POINTS
from composite_jax.inference.predictor import Predictor
from composite_jax.kernels.choice import portable
from composite_jax.parallel.inference import in_float32
from composite_jax.storage.outputs import check_output, writing_output
from composite_jax.storage.signatures import EXPORT_USAGE, description_of


def export(model: Predictor, path: Path, head: str = DEFAULT_HEAD, novelty: bool = False) -> None:
    """Writes the artifact, with weights and preprocessing inside, and describes it in the same name plus `.json`.

    With `novelty`, it returns a pair: the probabilities, and each cloud's novelty.
    """
    if novelty:
        model.require_novelty()
    check_output(path, ".jax")
    check_output(description_of(path), ".json")
    network, preprocessor, predict = model.network, model.info.preprocessor, model.as_function(head)

    def one(cloud: Array, category: Array | None = None) -> Any:
        kept, everywhere = preprocessor.traced(cloud)
        radius = jnp.ptp(cloud[:, :3], 0).max() / jnp.ptp(everywhere, 0).max()
        batch = Example(kept, ShapeValues(category, radius=radius)).at(None)
        seen, found = network.seen(batch).at(0).per_point, predict(batch)
        chances = network.task.carried(found.probabilities[0], seen, kept._replace(points=everywhere))
        return (chances, found.novelty[0]) if novelty else chances

    def batched(*arguments: Array) -> Any:
        return jax.lax.map(lambda rows: one(*rows), arguments)

    batch, count = jax.export.symbolic_shape("batch, points", constraints=[f"points >= {FEWEST_POINTS}"])
    arguments = [jax.ShapeDtypeStruct((batch, count, len(preprocessor.columns)), jnp.float32)]
    description = {
        "usage": f"{EXPORT_USAGE}(clouds)",
        "clouds": {
            "dtype": "float32",
            "shape": ["batch", f"{FEWEST_POINTS} or more", len(preprocessor.columns)],
            "columns": preprocessor.columns,
            "notes": "Finite points in any order, in the units of training if the run uses size. "
            "Subtract a large offset in float64 first. Normals, if listed, may be zeros to have them estimated.",
        },
    }
    if network.module.categories:
        arguments.append(jax.ShapeDtypeStruct((batch,), jnp.int32))
        description["usage"] = f"{EXPORT_USAGE}(clouds, categories)"
        description["categories"] = {"dtype": "int32", "shape": ["batch"], "values": "indices into class_names"}
    if novelty:
        description["second_output"] = "novelty [batch], which is above 1 for a shape unlike those of training"
    with portable(True):
        exported = jax.export.export(jax.jit(in_float32(batched)), platforms=("cpu", "cuda", "tpu"))(*arguments)
    artifact = exported.serialize()
    with writing_output(path, ".jax") as file, writing_output(description_of(path), ".json") as beside:
        file.write(artifact)
        beside.write(f"{json.dumps(description | network.task.describe_output(), indent=2)}\n".encode())
