"""What a network is asked to do. A task owns its targets, its loss, the decoding of logits, and its scores."""

from composite_jax.data.info import DataInfo
from composite_jax.tasks.classification import Classification
from composite_jax.tasks.segmentation import Segmentation
from composite_jax.tasks.task import Task

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification, Segmentation)}

__all__ = ["TASKS", "Classification", "Segmentation", "Task", "build_task"]


def build_task(info: DataInfo, use_category: bool = False) -> Task:
    """Returns the task that the data states. `use_category` is the setting of that name in `model`."""
    return TASKS[info.task].for_data(info, use_category)
