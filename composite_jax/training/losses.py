"""The composite's loss."""

from typing import Any

import jax
import optax
from jax import Array


def composite_loss(heads: dict[str, Array], labels: Array, settings: Any) -> Array:
    """The weighted sum of each head's mean cross-entropy.

    Args:
        heads: logits `[..., C]` by head.
        labels: `[...]`.
        settings: a config's `loss`.
    """
    classes = heads["joint"].shape[-1]
    smoothing = settings.smoothing * (classes / max(classes - 1, 1) if settings.smooth_others_only else 1)
    targets = optax.smooth_labels(jax.nn.one_hot(labels, classes), smoothing)
    terms = [settings[name] * optax.softmax_cross_entropy(logits, targets).mean() for name, logits in heads.items()]
    return sum(terms[1:], terms[0])
