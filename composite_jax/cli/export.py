"""The `export` command."""

from pathlib import Path

import composite_jax as cj
from composite_jax.inference.export import export


def run(workdir: str, output: Path, head: str, novelty: bool) -> None:
    export(cj.load(workdir), output, head, novelty)
