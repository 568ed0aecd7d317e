"""Reading and preprocessing every entry of a source, into the cache's files."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from composite_jax.data.cache import Cached, ColumnWriter
from composite_jax.data.copies import copy_sets
from composite_jax.data.dataset import Dataset, Role, Skipped
from composite_jax.data.example import UNLABELLED, Example, PointValues, ShapeValues
from composite_jax.data.fingerprint import fingerprint
from composite_jax.data.info import DataInfo
from composite_jax.data.preprocess import Preprocessor
from composite_jax.data.shape import Shape, checked
from composite_jax.data.sources.source import SEGMENTATION, Entry, Source
from composite_jax.errors import InputError, UnavailableError
from composite_jax.parallel.processes import in_processes, worker_count


class _Summary(NamedTuple):
    """What is kept in memory of one usable entry."""

    fingerprint: np.ndarray
    point_checksum: int
    checksum: int
    dropped: int
    strays: int
    radius: float


def build_dataset(folder: Path, source: Source, preprocessor: Preprocessor) -> Cached:
    """Preprocesses the source's entries into files in `folder`. Unusable ones are skipped, with the reason."""
    marked = {Role.TRAIN: source.train, Role.VALIDATION: source.validation, Role.TEST: source.test}
    entries = [(entry, role) for role, own in marked.items() for entry in own]
    description, workers = dataclasses.replace(source, train=(), validation=(), test=()), worker_count(len(entries))
    attempt = functools.partial(_attempt, source=description, preprocessor=preprocessor)
    results = in_processes(attempt, (_detached(entry) if workers else entry for entry, _ in entries), workers)
    progress = tqdm(results, "Preparing shapes", len(entries), leave=False, unit="shape", disable=None)
    usable, skipped, provisional = [], [], False
    numbers: dict[int, int] = {UNLABELLED: UNLABELLED}
    with contextlib.closing(ColumnWriter(folder)) as writer:
        for place, (result, (entry, role)) in enumerate(zip(progress, entries, strict=True)):
            if isinstance(result, Exception):
                reason = str(result) if entry.name in str(result) else f"{entry.name}: {result}"
                skipped.append(Skipped(place, entry.label, entry.group, role, reason))
                provisional |= isinstance(result, UnavailableError | OSError)
                continue
            values, summary = result
            writer.append(values._replace(segments=_numbered_as_met(values.segments, numbers)))
            usable.append((entry, role, summary))
    if not usable:
        raise InputError(f"There are no usable shapes. {skipped[0].reason if skipped else ''}".strip())

    kept, roles, summaries = zip(*usable, strict=True)
    per_point = writer.mapped()
    offsets, labels = _renumber_segments(per_point.segments, numbers, list(source.part_offsets))
    contents = [(entry.label, role, summary.checksum) for entry, role, summary in usable if role != Role.TEST]
    info = DataInfo(
        source.task,
        list(source.class_names),
        offsets,
        labels,
        source.up_axis,
        preprocessor.count,
        preprocessor.normals,
        list(preprocessor.scalars),
        scalar_scales=[],  # They depend on which shapes a run trains on.
        digest=hashlib.sha256(json.dumps([list(source.class_names), contents]).encode()).hexdigest(),
        drop_strays=preprocessor.drop_strays,
        mesh_sampling=preprocessor.mesh_sampling,
    )
    fingerprints = np.stack([summary.fingerprint for summary in summaries])
    radii = np.array([summary.radius for summary in summaries], np.float32)
    dataset = Dataset(
        info,
        Example(per_point, ShapeValues(np.array([entry.label for entry in kept], np.int32), radius=radii)),
        [entry.name for entry in kept],
        [entry.group for entry in kept],
        np.array(roles, np.int8),
        fingerprints,
        copy_sets(fingerprints),
        np.array([summary.point_checksum for summary in summaries]),
        skipped,
    )
    notes = list(source.notes)
    if dropped := sum(summary.dropped for summary in summaries):
        notes.append(f"Dropped {dropped:,} points whose values of {', '.join(preprocessor.scalars)} are not finite.")
    if strays := [summary.strays for summary in summaries if summary.strays]:
        notes.append(f"Dropped {sum(strays):,} stray points from {len(strays):,} of the {len(kept):,} shapes.")
    return Cached(dataset, notes, provisional)


