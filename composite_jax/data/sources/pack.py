"""Packs: a folder of `train*.npz` and `test*.npz`."""

import contextlib
import functools
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from composite_jax.data.sources.arrays import Arrays, array_entries
from composite_jax.data.sources.source import CLASSIFICATION, SEGMENTATION, Source, Wanted, locate, visible
from composite_jax.errors import InputError

_PER_SHAPE = ("points", "labels", "normals", "parts", "names", "groups")


def is_pack(root: Path) -> bool:
    """A shape of its own may be called train.npz too, so one of a pack's arrays must be there."""
    files = locate(root, "train*.npz")
    if not files:
        return False
    with _opened(files[0]) as stored:
        return "class_names" in stored or ("points" in stored and stored["points"].ndim == 3)


def read_pack(root: Path, wanted: Wanted) -> Source:
    train = locate(root, "train*.npz")
    test = visible(train[0].parent.glob("test*.npz"))
    first, *others = headers = [_header(file) for file in train + test]
    if "class_names" not in first:
        raise InputError(f"{train[0]} has no array of class_names.")
    for file, header in zip([*train[1:], *test], others, strict=True):
        for key in ("class_names", "part_offsets", "has_parts"):
            if key in header and header[key] != first.get(key):
                raise InputError(f"{file} and {train[0]} differ in {key}.")
    offsets = first.get("part_offsets", []) if first["has_parts"] else []
    if offsets and (len(offsets) != len(first["class_names"]) + 1 or offsets[0] or min(np.diff(offsets)) < 1):
        raise InputError(f"{train[0]}: part_offsets must rise from 0, with one more entry than class_names.")
    read = functools.partial(_shapes, scalars=wanted.scalars)
    return Source(
        [str(name) for name in first["class_names"]],
        array_entries(train, read),
        array_entries(test, read),
        up_axis=first.get("up_axis", "z"),
        has_normals=all(header["has_normals"] for header in headers),
        task=SEGMENTATION if first["has_parts"] else CLASSIFICATION,
        part_offsets=offsets,
    )


def _header(file: Path) -> dict[str, Any]:
    with _opened(file) as stored:
        arrays = {key: stored[key] for key in ("class_names", "part_offsets", "up_axis") if key in stored}
        header = {key: values.astype(int if key == "part_offsets" else str).tolist() for key, values in arrays.items()}
        return header | {"has_normals": "normals" in stored, "has_parts": "parts" in stored}


def _shapes(file: Path, scalars: tuple[str, ...]) -> Arrays:
    with _opened(file) as stored:
        keys = {key: key for key in _PER_SHAPE} | {f"scalars/{name}": name for name in scalars}
        return {ours: stored[key] for ours, key in keys.items() if key in stored}


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[Any]:
    try:
        with np.load(file) as stored:
            yield stored
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{file} is not a readable NPZ file of plain arrays: {error}") from error
