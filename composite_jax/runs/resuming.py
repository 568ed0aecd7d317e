"""Which settings a run goes on with when its command is repeated."""

from typing import Any

from composite_jax.errors import InputError
from composite_jax.log import logger
from composite_jax.runs.record import RunRecord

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


def resumed_settings(workdir: str, earlier: RunRecord, asked: dict[str, Any], chosen: list[str]) -> dict[str, Any]:
    """Returns the settings to go on with, or refuses those that would make another run of it.

    A setting that the user has left to the bundled config, both then and now, keeps the value that the run has. So a
    later version's defaults never alter it.
    """
    before, settings = earlier.settings, dict(asked)
    settings["data.points"] = asked["data.points"] or before["data.points"]
    settings["train.start_from"] = asked["train.start_from"] or before["train.start_from"]
    if asked["model.regular_up_axis"] == "auto":
        settings["model.regular_up_axis"] = before["model.regular_up_axis"]
    if asked["name"] == before["name"]:
        outdated = [key for key in asked if settings[key] != before[key] and key not in (*chosen, *earlier.chosen)]
        for key in outdated:
            logger.warning(f"{workdir} keeps its {key}={before[key]!r}; a new run would have {asked[key]!r}.")
            settings[key] = before[key]
    changed = [key for key, value in settings.items() if value != before.get(key) and key not in _MAY_CHANGE]
    if settings["data.task"] in ("auto", earlier.data["task"]) and "data.task" in changed:
        changed.remove("data.task")
    if settings["train.epochs"] < before["train.epochs"]:
        changed.append("train.epochs")
    if changed:
        raise another_run(
            workdir, "; ".join(f"{key} was {before.get(key)!r} and is now {settings[key]!r}" for key in changed)
        )
    return settings


def another_run(workdir: str, difference: str) -> InputError:
    return InputError(
        f"{workdir} holds another run: {difference}. Undo that, or use a new --workdir. With --from={workdir}, the new "
        "run starts from what this one has learnt."
    )
