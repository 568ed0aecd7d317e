"""The `embed` command."""

from pathlib import Path

import numpy as np

import composite_jax as cj
from composite_jax.cli.inputs import Inputs
from composite_jax.storage.outputs import writing_output


def run(workdir: str, paths: list[str], output: Path) -> None:
    with Inputs(paths) as inputs, writing_output(output, ".npz") as file:
        found = dict(inputs.usable(cj.load(workdir).embed_each(inputs.files)))
        np.savez(file, files=list(map(str, found)), embeddings=np.stack(list(found.values())))
