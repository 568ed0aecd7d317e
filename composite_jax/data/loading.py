"""From a config's data settings to a data set: find or fetch its files, parse them, and use the cache."""

import contextlib
import dataclasses
import errno
import hashlib
import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from composite_jax.data import cache
from composite_jax.data.building import build_dataset
from composite_jax.data.dataset import Dataset
from composite_jax.data.info import DataInfo
from composite_jax.data.preprocess import Preprocessor
from composite_jax.data.resolution import FEWEST
from composite_jax.data.sources import DATASETS, Catalogued
from composite_jax.data.sources.archives import unpacked
from composite_jax.data.sources.downloads import download
from composite_jax.data.sources.listing import list_folder
from composite_jax.data.sources.pack import is_pack, read_pack
from composite_jax.data.sources.source import CLASSIFICATION, SEGMENTATION, Source, Wanted
from composite_jax.data.sources.tfds_source import is_tfds, read_tfds
from composite_jax.data.sources.top_folder import SHEET_SUFFIXES
from composite_jax.errors import InputError, choose
from composite_jax.log import logger
from composite_jax.storage.locks import locked
from composite_jax.storage.paths import cache_root


class DataRequest(NamedTuple):
    """Which data is wanted, and in what form. The fields are named after a config's `data` settings.

    Attributes:
        name: a key of `DATASETS`. A pack or a TFDS data set is recognised whatever the name.
        path: a folder, an archive or a label sheet; empty to download or generate the data.
        preprocessor: its `normals` may be `auto`: `oriented` if the shapes have normals, else `estimated`.
        task: `auto` leaves it to the labels.
        part_labels: the per-point column to learn, in a folder of files.
        up_axis: replaces the data set's own, unless it is `auto`.
    """

    name: str
    path: str
    preprocessor: Preprocessor
    task: str = "auto"
    part_labels: str = ""
    up_axis: str = "auto"

    @classmethod
    def from_settings(cls, data: Any) -> DataRequest:
        scalars = tuple(name.strip() for name in data.scalars.split(",") if name)
        preprocessor = Preprocessor(
            max(data.points or FEWEST, data.kept_points), data.normals, scalars, data.drop_strays
        )
        return cls(data.name, data.path, preprocessor, data.task, data.part_labels, data.up_axis)

    def as_in(self, run: DataInfo) -> DataRequest:
        """Returns the request with everything that was `auto` as it turned out for an existing run."""
        return self._replace(preprocessor=run.preprocessor, task=run.task, up_axis=run.up_axis)


def load_dataset(request: DataRequest, leaders_stamp: str | None = None) -> Dataset:
    """Opens the cached data set, preparing it first if it is new or its files have changed.

    A job's other processes pass the leader's `data_stamp`, since their own copies of the files have other times. They
    take a cache as it is: its checksums are not compared, and skipped files are not tried again.
    """
    catalogued = choose("data.name", request.name, DATASETS)
    choose("data.normals", request.preprocessor.normals, dict.fromkeys(["auto", "estimated", "oriented", "given"]))
    choose("data.task", request.task, dict.fromkeys(["auto", CLASSIFICATION, SEGMENTATION]))
    choose("data.up_axis", request.up_axis, dict.fromkeys(["auto", "x", "y", "z"]))
    location = _find(request, catalogued)
    key = repr((cache.VERSION, location, dataclasses.replace(request.preprocessor, normals=""), request.part_labels))
    home = cache_root() / "prepared" / f"{request.name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    home.mkdir(parents=True, exist_ok=True)
    stamp, verify = _stamp(location), leaders_stamp is None
    with locked(home / ".lock"):
        cached = _reusable(home, request, {stamp, leaders_stamp or stamp}, verify) or _prepare(
            home, request, location, stamp
        )
    for message in [*cached.notes, *(f"Skipped {entry.reason}" for entry in cached.dataset.skipped)]:
        logger.warning("%s", message)
    if request.up_axis == "auto":
        return cached.dataset
    return dataclasses.replace(cached.dataset, info=dataclasses.replace(cached.dataset.info, up_axis=request.up_axis))


