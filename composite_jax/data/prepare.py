"""From a config's data settings to a prepared data set: find or fetch, parse, and cache."""

import contextlib
import dataclasses
import errno
import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from composite_jax.data import cache as store
from composite_jax.data.dataset import Dataset
from composite_jax.data.preprocess import Preprocessor
from composite_jax.data.sources import DATASETS, Catalogued
from composite_jax.data.sources.archives import download, unpacked
from composite_jax.data.sources.pack import is_pack, read_pack
from composite_jax.data.sources.source import Source, Wanted
from composite_jax.data.sources.tfds_source import is_tfds, read_tfds
from composite_jax.errors import InputError, choose
from composite_jax.log import logger
from composite_jax.storage.paths import cache_root


def prepare_dataset(
    name: str, path: str, preprocessor: Preprocessor, up_axis: str = "auto", part_labels: str = "", verify: bool = True
) -> Dataset:
    """Opens the cached data set, preparing it first if it is new or its files have changed.

    Args:
        name: a key of `DATASETS`. A pack or a TFDS data set is recognised whatever the name.
        path: a folder or an archive; empty to download or generate the data.
        preprocessor: its `normals` may be `auto`: `oriented` if the shapes have normals, else `estimated`.
        up_axis: replaces the data set's own, unless it is `auto`.
        part_labels: the per-point column to learn, in a folder of files.
        verify: whether to read the cache through, and compare its checksums.
    """
    entry = choose("data.name", name, DATASETS)
    choose("data.normals", preprocessor.normals, dict.fromkeys(["auto", "estimated", "oriented", "given"]))
    choose("data.up_axis", up_axis, dict.fromkeys(["auto", "x", "y", "z"]))
    location = _find(name, entry, path)
    key = hashlib.sha256(repr((store.VERSION, location, preprocessor, part_labels)).encode()).hexdigest()[:16]
    folder, stamp = cache_root() / "prepared" / f"{name}-{key}", _stamp(location)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        dataset = store.open_store(folder, stamp, verify)
        if dataset is None:
            logger.info("Preparing %s in %s", location or name, folder)
            # Unlinked, not overwritten: a run that has the old files mapped keeps them.
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            wanted = Wanted(preprocessor.scalars, part_labels)
            with _removed_if_full(folder), _parsed(entry, location, folder, wanted) as source:
                if preprocessor.normals == "auto":
                    mode = "oriented" if source.has_normals else "estimated"
                    preprocessor = dataclasses.replace(preprocessor, normals=mode)
                store.write_store(folder, source, preprocessor, stamp)
            dataset = store.open_store(folder, stamp, verify=False)
    assert dataset is not None
    if up_axis == "auto":
        return dataset
    return dataclasses.replace(dataset, info=dataclasses.replace(dataset.info, up_axis=up_axis))


@contextlib.contextmanager
def _removed_if_full(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        shutil.rmtree(folder)
        raise InputError(f"{folder.parent} is full. Free some space, or set COMPOSITE_JAX_CACHE elsewhere.") from error


def _find(name: str, entry: Catalogued, path: str) -> Path | None:
    if path:
        location = Path(path).expanduser().resolve()
        if not location.exists():
            raise InputError(f"There is no data at {path}. Pass an existing folder or archive.")
        return location
    if entry.urls:
        return download(name, entry.urls)
    if entry.generate is None:
        raise InputError(f"{entry.obtain} Pass it as --config.data.path=PATH.")
    return None


@contextlib.contextmanager
def _parsed(entry: Catalogued, location: Path | None, scratch: Path, wanted: Wanted) -> Iterator[Source]:
    if location is None:
        assert entry.generate is not None
        yield entry.generate()
        return
    if _is_table(location):
        yield entry.read(location, wanted)
        return
    with unpacked(location, scratch) as root:
        yield (read_pack if is_pack(root) else read_tfds if is_tfds(root) else entry.read)(root, wanted)


def _is_table(location: Path) -> bool:
    return location.is_file() and location.suffix.lower() in (".csv", ".tsv", ".txt")


def _stamp(location: Path | None) -> str:
    """Changes when any file's name, size or time of change does."""
    if location is None:
        return ""
    location = location.parent if _is_table(location) else location
    files = [Path(folder, name) for folder, _, names in os.walk(location, followlinks=True) for name in names]
    digest = hashlib.sha256()
    for file in sorted(files) or [location]:
        if file.exists():
            status = file.stat()
            digest.update(os.fsencode(f"{file} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"))
    return digest.hexdigest()
