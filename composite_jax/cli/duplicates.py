"""The `duplicates` command."""

from pathlib import Path

import composite_jax as cj
from composite_jax.cli.inputs import Inputs, attempting
from composite_jax.cli.outputs import csv_writer, path_cell
from composite_jax.errors import naming
from composite_jax.matching.comparison import Surface, surface
from composite_jax.matching.duplicates import find_duplicates
from composite_jax.parallel.threads import in_threads
from composite_jax.storage.signatures import DUPLICATE_COLUMNS


def run(workdir: str | None, paths: list[str], output: Path | None) -> None:
    with Inputs(paths) as inputs, csv_writer(output, DUPLICATE_COLUMNS) as writer:
        embeddings = dict(inputs.usable(cj.load(workdir).embed_each(inputs.files))) if workdir else None
        surfaces = dict(inputs.usable(in_threads(attempting(_surface), inputs.files)))
        files = list(surfaces)
        vectors = None if embeddings is None else [embeddings[file] for file in files]
        for first, second, distance, verdict in find_duplicates(list(surfaces.values()), vectors):
            writer.writerow([path_cell(files[first]), path_cell(files[second]), f"{distance:.5f}", verdict])


def _surface(file: Path) -> Surface:
    shape = cj.read_shape(file)
    with naming(file):
        return surface(shape)
