"""From a config to a model."""

from collections.abc import Mapping
from typing import Any

from flax import linen as nn

from composite_jax.errors import InputError, choose
from composite_jax.models.backbones import BACKBONES
from composite_jax.models.composite import Composite
from composite_jax.models.heads import Head

OwnBackbones = Mapping[str, nn.Module] | None


def build_model(settings: Any, classes: int, own: OwnBackbones = None) -> Composite:
    """`settings` is a config's `model`. Its backbone names may be keys of `own`."""

    def backbone(name: str) -> nn.Module | None:
        if own and name in own:
            return own[name].clone()
        return choose("backbone", name, BACKBONES)() if name else None

    if not (settings.regular or settings.invariant):
        raise InputError("Set model.regular, model.invariant or both to a backbone.")
    head = Head(classes, tuple(settings.head_widths), settings.head_dropout)
    return Composite(head, backbone(settings.regular), backbone(settings.invariant))
