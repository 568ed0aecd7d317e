"""The composite's loss."""

from typing import Any

from jax import Array

from composite_jax.data.example import Example
from composite_jax.tasks import Task


def composite_loss(task: Task, heads: dict[str, Array], batch: Example, settings: Any) -> Array:
    """Returns the weighted sum of the task's loss for each of `heads`' logits. `settings` are a config's `loss`."""
    smoothing = smoothed_share(settings, heads["joint"].shape[-1])
    terms = [settings[name] * task.loss(logits, batch, smoothing) for name, logits in heads.items()]
    return sum(terms[1:], terms[0])


def smoothed_share(settings: Any, outputs: int) -> float:
    """Returns the share of each target that is spread evenly over all `outputs`."""
    return settings.smoothing * (outputs / max(outputs - 1, 1) if settings.smooth_others_only else 1)
