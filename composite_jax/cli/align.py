"""The `align` command."""

import json
from pathlib import Path

import composite_jax as cj
from composite_jax.cli.outputs import write_deviation_ply
from composite_jax.data.files import read_rows
from composite_jax.log import logger
from composite_jax.storage.outputs import check_output


def run(scan: str, model: str, output: Path | None) -> None:
    if output:
        check_output(output, ".ply")
    found = cj.align(scan, model)
    if not found.fits:
        logger.warning(f"{scan} does not fit {model}: only {found.overlap:.0%} of it overlaps. Do their units agree?")
    if output:
        shape = read_rows(scan)
        placed = cj.Shape(shape.points @ found.matrix[:3, :3].T + found.matrix[:3, 3], shape.faces)
        highest = write_deviation_ply(output, placed, found.deviations(shape.points))
        logger.info(f"In {output}, blue is no deviation, and red is {highest:.3g} or more.")
    scores = {"distance": found.distance, "overlap": found.overlap, "fits": found.fits}
    print(json.dumps({"matrix": found.matrix.tolist(), **scores}))
