"""Opening a run folder for use."""

import os
from typing import NamedTuple

from ml_collections import ConfigDict

from composite_jax.answers.any_pose import DEFAULT_HEAD, AnyPose, Weights
from composite_jax.answers.novelty import Known
from composite_jax.config import make_config
from composite_jax.data.info import DataInfo
from composite_jax.log import logger
from composite_jax.runs.reader import read_run


class TrainedRun(NamedTuple):
    """A run's settings, what it knows of its data, and the weights of its best checkpoint."""

    config: ConfigDict
    info: DataInfo
    weights: Weights


def open_run(workdir: str | os.PathLike) -> TrainedRun:
    record, (variables, fitted, known) = read_run(workdir)
    if fitted is None:
        logger.warning(
            f"{workdir} has no {DEFAULT_HEAD} head yet, so the joint head answers, which needs the poses of training. "
            "Repeat the train command to add it."
        )
    weights = Weights(
        variables, AnyPose.from_state(fitted) if fitted else AnyPose(), Known.from_state(known) if known else None
    )
    return TrainedRun(make_config(record.settings), DataInfo(**record.data), weights)
