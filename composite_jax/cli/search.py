"""The `search` command."""

from pathlib import Path

import composite_jax as cj
from composite_jax.cli.inputs import Inputs
from composite_jax.cli.outputs import csv_writer, path_cell
from composite_jax.storage.signatures import SEARCH_COLUMNS


def run(library: str, paths: list[str], top: int, workdir: str | None, any_size: bool, output: Path | None) -> None:
    with Inputs(paths) as inputs, csv_writer(output, SEARCH_COLUMNS) as writer:
        parts = cj.Library(library, workdir)
        for query, hits in inputs.usable(parts.search_each(inputs.files, top, any_size)):
            for rank, hit in enumerate(hits, 1):
                writer.writerow([path_cell(query), rank, path_cell(hit.file), f"{hit.distance:.5f}", hit.verdict])
