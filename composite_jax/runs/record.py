"""What a run folder says about its run, in `run.json`, `config.json` and `shapes.npz`."""

import dataclasses
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import unflatten_dict

from composite_jax.config import flatten
from composite_jax.errors import InputError
from composite_jax.runs import layout
from composite_jax.runs.migrations import FORMAT_VERSION, migrate
from composite_jax.storage.paths import replace_text, replacing


@dataclasses.dataclass(frozen=True)
class RunRecord:
    """Everything that shaped a run, so that no later default has a say in it.

    Attributes:
        settings: every setting, by dotted path.
        chosen: the settings that the user set, and did not leave to the bundled config.
        data: the fields of `DataInfo`.
    """

    settings: dict[str, Any]
    chosen: list[str]
    data: dict[str, Any]


def has_record(folder: Path) -> bool:
    """Returns whether the folder holds a run. Its settings are written last, so until then there is none."""
    return (folder / layout.SETTINGS).exists() and (folder / layout.DESCRIPTION).exists()


def read_record(folder: Path) -> RunRecord:
    """Reads a record of any released format, as the present format has it."""
    description, settings = (_read_json(folder, name) for name in (layout.DESCRIPTION, layout.SETTINGS))
    version = description.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format {version}, and this version reads up to {FORMAT_VERSION}. Upgrade composite_jax."
        )
    if not layout.is_run_folder(folder):
        raise InputError(f"{folder} is not a run folder: its {layout.DESCRIPTION} is not ours.")
    description, flat = migrate(description, flatten(settings))
    return RunRecord(flat, description["chosen"], description["data"])


def read_shapes(folder: Path) -> dict[str, np.ndarray] | None:
    """Returns the fields of the run's `ShapeMemory`, or None if its format has none."""
    if _read_json(folder, layout.DESCRIPTION)["format_version"] < 3:
        return None
    try:
        with np.load(folder / layout.SHAPES) as stored:
            return dict(stored)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{folder / layout.SHAPES} is missing or damaged. Only prediction works without it."
        ) from error


def write_record(folder: Path, record: RunRecord, shapes: dict[str, np.ndarray]) -> None:
    """Writes the present format, in an order that leaves a usable folder wherever it breaks off."""
    description = {"format_version": FORMAT_VERSION, "chosen": record.chosen, "data": record.data}
    if not (folder / layout.DESCRIPTION).exists():
        write_json(folder / layout.DESCRIPTION, description)  # It marks the folder as ours.
    with replacing(folder / layout.SHAPES) as file:
        np.savez(file, allow_pickle=False, **shapes)
    write_json(folder / layout.SETTINGS, unflatten_dict(record.settings, sep="."))
    write_json(folder / layout.DESCRIPTION, description)


def write_json(path: Path, value: Any) -> None:
    replace_text(path, json.dumps(value, indent=2) + "\n")


def _read_json(folder: Path, name: str) -> dict[str, Any]:
    try:
        value = json.loads((folder / name).read_bytes())
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"{folder} is not a run folder: {name} is missing.") from error
    except ValueError as error:
        raise InputError(f"{folder / name} is damaged, or is not ours: {error}") from error
    return value if isinstance(value, dict) else {}
