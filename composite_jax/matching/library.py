"""`Library`: finding which part of a folder a shape or a scan is."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from composite_jax.data.files import each_shape, read_shape
from composite_jax.data.shape import Shape
from composite_jax.data.sources.listing import list_folder
from composite_jax.errors import InputError, all_of, attempting, naming
from composite_jax.log import logger
from composite_jax.matching import exact
from composite_jax.matching.alignment import in_own_units, lay, named_shape, named_surface
from composite_jax.matching.index import Arrays, Index
from composite_jax.matching.likeness import Likeness, form_histograms
from composite_jax.matching.opinions import Opinions
from composite_jax.matching.solids import solid
from composite_jax.matching.surfaces import Surface, surface
from composite_jax.matching.verification import CLOSE, Placed, Query
from composite_jax.matching.views import log_lengths, view_lengths
from composite_jax.parallel.threads import in_threads

_EFFORTS = (20, 5), (70, 16)  # The lengths of the short list and of the finalists'. The second is for near misses.
_FARTHEST_LENGTHS = 0.2
_NEAR = 0.02  # A part that fits so well is ranked by its fit, before all others.
_SIZE_WEIGHT = 0.02  # Of a factor of e in size, against form.
_FIELDS = [field.name for field in dataclasses.fields(Surface)]


@dataclasses.dataclass(frozen=True, eq=False)
class Hit:
    """A library's `file`, its `distance` from the query, and the `verdict`: `same` or `similar`."""

    file: Path
    distance: float
    verdict: str
    _matrix: Callable[[], np.ndarray] = dataclasses.field(repr=False)

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        """`[4, 4]`, which lays the query on the part as well as it can. It is rigid unless any size was allowed."""
        return self._matrix()


class Library:
    """The shapes below `folder`, as they are now. With the run in `workdir`, that decides which are similar."""

    def __init__(self, folder: str | os.PathLike, workdir: str | os.PathLike | None = None) -> None:
        folder = Path(folder).expanduser()
        if not folder.is_dir():
            raise InputError(f"The library {folder} is not a folder.")
        listing = list_folder(folder)
        for note in listing.notes:
            logger.warning("%s", note)
        self._opinions = Opinions(workdir) if workdir else None
        self._index = Index(folder, "shapes")
        self.files = self._index.update(listing.shapes, lambda files: in_threads(attempting(_described), files))
        if self._opinions:
            self.files = self._opinions.learn(folder, self.files)
        if not self.files:
            raise InputError(f"There are no usable shapes in {folder}.")
        self._views, histograms = map(np.stack, zip(*self._index.read(self.files, ["views", "form"]), strict=True))
        self._likeness = Likeness(histograms)

    def search(self, queries: Any, top: int = 5, any_size: bool = False) -> list[list[Hit]]:
        """Returns each query's `top` hits, the best first. A query is an array, a shape or a path."""
        return all_of(self.search_each(queries, top, any_size))

    def search_each(self, queries: Any, top: int = 5, any_size: bool = False) -> Iterator[list[Hit] | InputError]:
        """Yields each query's hits, or the error that makes it unusable."""
        if top < 1:
            raise InputError(f"top must be 1 or more, but is {top}.")

        def hits(numbered: tuple[int, Any]) -> list[Hit]:
            shape, name = named_shape(numbered[1], f"Query {numbered[0]}")
            with naming(name):
                return self._hits(shape, top, any_size)

        return map(attempting(hits), enumerate(each_shape(queries)))

    def _hits(self, shape: Shape, top: int, any_size: bool) -> list[Hit]:
        query = Query(seen := surface(shape), any_size)
        errors, growths = self._length_errors(seen, any_size)
        listed = np.argsort(errors)[: (errors < _FARTHEST_LENGTHS).sum()].tolist()
        for length, finalists in _EFFORTS:
            parts = self._surfaces(rows := listed[:length])
            scales = [seen.radius * growths[row] / part.radius for row, part in zip(rows, parts, strict=True)]
            tried = query.placed_on(parts, scales, finalists).items()
            near = {rows[n]: (parts[n], placed) for n, placed in tried if placed.distance < CLOSE}
            same = self._same(shape, query, near, any_size)
            if same or len(listed) <= finalists or all(placed.distance > _NEAR for _, placed in near.values()):
                break

        distances = _NEAR + self.unlikeness(shape, seen, any_size)
        poses = {row: in_own_units(placed.pose, seen, part) for row, (part, placed) in near.items()}
        for row, (_, placed) in near.items():
            if placed.distance < _NEAR or row in same:
                distances[row] = min(placed.distance, _NEAR)

        def matrix(row: int) -> np.ndarray:
            if row in poses:
                return poses[row]
            (part,) = self._surfaces([row])
            return in_own_units(
                lay(seen, part, seen.radius * growths[row] / part.radius, any_size).poses.at(0), seen, part
            )

        best = np.lexsort([distances, ~np.isin(np.arange(len(distances)), same)])[:top]
        shown = np.maximum.accumulate(distances[best])
        return [
            Hit(self.files[row], distance, "same" if row in same else "similar", functools.partial(matrix, row))
            for row, distance in zip(best.tolist(), shown.tolist(), strict=True)
        ]

    def _length_errors(self, seen: Surface, any_size: bool) -> tuple[np.ndarray, np.ndarray]:
        """Returns how far the lengths of each part's nearest view are off `[S]`, and by what factor it is larger."""
        differences = self._views - log_lengths(seen.spread(1536), seen.radius)
        growths = differences.mean(-1) * any_size
        errors = np.einsum("svl,svl->sv", differences, differences) / differences.shape[-1] - growths**2
        nearest = np.arange(len(errors)), errors.argmin(1)
        return np.sqrt(np.abs(errors[nearest])), np.exp(growths[nearest], dtype=float)

    def unlikeness(self, shape: Shape, seen: Surface, any_size: bool) -> np.ndarray:
        """Returns `[S]`, by which the parts that do not fit are ranked. `seen` is the surface of `shape`."""
        distances = self._likeness.distances(form_histograms(seen)).astype(float)
        if not any_size:
            widths = self._views[:, 0, -1] - log_lengths(seen.spread(1536), seen.radius)[-1]
            distances += _SIZE_WEIGHT * np.abs(widths)
        return distances if self._opinions is None else self._opinions.distances(shape) + 0.02 * distances

    def _same(self, shape: Shape, query: Query, near: dict[int, tuple[Surface, Placed]], any_size: bool) -> list[int]:
        """Two meshes are compared exactly. Otherwise a part must explain the query, and no other far better."""
        least, whole, same = min((placed.distance for _, placed in near.values()), default=0), None, []
        for row, (part, placed) in near.items():
            explains = placed.distance <= 1.05 * least + 2e-5 and query.is_view_of(part, placed)
            if part.is_mesh and shape.faces is not None and placed.gap < _NEAR and placed.lack < _NEAR:
                whole = whole or solid(shape)
                found = exact.match(whole, solid(read_shape(self.files[row])), 0)
                explains = found is not None and not found.mirrored and (any_size or found.scale == 1)
            if explains:
                same.append(row)
        return same

    def _surfaces(self, rows: Sequence[int]) -> list[Surface]:
        return [Surface(*arrays) for arrays in self._index.read([self.files[row] for row in rows], _FIELDS)]


def _described(file: Path) -> Arrays:
    part = named_surface(file, "")
    return {name: getattr(part, name) for name in _FIELDS} | {
        "views": view_lengths(part),
        "form": form_histograms(part),
    }
