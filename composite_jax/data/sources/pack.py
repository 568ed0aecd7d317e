"""Packs: a folder of `train*.npz`, with optional `val*.npz` and `test*.npz`, each of which holds many shapes."""

import contextlib
import functools
import math
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from composite_jax.data.files.array_headers import ArrayHeader, npz_headers
from composite_jax.data.files.limits import MOST_POINTS, check_unpacked
from composite_jax.data.sources.arrays import Arrays, array_entries
from composite_jax.data.sources.notes import not_used
from composite_jax.data.sources.source import (
    CLASSIFICATION,
    SEGMENTATION,
    Source,
    Wanted,
    locate,
    stored_task,
    up_axis_named,
    visible,
)
from composite_jax.data.sources.split_names import TEST, TRAIN, VALIDATION, is_vague, split_of
from composite_jax.errors import InputError, naming

_PER_SHAPE = ("points", "labels", "normals", "names", "groups")
_ABOUT_THE_PACK = ("class_names", "part_offsets", "up_axis")
_TRAINING_FILES = "[Tt][Rr][Aa][Ii][Nn]*.[Nn][Pp][Zz]"
_PREFIXES = {"train": TRAIN, "val": VALIDATION, "test": TEST}


def is_pack(root: Path) -> bool:
    """Returns whether the folder holds a pack. Its arrays decide, since a single shape may be called train.npz too."""
    return bool(locate(root, _TRAINING_FILES, _holds_many_shapes))


def read_pack(root: Path, wanted: Wanted) -> Source:
    """Reads the pack in `root`, or in the one folder below it that has one."""
    folder = locate(root, _TRAINING_FILES, _holds_many_shapes)[0].parent
    files = _files_by_split(folder)
    used = [*files[TRAIN], *files[VALIDATION], *files[TEST]]
    first, *others = headers = [_header(file) for file in used]
    if "class_names" not in first:
        raise InputError(f"{used[0]} has no array of class_names.")
    task = stored_task(first["has_parts"], wanted, used[0])
    segments = task == SEGMENTATION
    first.setdefault("up_axis", next((header["up_axis"] for header in others if "up_axis" in header), "z"))
    agreeing = ["class_names", "up_axis"] + ([] if wanted.task == CLASSIFICATION else ["part_offsets", "has_parts"])
    for file, header in zip(used[1:], others, strict=True):
        for key in agreeing:
            if key in header and header[key] != first.get(key):
                raise InputError(f"{file} and {used[0]} differ in {key}.")
    offsets = first.get("part_offsets", []) if segments else []
    if offsets and (len(offsets) != len(first["class_names"]) + 1 or offsets[0] or min(np.diff(offsets)) < 1):
        raise InputError(f"{used[0]}: part_offsets must rise from 0, with one more entry than class_names.")
    keys = {key: key for key in _PER_SHAPE} | {f"scalars/{name}": name for name in wanted.scalars}
    read = functools.partial(_shapes, keys=keys | ({"parts": "parts"} if segments else {}))
    return Source(
        first["class_names"],
        array_entries(files[TRAIN], read),
        array_entries(files[TEST], read),
        up_axis=first["up_axis"],
        has_normals=all(header["has_normals"] for header in headers),
        task=task,
        part_offsets=offsets,
        validation=array_entries(files[VALIDATION], read),
        notes=not_used("not called train, val or test", files[""], folder),
    )


def _holds_many_shapes(file: Path) -> bool:
    claims = _claims(file)
    points = claims["points"].shape if "points" in claims else ()
    return "class_names" in claims or (len(points) == 3 and (points[0] > 1 or "labels" in claims))


def _files_by_split(folder: Path) -> dict[str, list[Path]]:
    """Returns the NPZ files of each split, and under the empty name those that belong to none."""
    files: dict[str, list[Path]] = {TRAIN: [], VALIDATION: [], TEST: [], "": []}
    for file in visible(folder.glob("*.[Nn][Pp][Zz]")):
        name = file.stem.lower()
        split = next((split for prefix, split in _PREFIXES.items() if name.startswith(prefix)), "")
        split = split or split_of(re.sub(r"[\W_\d]+$", "", name))
        if split == VALIDATION and not _holds_many_shapes(file):
            split = ""  # Such as values.npz.
        files[split].append(file)
    mixed = [file for file in files[TRAIN] if re.match(r"train(ing)?[\W_]*(val|test)", file.stem, re.IGNORECASE)]
    overlapping = mixed if files[VALIDATION] or len(mixed) < len(files[TRAIN]) else []
    if unclear := overlapping + [file for file in files[""] if is_vague(file.stem)]:
        raise InputError(
            f"It is unclear which split {unclear[0]} is. Call it train, val or test, or move it elsewhere."
        )
    return files


def _header(file: Path) -> dict[str, Any]:
    claims, arrays = _claims(file), _load(file, _ABOUT_THE_PACK)
    header: dict[str, Any] = {"has_normals": "normals" in claims, "has_parts": "parts" in claims}
    if "class_names" in arrays:
        header["class_names"] = _texts(arrays["class_names"])
    if "up_axis" in arrays:
        header["up_axis"] = up_axis_named(" ".join(_texts(arrays["up_axis"])), file)
    if "part_offsets" in arrays:
        if arrays["part_offsets"].dtype.kind not in "iuf":
            raise InputError(f"{file}: part_offsets must be whole numbers.")
        header["part_offsets"] = arrays["part_offsets"].astype(int).ravel().tolist()
    return header


def _texts(array: np.ndarray) -> list[str]:
    if array.dtype.kind == "S":
        array = np.strings.decode(array, "utf-8", "backslashreplace")
    return array.astype(str).ravel().tolist()


def _shapes(file: Path, keys: dict[str, str]) -> Arrays:
    arrays = _load(file, keys.values())
    return {ours: arrays[key] for ours, key in keys.items() if key in arrays}


def _load(file: Path, keys: Collection[str]) -> dict[str, np.ndarray]:
    """Returns those of the arrays that the file has, once their headers show that they are within the limits."""
    claims = {key: claim for key, claim in _claims(file).items() if key in keys}
    points = math.prod(claims["points"].shape) // 3 if "points" in claims else 0
    if points > MOST_POINTS:
        raise InputError(
            f"{file} holds {points:,} points, and the limit is {MOST_POINTS:,} a file. "
            f"Split it into {file.stem}-0.npz, {file.stem}-1.npz and so on."
        )
    with naming(file):
        check_unpacked(sum(claim.stored_bytes for claim in claims.values()), file.stat().st_size)
    with _refusing_damage(file), np.load(file) as stored:
        return {key: stored[key] for key in claims}


def _claims(file: Path) -> dict[str, ArrayHeader]:
    with _refusing_damage(file):
        return npz_headers(file)


@contextlib.contextmanager
def _refusing_damage(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{file} is not a readable NPZ file of plain arrays: it is damaged, or holds Python objects."
        ) from error
