"""From a config's `model` settings to a network."""

from collections.abc import Mapping
from typing import Any

from flax import linen as nn

from composite_jax.data.info import DataInfo
from composite_jax.errors import InputError, choose
from composite_jax.models.backbones import BACKBONES
from composite_jax.models.backbones.se3_net import SE3Net
from composite_jax.models.composite import BRANCHES, Composite
from composite_jax.models.heads import Head
from composite_jax.models.network import Network
from composite_jax.tasks import build_task

OwnBackbones = Mapping[str, nn.Module] | None


def build_network(settings: Any, points: int, info: DataInfo, own: OwnBackbones = None) -> Network:
    """Returns the network that takes so many `points`. The backbones' names in `settings` may be keys of `own`."""
    task = build_task(info, settings.use_category)

    def backbone(name: str) -> nn.Module | None:
        if own and name in own:
            return own[name].clone()
        module = choose("backbone", name, BACKBONES)() if name else None
        return module.clone(**settings.se3, up_axis=info.up) if isinstance(module, SE3Net) else module

    if not (settings.regular or settings.invariant):
        raise InputError("Set model.regular, model.invariant or both to a backbone.")
    for branch in BRANCHES:
        if settings.frozen and settings[branch] and not settings[f"{branch}_weights"]:
            raise InputError(f"Frozen backbones need trained weights: set model.{branch}_weights to a file or a run.")
    wanted = choose("model.regular_up_axis", settings.regular_up_axis, {"auto": info.up, "x": 0, "y": 1, "z": 2})
    swapped = {wanted: info.up, info.up: wanted}
    module = Composite(
        Head(len(task.output_names), tuple(settings.head_widths), settings.head_dropout),
        backbone(settings.regular),
        backbone(settings.invariant),
        settings.fusion,
        tuple(settings.branch_head_widths),
        settings.frozen,
        regular_axes=tuple(swapped.get(axis, axis) for axis in range(3)),
        **task.module_options(settings.decoder_width),  # type: ignore[arg-type]
    )
    return Network(module, task, points, tuple(info.scalar_scales))
