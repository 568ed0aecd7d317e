"""Entries for files that hold many shapes as arrays."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from composite_jax.data.shape import Shape
from composite_jax.data.sources.segment_labels import has_fractions
from composite_jax.data.sources.source import Entry
from composite_jax.errors import InputError

Arrays = Mapping[str, np.ndarray]


def array_entries(files: Sequence[Path], read: Callable[[Path], Arrays]) -> list[Entry]:
    """Returns one entry per row, with only a file or two in memory at a time.

    `read` gives `points` `[S, N, 3]` and `labels` `[S]`, and may give `normals`, `parts`, `names`, `groups` and
    per-point values named `scalars/NAME`.
    """
    cached = functools.lru_cache(maxsize=2)(read)

    def load(file: Path, row: int) -> Shape:
        one = {key: values[row] for key, values in cached(file).items()}
        scalars = {key.removeprefix("scalars/"): one[key] for key in one if key.startswith("scalars/")}
        return Shape(one["points"], None, one.get("normals"), scalars, one.get("parts"))

    entries = []
    for file in files:
        arrays = cached(file)
        _check(file, arrays)
        for row, label in enumerate(arrays["labels"]):
            name = str(arrays["names"][row]) if "names" in arrays else f"{file.stem}/{row}"
            group = str(arrays["groups"][row]) if "groups" in arrays else ""
            entries.append(Entry(name, int(label), functools.partial(load, file, row), group, shares_file=True))
    return entries


def _check(file: Path, arrays: Arrays) -> None:
    for required in ("points", "labels"):
        if required not in arrays:
            raise InputError(f"{file} has no array of {required}.")
    points = arrays["points"]
    if points.ndim != 3 or points.shape[2] != 3:
        raise InputError(f"{file}: points must have shape [shapes, points, 3], not {list(points.shape)}.")
    for key, values in arrays.items():
        axes = 3 if key in ("points", "normals") else 1 if key in ("labels", "names", "groups") else 2
        if values.shape != points.shape[:axes]:
            raise InputError(f"{file}: {key} must have shape {list(points.shape[:axes])}, not {list(values.shape)}.")
        if key not in ("names", "groups") and values.dtype.kind not in "biuf":
            raise InputError(f"{file}: {key} must be numbers.")
        # NaN marks an unlabelled point, but every shape needs a class.
        if key in ("labels", "parts") and (has_fractions(values) or (key == "labels" and np.isnan(values).any())):
            raise InputError(f"{file}: {key} must be whole numbers.")


def read_hdf5(file: Path, keys: Mapping[str, str]) -> dict[str, np.ndarray]:
    """Returns the arrays that `keys` maps to our names, where the file has them."""
    import h5py

    try:
        with h5py.File(file) as stored:
            arrays = {ours: stored[theirs][()] for theirs, ours in keys.items() if theirs in stored}
    except OSError as error:
        raise InputError(f"{file} is not a readable HDF5 file. Fetch it again.") from error
    return {key: values.ravel() if key == "labels" else values for key, values in arrays.items()}
