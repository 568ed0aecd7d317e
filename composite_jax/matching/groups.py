"""Finding all matching pairs among many shapes with few comparisons.

Each group has a leader, its finest shape, with which every member has been compared. Two members match through it.
"""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from composite_jax.matching.sampled import Match
from composite_jax.parallel.threads import in_threads

CANDIDATES = 10
_EXACT = 1e-4  # A member so near its leader matches whatever that does.
Pair = tuple[int, int]
_Group = dict[int, Match]  # How each member relates to the first.
_ITSELF = Match(0, 1, False)


class Space(NamedTuple):
    """`vectors` `[M, D]` for some `rows` `[M]` of the shapes. Those that match lie near each other."""

    rows: np.ndarray
    vectors: np.ndarray


def matching_pairs(
    order: Sequence[int], spaces: Sequence[Space], compare: Callable[[int, int], Match | None], chains: bool
) -> dict[Pair, Match]:
    """Returns the matches by pair of rows, the lower first.

    Args:
        order: all rows, the finest shape first.
        spaces: where to look for candidates.
        compare: the slow test.
        chains: whether any two members of a group match. If not, only exact copies are taken on trust.
    """
    known = _Comparisons(compare)
    groups: list[_Group] = [{row: _ITSELF} for row in order]
    # Copies fill each other's lists, so a first look merges most of them, and a group that grows looks again.
    searching, count = list(order), 1
    while searching:
        sizes = {next(iter(group)): len(group) for group in groups}
        known.add(pair for space in spaces for pair in _nearest(space, searching, list(sizes), count))
        groups = _grouped(order, known)
        grown = [leader for group in groups if len(group) > sizes.get(leader := next(iter(group)), 0)]
        searching, count = list(order) if count == 1 else grown, CANDIDATES

    implied, doubtful = {}, []
    for group in groups:
        for (a, to_a), (b, to_b) in itertools.combinations(sorted(group.items()), 2):
            implied[a, b] = _chained(_reversed(to_a), to_b)
            doubtful += [(a, b)] * (not chains and min(to_a.distance, to_b.distance) > _EXACT)
        leader = next(iter(group))
        twins = [(row, found) for row, found in group.items() if row != leader and found.distance < _EXACT]
        for outsider, (twin, to_twin) in itertools.product(known.links[leader].keys() - group.keys(), twins):
            found = _chained(known.links[outsider][leader], to_twin)
            implied[_pair(outsider, twin)] = found if outsider < twin else _reversed(found)
    known.add(doubtful)
    return {pair: found for pair, found in (implied | known.results).items() if found}


class _Comparisons:
    """The `results` so far, and for each row its `links` to those that it matches."""

    def __init__(self, compare: Callable[[int, int], Match | None]) -> None:
        self._compare = compare
        self.results: dict[Pair, Match | None] = {}
        self.links: dict[int, dict[int, Match]] = collections.defaultdict(dict)

    def add(self, pairs: Iterable[Pair]) -> None:
        new = sorted({_pair(a, b) for a, b in pairs if a != b} - self.results.keys())
        results = in_threads(lambda pair: self._compare(*pair), new)
        shown = tqdm(new, "Comparing", unit="pair", leave=False, delay=1, disable=None)
        for (a, b), found in zip(shown, results, strict=True):
            self.results[a, b] = found
            if found:
                self.links[a][b], self.links[b][a] = found, _reversed(found)


def _grouped(order: Sequence[int], known: _Comparisons) -> list[_Group]:
    """Each connected set's finest shape leads those that match it. The others start again."""
    groups: list[_Group] = []
    left = list(order)
    while left:
        sets = list(_connected(left, known.links))
        known.add((rows[0], row) for rows in sets for row in rows)
        new = [
            {first: _ITSELF} | {r: known.links[first][r] for r in rest if r in known.links[first]}
            for first, *rest in sets
        ]
        placed = {row for group in new for row in group}
        groups, left = groups + new, [row for row in left if row not in placed]
    return groups


def _connected(rows: Sequence[int], links: dict[int, dict[int, Match]]) -> Iterator[list[int]]:
    unseen = set(rows)
    for first in rows:
        if first in unseen:
            unseen.remove(first)
            reached = [first]
            for row in reached:
                reached += (new := links[row].keys() & unseen)
                unseen -= new
            yield reached


def _nearest(space: Space, rows: Sequence[int], among: Sequence[int], count: int) -> Iterator[Pair]:
    asking, offered = np.flatnonzero(np.isin(space.rows, rows)), np.isin(space.rows, among)
    vectors, count = space.vectors - space.vectors.mean(0), min(count + 1, int(offered.sum()))
    others, names = vectors[offered], space.rows[offered]
    for block in np.array_split(asking, 1 + len(asking) // 512) if count else ():
        distances = np.square(others).sum(1) - 2 * vectors[block] @ others.T
        nearest = names[np.argpartition(distances, count - 1)[:, :count]]
        yield from zip(space.rows[block].repeat(count).tolist(), nearest.ravel().tolist(), strict=True)


def _pair(a: int, b: int) -> Pair:
    return min(a, b), max(a, b)


def _reversed(found: Match) -> Match:
    return found._replace(scale=1 / found.scale)


def _chained(first: Match, second: Match) -> Match:
    # Two copies of one rescaled shape must come out as the same size.
    distance, scale = first.distance + second.distance, first.scale * second.scale
    return Match(distance, 1.0 if abs(np.log(scale)) <= distance + 1e-5 else scale, first.mirrored != second.mirrored)
