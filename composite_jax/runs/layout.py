"""The names in a run folder, and how to tell one from any other folder."""

import json
from pathlib import Path

DESCRIPTION = "run.json"
SETTINGS = "config.json"
SHAPES = "shapes.npz"
CHECKPOINTS = "checkpoints"
POSE_HEAD = "any_pose.msgpack"
METRICS = "metrics.jsonl"
TENSORBOARD = "tensorboard"
RESULTS = "results.json"
REPORT = "report.html"
LOCK = ".lock"
# What training replaces. It only ever adds to `TENSORBOARD`.
REPLACED = (DESCRIPTION, SETTINGS, SHAPES, CHECKPOINTS, POSE_HEAD, METRICS, RESULTS, REPORT)


def is_run_folder(folder: Path) -> bool:
    """Returns whether we wrote the folder's `run.json`, which is a name that other programs use too."""
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        return isinstance(description["format_version"], int) and {"class_names", "digest"} <= set(description["data"])
    except OSError, ValueError, KeyError, TypeError:
        return False