def data_stamp(request: DataRequest) -> str:
    """Returns a text that changes whenever the data's files do."""
    return _stamp(_find(request, DATASETS[request.name]))


def _reusable(home: Path, request: DataRequest, stamps: set[str], verify: bool) -> cache.Cached | None:
    """Returns a cache of this very request, or of one that left to `auto` what is now spelled out."""
    wanted = request.preprocessor.normals, request.task
    for normals, task in dict.fromkeys(itertools.product(*((value, "auto") for value in wanted))):
        cached = cache.open_cache(home / f"{normals}-{task}", stamps, verify)
        if cached is None or (verify and cached.provisional):
            continue
        found = cached.dataset.info.normals, cached.dataset.info.task
        if all(value in ("auto", actual) for value, actual in zip(wanted, found, strict=True)):
            return cached
    return None


def _prepare(home: Path, request: DataRequest, location: Path | None, stamp: str) -> cache.Cached:
    preprocessor = request.preprocessor
    folder = home / f"{preprocessor.normals}-{request.task}"
    logger.info("Preparing %s, to be kept in the cache at %s", location or request.name, home)
    # Unlinked, not overwritten: a run that has the old files mapped keeps them.
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    wanted = Wanted(preprocessor.scalars, request.part_labels, request.task)
    with _removed_if_full(folder), _parsed(DATASETS[request.name], location, folder, wanted) as source:
        if request.task not in ("auto", source.task):
            raise InputError(f"{request.path or request.name} is labelled for {source.task}, not for {request.task}.")
        if preprocessor.normals == "auto":
            preprocessor = dataclasses.replace(preprocessor, normals="oriented" if source.has_normals else "estimated")
        cache.write_cache(folder, build_dataset(folder, source, preprocessor), stamp)
    cached = cache.open_cache(folder, {stamp}, verify=False)
    assert cached is not None
    return cached


@contextlib.contextmanager
def _removed_if_full(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        shutil.rmtree(folder)
        raise InputError(f"{cache_root()} is full. Free some space, or set COMPOSITE_JAX_CACHE elsewhere.") from error


def _find(request: DataRequest, catalogued: Catalogued) -> Path | None:
    if request.path:
        location = Path(request.path).expanduser().resolve()
        if not location.exists():
            raise InputError(f"There is no data at {request.path}. Pass an existing folder or archive.")
        return location
    if catalogued.urls:
        return download(request.name, catalogued.urls, catalogued.notice)
    if catalogued.generate is None:
        raise InputError(f"{catalogued.obtain} Pass it as --config.data.path=PATH.")
    return None


@contextlib.contextmanager
def _parsed(catalogued: Catalogued, location: Path | None, scratch: Path, wanted: Wanted) -> Iterator[Source]:
    if location is None:
        assert catalogued.generate is not None
        yield catalogued.generate()
        return
    if _is_sheet(location):
        yield catalogued.read(location, wanted)
        return
    with unpacked(location, scratch, catalogued.members) as root:
        yield (read_pack if is_pack(root) else read_tfds if is_tfds(root) else catalogued.read)(root, wanted)


def _is_sheet(location: Path) -> bool:
    return location.is_file() and location.suffix.lower() in SHEET_SUFFIXES


def _stamp(location: Path | None) -> str:
    """Returns a text that changes when the name, size or time of change of any of the user's files does."""
    if location is None:
        return ""
    files = [location]
    if location.is_dir() or _is_sheet(location):
        listing = list_folder(location if location.is_dir() else location.parent)
        files = [*listing.shapes, *listing.others]
    digest = hashlib.sha256()
    for file in files:
        with contextlib.suppress(OSError):  # Reading it will say what is wrong.
            status = file.stat()
            digest.update(os.fsencode(f"{file} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"))
    return digest.hexdigest()
