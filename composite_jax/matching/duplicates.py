"""Finding the same part among many shapes, in any pose, meshing or format."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from composite_jax.matching.comparison import NOISE, Match, Surface, match
from composite_jax.matching.descriptors import descriptors
from composite_jax.parallel.threads import in_threads

_CANDIDATES = 10
_SAME_SIZE = 0.015
_Pair = tuple[int, int]


class Duplicate(NamedTuple):
    """Two indices, their mean distance relative to the shapes' radius, and `same`, `rescaled` or `mirrored`."""

    first: int
    second: int
    distance: float
    verdict: str


def find_duplicates(surfaces: Sequence[Surface], embeddings: Sequence[np.ndarray] | None = None) -> list[Duplicate]:
    """Aligns each shape with its nearest few, by descriptor and by `embeddings` `[S, D]` if given. Closest first."""
    if len(surfaces) < 2:
        return []
    few = len(surfaces) <= _CANDIDATES + 1  # Then all pairs are tried anyway.
    spaces = [
        np.zeros((len(surfaces), 1)) if few else descriptors(surfaces),
        *([] if embeddings is None else [np.stack(embeddings)]),
    ]
    tried: dict[_Pair, Match | None] = {}

    def align(pairs: Iterable[_Pair]) -> None:
        new = sorted(set(pairs) - tried.keys())
        results = in_threads(lambda pair: match(surfaces[pair[0]], surfaces[pair[1]]), new)
        tried.update(zip(tqdm(new, "Aligning", unit="pair", leave=False, delay=1, disable=None), results, strict=True))

    # Copies of one part fill each other's lists, so a group that has grown looks again, past its own members.
    groups = [{row: Match(0, 1, False)} for row in range(len(surfaces))]
    searching = list(range(len(surfaces)))
    while searching:
        leaders = np.array([next(iter(group)) for group in groups])
        align(pair for vectors in spaces for pair in _nearest(vectors, searching, leaders))
        sizes, groups = {next(iter(group)): len(group) for group in groups}, _groups(surfaces, tried)
        searching = [leader for group in groups if len(group) > sizes.get(leader := next(iter(group)), 0)]

    implied = {}
    for group in groups:
        for a, b in itertools.combinations(sorted(group), 2):
            ends = group[a], group[b]
            implied[a, b] = Match(
                ends[0].distance + ends[1].distance, ends[1].scale / ends[0].scale, ends[0].mirrored != ends[1].mirrored
            )
    # Small errors may add up along a chain, so only a short one stands in for an alignment.
    align(pair for pair, chain in implied.items() if chain.distance > 2 * NOISE)
    found = [Duplicate(*pair, m.distance, _verdict(m)) for pair, m in (implied | tried).items() if m is not None]
    return sorted(found, key=lambda duplicate: (duplicate.distance, duplicate[:2]))


def _verdict(found: Match) -> str:
    return "mirrored" if found.mirrored else "same" if abs(np.log(found.scale)) <= _SAME_SIZE else "rescaled"


def _nearest(vectors: np.ndarray, rows: Sequence[int], among: np.ndarray) -> Iterator[_Pair]:
    others = vectors[among] - vectors.mean(0)
    lengths, count = np.square(others).sum(1), min(_CANDIDATES + 1, len(among))
    for block in np.array_split(rows, 1 + len(rows) // 512):
        distances = lengths - 2 * (vectors[block] - vectors.mean(0)) @ others.T
        for row, nearest in zip(
            block.tolist(), among[np.argpartition(distances, count - 1)[:, :count]].tolist(), strict=True
        ):
            yield from ((min(row, other), max(row, other)) for other in nearest if other != row)


def _groups(surfaces: Sequence[Surface], tried: dict[_Pair, Match | None]) -> list[dict[int, Match]]:
    """Connected shapes, the densest first, each with how it relates to that one."""
    links: list[dict[int, Match]] = [{} for _ in surfaces]
    for (a, b), found in tried.items():
        if found is not None:
            links[a][b], links[b][a] = found, found._replace(scale=1 / found.scale)
    groups: list[dict[int, Match]] = []
    seen: set[int] = set()
    for leader in sorted(range(len(surfaces)), key=lambda row: surfaces[row].spacing):
        if leader in seen:
            continue
        group, queue = {leader: Match(0, 1, False)}, [leader]
        for row in queue:
            for other, step in links[row].items():
                if other not in group:
                    far = group[row]
                    group[other] = Match(
                        far.distance + step.distance, far.scale * step.scale, far.mirrored != step.mirrored
                    )
                    queue.append(other)
        seen |= group.keys()
        groups.append(group)
    return groups
