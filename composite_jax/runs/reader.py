"""Reading a run folder, which may lie in a bucket."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from flax import serialization

from composite_jax.errors import InputError
from composite_jax.runs import buckets, layout
from composite_jax.runs.checkpoints import Checkpoints
from composite_jax.runs.record import RunRecord, has_record, read_record, read_shapes


class StoredWeights(NamedTuple):
    """The best checkpoint's `variables`, and the states of the `any_pose` head and `known` shapes, if they have any."""

    variables: Any
    any_pose: dict[str, Any] | None = None
    known: dict[str, Any] | None = None


def read_run(workdir: str | os.PathLike) -> tuple[RunRecord, StoredWeights]:
    """Returns all that prediction needs."""
    with local_copy(workdir, layout.REPLACED) as folder:
        if buckets.is_bucket(workdir) and not has_record(folder):
            raise InputError(f"{workdir} is not a run folder: {layout.DESCRIPTION} is missing.")
        record = read_record(folder)
        with Checkpoints(folder) as checkpoints:
            return record, read_weights(folder, checkpoints)


def read_record_if_any(workdir: str | os.PathLike) -> RunRecord | None:
    """Returns None if there is no run in `workdir` yet."""
    with local_copy(workdir, (layout.DESCRIPTION, layout.SETTINGS)) as folder:
        return read_record(folder) if has_record(folder) else None


def read_memory(workdir: str | os.PathLike) -> dict[str, np.ndarray] | None:
    """Returns what a run remembers of its shapes, or None if its format has no such memory."""
    with local_copy(workdir, (layout.DESCRIPTION, layout.SHAPES)) as folder:
        return read_shapes(folder)


def read_weights(folder: Path, checkpoints: Checkpoints) -> StoredWeights:
    step, file = checkpoints.best, folder / layout.POSE_HEAD
    variables = checkpoints.variables(step)
    if not file.exists():
        return StoredWeights(variables)
    try:
        stored = serialization.msgpack_restore(file.read_bytes())
        fitted = (stored["head"], stored.get("known")) if stored["step"] == step else ()
        return StoredWeights(variables, *fitted)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is damaged. Delete it, and repeat the train command.") from error


@contextlib.contextmanager
def local_copy(workdir: str | os.PathLike, names: tuple[str, ...]) -> Iterator[Path]:
    """Yields a local folder as it is, or a passing copy of the named files and folders in a bucket."""
    if not buckets.is_bucket(workdir):
        yield Path(workdir)
        return
    with tempfile.TemporaryDirectory() as folder:
        buckets.Mirror(os.fspath(workdir), Path(folder)).pull(names)
        yield Path(folder)
