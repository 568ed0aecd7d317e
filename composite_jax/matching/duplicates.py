"""Finding the same part among many files, in any pose, meshing or format."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from composite_jax.data.files import read_shape
from composite_jax.errors import naming
from composite_jax.matching import exact, sampled
from composite_jax.matching.descriptors import descriptors
from composite_jax.matching.groups import CANDIDATES, Space, matching_pairs
from composite_jax.matching.sampled import Match, Samples
from composite_jax.matching.solids import Outline, outline, solid
from composite_jax.parallel.threads import in_threads

_MESHES_IN_MEMORY = 64


class Duplicate(NamedTuple):
    """The `second` file is `scale` times the `first`, to within a mean `distance` relative to their size."""

    first: Path
    second: Path
    distance: float
    verdict: str
    scale: float


def summary(file: Path) -> Outline | Samples:
    """Returns what is kept of a mesh, or of a cloud."""
    shape = read_shape(file)
    with naming(file):
        return sampled.samples(shape) if shape.faces is None else outline(shape)


def find_duplicates(
    summaries: dict[Path, Outline | Samples], tolerance: float = 0, embeddings: Sequence[np.ndarray] | None = None
) -> list[Duplicate]:
    """Compares each shape with the few most like it, also by `embeddings` `[S, D]` if given. The closest come first."""
    files, kept = list(summaries), list(summaries.values())
    outlines = {row: one for row, one in enumerate(kept) if isinstance(one, Outline)}
    clouds = {row: one for row, one in enumerate(kept) if isinstance(one, Samples)}
    spaces = _mesh_spaces(outlines) + (
        [] if embeddings is None else [Space(np.arange(len(files)), np.stack(embeddings))]
    )
    samples: list[Samples] = []
    if clouds:
        samples += in_threads(lambda row: clouds.get(row) or sampled.samples(read_shape(files[row])), range(len(files)))
        few = len(files) <= CANDIDATES + 1  # Then all pairs are tried anyway.
        spaces.append(Space(np.arange(len(files)), np.zeros((len(files), 1)) if few else descriptors(samples)))
    whole = functools.lru_cache(_MESHES_IN_MEMORY)(lambda row: solid(read_shape(files[row])))

    def compare(a: int, b: int) -> Match | None:
        if a in clouds or b in clouds:
            return sampled.match(samples[a], samples[b], tolerance)
        likely = exact.might_match(outlines[a], outlines[b], tolerance)
        return exact.match(whole(a), whole(b), tolerance) if likely else None

    order = sorted(outlines, key=lambda row: outlines[row].allowance) + sorted(clouds, key=lambda r: clouds[r].spacing)
    pairs = matching_pairs(order, spaces, compare, chains=not tolerance)
    found = [Duplicate(files[a], files[b], m.distance, _verdict(m), m.scale) for (a, b), m in sorted(pairs.items())]
    return sorted(found, key=lambda duplicate: round(duplicate.distance, 5))


def _mesh_spaces(outlines: dict[int, Outline]) -> list[Space]:
    """A family of sizes crowds the space of forms, so a second space adds the size."""
    if not outlines:
        return []
    rows, forms = np.array(list(outlines)), np.array([one.form for one in outlines.values()])
    return [
        Space(rows, forms),
        Space(rows, np.column_stack([forms, [3 * np.log(one.size) for one in outlines.values()]])),
    ]


def _verdict(found: Match) -> str:
    return "mirrored" if found.mirrored else "same" if found.scale == 1 else "rescaled"
