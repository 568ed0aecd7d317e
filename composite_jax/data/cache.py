"""The cache: prepared shapes as flat binary files, described by `index.json`."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from composite_jax.data.dataset import DataInfo, Dataset, Split
from composite_jax.data.preprocess import Preprocessor
from composite_jax.data.shape import checked
from composite_jax.data.sources.source import Entry, Source
from composite_jax.data.splits import split_off_test
from composite_jax.errors import InputError
from composite_jax.log import logger
from composite_jax.parallel.devices import in_threads
from composite_jax.storage.paths import replace_text

# Raise this whenever the layout, the preprocessing or a parser's output changes.
VERSION = 5


def write_store(folder: Path, source: Source, preprocessor: Preprocessor, stamp: str) -> None:
    """Prepares every shape. The index comes last, so an interrupted store is never opened."""
    examples = split_off_test(source.train) if not source.test else (source.train, source.test)
    splits = {
        name: _write_split(folder, name, own, source, preprocessor)
        for name, own in zip(("train", "test"), examples, strict=True)
    }
    digest = hashlib.sha256(json.dumps([list(source.class_names), splits["train"]["checksum"]]).encode()).hexdigest()
    offsets, found = list(source.part_offsets), sorted(splits["train"].pop("parts") | splits["test"].pop("parts"))
    if (source.task == "segmentation") and not offsets:
        offsets = [0, len(found)]
        for name, entry in splits.items():
            _renumber_parts(folder / f"{name}-parts.bin", len(entry["names"]), found)
    info = DataInfo(
        list(source.class_names),
        offsets,
        list(range(offsets[-1])) if source.part_offsets else found,
        source.up_axis,
        preprocessor.count,
        preprocessor.normals,
        list(preprocessor.scalars),
        _scalar_scales(_open_split(folder, "train", splits["train"])),
        digest,
    )
    index = {"stamp": stamp, "split_here": not source.test, "info": dataclasses.asdict(info), **splits}
    replace_text(folder / "index.json", json.dumps(index | {"checksums": _checksums(folder)}))


def _checksums(folder: Path) -> dict[str, int]:
    def checksum(path: Path) -> int:
        with path.open("rb") as file:
            blocks = iter(functools.partial(file.read, 2**22), b"")
            return functools.reduce(lambda total, block: zlib.crc32(block, total), blocks, 0)

    paths = sorted(folder.glob("*.bin"))
    return dict(zip((path.name for path in paths), in_threads(checksum, paths), strict=True))


def _scalar_scales(split: Split) -> list[float]:
    if "scalars" not in split.arrays:
        return []
    sample = split.arrays["scalars"][:: max(1, len(split) // 1000)]
    return [float(deviation) or 1.0 for deviation in sample.std((0, 1), np.float64)]


def _renumber_parts(file: Path, shapes: int, labels: list[int]) -> None:
    if shapes:
        for parts in np.memmap(file, np.int32, "r+").reshape(shapes, -1):
            parts[:] = np.searchsorted(labels, parts)


def open_store(folder: Path, stamp: str, verify: bool) -> Dataset | None:
    """None if the store is absent, damaged, or was made from a source with another `stamp`."""
    try:
        index = json.loads((folder / "index.json").read_text(encoding="utf-8"))
        if index["stamp"] != stamp:
            logger.info("The data has changed since it was prepared.")
            return None
        if verify and index["checksums"] != _checksums(folder):
            raise ValueError("checksums differ")
        train, test = (_open_split(folder, name, index[name]) for name in ("train", "test"))
        dataset = Dataset(DataInfo(**index["info"]), train, test, index["split_here"])
    except (OSError, ValueError, KeyError):
        if (folder / "index.json").exists():
            logger.warning("The cache in %s is damaged, and will be prepared again.", folder)
        return None
    for reason in index["train"]["skipped"] + index["test"]["skipped"]:
        logger.warning("Skipped %s", reason)
    return dataset


def _open_split(folder: Path, name: str, entry: dict[str, Any]) -> Split:
    count = len(entry["names"])
    arrays: dict[str, np.ndarray] = {
        key: np.memmap(folder / f"{name}-{key}.bin", dtype, "r", shape=(count, *shape))
        for key, (dtype, shape) in entry["arrays"].items()
    }
    return Split(arrays, entry["names"], entry["groups"], np.arange(count))


def _write_split(
    folder: Path, name: str, examples: Sequence[Entry], source: Source, preprocessor: Preprocessor
) -> dict[str, Any]:
    entry: dict[str, Any] = {"names": [], "groups": [], "skipped": [], "arrays": {}, "checksum": 0, "parts": set()}
    results = in_threads(lambda example: _prepare(example, source, preprocessor), examples)
    with contextlib.ExitStack() as stack:
        files = {}
        progress = tqdm(results, f"Preparing {name} shapes", len(examples), leave=False, unit="shape", disable=None)
        for result, example in zip(progress, examples, strict=True):
            if isinstance(result, str):
                entry["skipped"].append(result)
                continue
            arrays, checksum = result
            entry["names"].append(example.name)
            entry["groups"].append(example.group)
            entry["checksum"] = zlib.crc32(f"{checksum} {example.label}".encode(), entry["checksum"])
            entry["parts"].update(np.unique(arrays.get("parts", [])).tolist())
            for key, values in arrays.items():
                if key not in files:
                    files[key] = stack.enter_context((folder / f"{name}-{key}.bin").open("wb"))
                    entry["arrays"][key] = values.dtype.str, values.shape
                files[key].write(values.tobytes())
    return entry


def _prepare(example: Entry, source: Source, preprocessor: Preprocessor) -> tuple[dict[str, np.ndarray], int] | str:
    """The example's arrays and a checksum of what was read, or the reason why it is unusable."""
    if not 0 <= example.label < len(source.class_names):
        raise InputError(f"{example.name} has label {example.label}, but there are {len(source.class_names)} classes.")
    try:
        shape = checked(example.load(), example.name)
        arrays = preprocessor(shape).arrays
    except (OSError, ValueError) as error:
        return str(error) if example.name in str(error) else f"{example.name}: {error}"
    checksum = zlib.crc32(shape.points.tobytes())
    if not (source.task == "segmentation"):
        arrays.pop("parts", None)
    elif shape.parts is None:
        return f"{example.name}: has no label for each point"
    else:
        if source.part_offsets:
            low, high = source.part_offsets[example.label : example.label + 2]
            if shape.parts.min() < low or shape.parts.max() >= high:
                raise InputError(f"{example.name} has part labels outside its class's range, {low} to {high - 1}.")
        checksum = zlib.crc32(shape.parts.astype(np.int32).tobytes(), checksum)
    return arrays | {"labels": np.array(example.label, np.int32)}, checksum
