"""Reading the records of earlier formats as the present one.

Format 2 added the any-pose head and checkpoints in mid-epoch, neither of which a run needs to have. Format 3 added
the task, the settings that the user chose, and the memory of shapes.
"""

import json
from pathlib import Path
from typing import Any

from composite_jax.config import flatten

FORMAT_VERSION = 3

# Each setting that came after format 1, with the value that describes the runs before it. These never change.
ADDED_SETTINGS = {
    "train.precision": "float32",
    "train.accumulate": 1,
    "train.rematerialise": False,
    "train.shard_state": False,
    "train.checkpoint_minutes": 5.0,
    "data.task": "auto",
    "data.test_fraction": 0.2,
    "data.drop_strays": True,
    "augment.damage": 0.0,
    "model.use_size": False,
    "train.start_from": "",
    "model.regular_up_axis": "auto",
}


def migrate(description: dict[str, Any], settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the contents of `run.json`, and the settings by dotted path, in the present format."""
    if description["format_version"] < 3:
        task = "segmentation" if description["data"]["part_offsets"] else "classification"
        added = {"task": task, "drop_strays": True, "mesh_sampling": "faces"}
        description = {"chosen": _chosen_in_format_2(settings), "data": description["data"] | added}
    return description, ADDED_SETTINGS | settings


def _chosen_in_format_2(settings: dict[str, Any]) -> list[str]:
    """Returns the keys that differ from the bundled config of the run's name, as it was released."""
    released = json.loads(Path(__file__).with_name("format2_configs.json").read_bytes())
    name, *variants = settings["name"].split("-")
    recipe = released["defaults"]
    if name in released["configs"] and set(variants) <= set(released["configs"][name]):
        for variant in ["", *variants]:
            recipe = recipe | released["changes"][released["configs"][name][variant]]
    untouched = flatten(recipe)
    return [key for key, value in settings.items() if value != untouched.get(key, value)]