def _detached(entry: Entry) -> Entry:
    """Returns an entry that another process can load, and that fails there if it fails here."""
    if not entry.shares_file:
        return entry
    try:
        shape = entry.load()
    except (OSError, ValueError) as error:
        return entry._replace(load=functools.partial(_raise, error))
    return entry._replace(load=lambda: shape)


def _raise(error: Exception) -> Shape:
    raise error


def _attempt(entry: Entry, source: Source, preprocessor: Preprocessor) -> tuple[PointValues, _Summary] | Exception:
    """Returns the error of an unusable entry, and raises that of a wrongly labelled data set."""
    if not 0 <= entry.label < len(source.class_names):
        raise InputError(f"{entry.name} has label {entry.label}, but there are {len(source.class_names)} classes.")
    try:
        shape = entry.load()
        if source.task != SEGMENTATION:
            shape = dataclasses.replace(shape, parts=None, face_parts=None)
        shape = checked(shape, entry.name)
        preprocessed = preprocessor(shape)
    except (OSError, ValueError) as error:
        return error
    segments = preprocessed.values.segments
    if source.task == SEGMENTATION and (segments is None or segments.max() == UNLABELLED):
        return InputError("has no labelled points")
    if source.part_offsets:
        low, high = source.part_offsets[entry.label : entry.label + 2]
        labelled = segments[segments != UNLABELLED]
        if labelled.min() < low or labelled.max() >= high:
            raise InputError(f"{entry.name} has segment labels outside its class's range, {low} to {high - 1}.")
    checksums, losses = _checksums(shape, preprocessor), (preprocessed.dropped, preprocessed.strays)
    return preprocessed.values, _Summary(fingerprint(shape), *checksums, *losses, preprocessed.placement.radius)


def _checksums(shape: Shape, preprocessor: Preprocessor) -> tuple[int, int]:
    """Returns one of the points and their labels, as in runs of format 2, and one of all that can be learnt."""
    of_points = zlib.crc32(shape.points.tobytes())
    if shape.parts is not None:
        with np.errstate(invalid="ignore"):
            of_points = zlib.crc32(np.nan_to_num(shape.parts).astype(np.int32).tobytes(), of_points)
    of_all = of_points
    scalars = [shape.scalars[name] for name in preprocessor.scalars]
    for values in (shape.faces, shape.normals, shape.parts, shape.face_parts, *scalars):
        if values is not None:
            of_all = zlib.crc32(np.asarray(values, np.float32).tobytes(), of_all)
    return of_points, of_all


def _numbered_as_met(labels: np.ndarray | None, numbers: dict[int, int]) -> np.ndarray | None:
    """Replaces labels of any size with small numbers, and adds those that are new to `numbers`."""
    if labels is None:
        return None
    distinct, rows = np.unique(labels, return_inverse=True)
    return np.array([numbers.setdefault(label, len(numbers) - 1) for label in distinct.tolist()], np.int32)[rows]


def _renumber_segments(
    segments: np.memmap | None, numbers: dict[int, int], offsets: list[int]
) -> tuple[list[int], list[int]]:
    """Numbers `segments` `[S, P]` in the order of their labels, in place. Returns `part_offsets` and `part_labels`."""
    if segments is None:
        return [], []
    met = [label for label in numbers if label != UNLABELLED]
    labels = list(range(offsets[-1])) if offsets else sorted(met)
    final = np.append(np.searchsorted(labels, met), UNLABELLED)  # UNLABELLED is also the index of the last entry.
    for row in segments:
        row[:] = final[row]
    segments.flush()
    return offsets or [0, len(labels)], labels
