"""A predictor as a `jax.export` artifact, which runs with JAX alone."""

import json
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from composite_jax import geometry
from composite_jax.answers.any_pose import HEAD
from composite_jax.data.preprocess import complete_normals
from composite_jax.inference.predictor import Predictor


def export(model: Predictor, path: Path, head: str = HEAD) -> None:
    """Writes the artifact, with weights and preprocessing inside, and describes it in the same name plus `.json`."""
    info, told, head = model.info, model.network.module.categories > 0, model.head_name(head)
    columns = ["x", "y", "z", *(["nx", "ny", "nz"] if info.normals != "estimated" else []), *info.scalars]
    sizes = f"batch, {info.kept_points}" if info.segments else "batch, points"
    batch, count = jax.export.symbolic_shape(
        sizes, constraints=[] if info.segments else [f"points >= {info.kept_points}"]
    )
    arguments = [jax.ShapeDtypeStruct((batch, count, len(columns)), jnp.float32)]
    arguments += [jax.ShapeDtypeStruct((batch,), jnp.int32)] if told else []
    variables = jax.device_get(model.weights_for(head))

    def predict(*batched: Array) -> Array:
        return jax.lax.map(lambda one: _probabilities(model, variables, head, *one), batched)

    path.write_bytes(jax.export.export(jax.jit(predict), platforms=("cpu", "cuda", "tpu"))(*arguments).serialize())
    description = {
        "usage": f"jax.export.deserialize(bytearray(CONTENTS)).call(clouds{', categories' * told})",
        "clouds": {
            "dtype": "float32",
            "shape": ["batch", info.kept_points if info.segments else f"{info.kept_points} or more", len(columns)],
            "columns": columns,
            "notes": "Distinct, finite points in any order and units. Subtract a large offset in float64 first. "
            "Normals, if listed, may be zeros to have them estimated.",
        },
        **(
            {"categories": {"dtype": "int32", "shape": ["batch"], "values": "indices into class_names"}} if told else {}
        ),
        "output": "probabilities " + ("[batch, points, part_labels]" if info.segments else "[batch, class_names]"),
        "class_names": info.class_names,
        **({"part_labels": info.part_labels} if info.segments else {}),
    }
    path.with_name(f"{path.name}.json").write_text(json.dumps(description, indent=2) + "\n", encoding="utf-8")


def _probabilities(model: Predictor, variables: Any, head: str, cloud: Array, category: Array | None = None) -> Array:
    """`Preprocessor` for a clean cloud, in float32, and then the head."""
    info = model.info
    points = cloud[:, :3] - cloud[0, :3]
    points -= points.mean(0)
    radii = geometry.norm(points)
    points /= radii.max()
    outermost_first = jnp.argsort(-radii)
    rows = outermost_first[geometry.farthest_point_sample(points[outermost_first], info.kept_points, 0, "xla")]
    own = jnp.zeros((info.kept_points, 3)) if info.normals == "estimated" else geometry.unit(cloud[rows, 3:6])
    normals = complete_normals(points[rows], own, info.kept_points, estimate=True, orient=info.normals != "given")
    example = {"points": points[rows], "normals": normals}
    example |= {"scalars": cloud[rows, -len(info.scalars) :]} if info.scalars else {}
    example |= {} if category is None else {"labels": category}
    chances = model.answer(variables, jax.tree.map(lambda values: values[None], example)).probabilities[head][0]
    if not info.segments:
        return chances
    return geometry.interpolate(chances, geometry.interpolation(points, points[rows[: model.network.points]], "xla"))
