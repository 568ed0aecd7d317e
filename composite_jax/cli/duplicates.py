"""The `duplicates` command."""

from pathlib import Path

import composite_jax as cj
from composite_jax.cli.inputs import Inputs
from composite_jax.cli.outputs import csv_writer, path_cell
from composite_jax.errors import attempting
from composite_jax.matching.duplicates import find_duplicates, summary
from composite_jax.parallel.threads import in_threads
from composite_jax.storage.signatures import DUPLICATE_COLUMNS


def run(workdir: str | None, paths: list[str], output: Path | None, tolerance: float) -> None:
    with Inputs(paths) as inputs, csv_writer(output, DUPLICATE_COLUMNS) as writer:
        embeddings = dict(inputs.usable(cj.load(workdir).embed_each(inputs.files))) if workdir else None
        summaries = dict(inputs.usable(in_threads(attempting(summary), inputs.files)))
        vectors = None if embeddings is None else [embeddings[file] for file in summaries]
        for first, second, distance, verdict, scale in find_duplicates(summaries, tolerance, vectors):
            writer.writerow([path_cell(first), path_cell(second), f"{distance:.5f}", verdict, f"{scale:.6g}"])
