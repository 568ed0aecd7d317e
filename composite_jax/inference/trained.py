"""Opening a run folder for use."""

import os

from ml_collections import ConfigDict

from composite_jax.answers.any_pose import HEAD, AnyPose, Model, read_any_pose
from composite_jax.data.dataset import DataInfo
from composite_jax.log import logger
from composite_jax.runs import buckets
from composite_jax.runs.checkpoints import Checkpoints
from composite_jax.runs.run_folder import read_run


def open_run(workdir: str | os.PathLike, needs_head: bool = True) -> tuple[ConfigDict, DataInfo, Model]:
    """The settings, what is known of the data, and the best checkpoint's variables with the default head."""
    with buckets.readable(workdir) as folder:
        config, info = read_run(folder)
        with Checkpoints(folder) as checkpoints:
            variables, head = checkpoints.variables(checkpoints.best), read_any_pose(folder, checkpoints.best)
    if head is None and needs_head:
        logger.warning(
            f"{workdir} has no {HEAD} head yet, so the joint head answers, which needs the poses of training. "
            "Repeat the train command to add it."
        )
    return config, info, (variables, head or AnyPose())
