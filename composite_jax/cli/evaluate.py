"""The `evaluate` command."""

import json

from composite_jax.evaluation.evaluate import evaluate


def run(workdir: str, data: str | None, rotation: str | None, damage: str) -> None:
    print(json.dumps(evaluate(workdir, data, rotation, damage=damage), indent=2))
