"""The files that describe a run: `config.json` and `run.json`."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from composite_jax.config import flatten, make_config
from composite_jax.data.dataset import DataInfo
from composite_jax.errors import InputError
from composite_jax.storage.paths import replace_text

FORMAT_VERSION = 2

# The data is compared by content, so it may move.
_MAY_CHANGE = (
    "name",
    "data.path",
    "train.epochs",
    "train.kernels",
    "train.precision",
    "train.accumulate",
    "train.rematerialise",
    "train.shard_state",
    "train.checkpoint_minutes",
)


def write_json(path: Path, value: Any) -> None:
    replace_text(path, json.dumps(value, indent=2) + "\n")


def read_run(workdir: Path) -> tuple[ConfigDict, DataInfo]:
    try:
        run, settings = (json.loads((workdir / name).read_bytes()) for name in ("run.json", "config.json"))
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"{workdir} is not a run folder: {error.filename} is missing.") from error
    except ValueError as error:
        raise InputError(f"run.json or config.json in {workdir} is damaged: {error}") from error
    if run["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{workdir} has format {run['format_version']}, and this version reads up to {FORMAT_VERSION}. "
            "Upgrade composite_jax."
        )
    return make_config(flatten(settings)), DataInfo(**run["data"])


def check_resumable(workdir: Path, config: ConfigDict, info: DataInfo | None = None) -> None:
    """Refuses to continue the run in `workdir`, if there is one, with other settings or other data."""
    if not ((workdir / "run.json").exists() and (workdir / "config.json").exists()):
        return
    earlier, earlier_info = read_run(workdir)
    before, now = flatten(earlier), flatten(config)
    changed = [key for key in now if now[key] != before.get(key) and key not in _MAY_CHANGE]
    changed += ["train.epochs"] if config.train.epochs < earlier.train.epochs else []
    differences = [f"{key} was {before.get(key)!r} and is now {now[key]!r}" for key in changed]
    if info is not None and info.digest != earlier_info.digest:
        differences.append(f"the training shapes at data.path={config.data.path!r} are not the ones it began with")
    if differences:
        raise InputError(f"{workdir} holds another run: {'; '.join(differences)}. Undo that, or use a new --workdir.")


def describe_run(workdir: Path, config: ConfigDict, info: DataInfo) -> None:
    """`run.json` comes first, since it marks the folder as ours."""
    settings = config.to_dict()
    if config.data.path:
        settings["data"]["path"] = str(Path(config.data.path).expanduser().resolve())
    write_json(workdir / "run.json", {"format_version": FORMAT_VERSION, "data": dataclasses.asdict(info)})
    write_json(workdir / "config.json", settings)
