"""Packs: a folder of `train*.npz` and `test*.npz`."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from composite_jax.data.datasets.arrays import array_examples
from composite_jax.data.source import Source, locate, visible
from composite_jax.errors import InputError

_PER_SHAPE = ("points", "labels", "normals", "parts", "names", "groups")


def is_pack(root: Path) -> bool:
    return bool(locate(root, "train*.npz"))


def read_pack(root: Path) -> Source:
    train = locate(root, "train*.npz")
    test = visible(train[0].parent.glob("test*.npz"))
    headers = [
        _load(file, ("class_names", "part_offsets", "up_axis", "normals", "parts"), True) for file in train + test
    ]
    first = headers[0]
    if "class_names" not in first:
        raise InputError(f"{train[0]} has no array of class_names.")
    for file, header in zip(train + test, headers, strict=True):
        for key in ("class_names", "part_offsets"):
            if key in header and not np.array_equal(header[key], first.get(key, [])):
                raise InputError(f"{file} and {train[0]} differ in {key}.")
        if ("parts" in header) != ("parts" in first):
            raise InputError(f"Only one of {file} and {train[0]} has parts.")
    offsets = []
    if "parts" in first:
        offsets = first.get("part_offsets", np.array([0, 1 + max(h["parts"] for h in headers)])).tolist()
    return Source(
        first["class_names"].astype(str).tolist(),
        *(array_examples(files, lambda file: _load(file, _PER_SHAPE)) for files in (train, test)),
        up_axis=str(first.get("up_axis", "z")),
        has_normals=all("normals" in header for header in headers),
        part_offsets=[int(offset) for offset in offsets],
    )


def _load(file: Path, keys: Iterable[str], only_maxima: bool = False) -> dict[str, np.ndarray]:
    """The named arrays that the file has. With `only_maxima`, per-point arrays shrink to their largest value."""
    try:
        with np.load(file) as stored:
            arrays = {key: stored[key] for key in keys if key in stored}
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{file} is not a readable NPZ file of plain arrays: {error}") from error
    return {key: v.max(initial=0) if only_maxima and v.ndim > 1 else v for key, v in arrays.items()}
