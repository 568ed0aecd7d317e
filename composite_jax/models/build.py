"""From a config to a network."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from flax import linen as nn

from composite_jax.errors import InputError, choose
from composite_jax.models.backbones import BACKBONES
from composite_jax.models.backbones.se3_net import SE3Net
from composite_jax.models.composite import BRANCHES, Composite
from composite_jax.models.heads import Head
from composite_jax.models.network import Network

if TYPE_CHECKING:
    from composite_jax.data.dataset import DataInfo

OwnBackbones = Mapping[str, nn.Module] | None


def build_network(config: Any, info: "DataInfo", own: OwnBackbones = None) -> Network:
    """The config's backbone names may be keys of `own`."""
    settings = config.model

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
    module = Composite(
        Head(info.outputs, tuple(settings.head_widths), settings.head_dropout),
        backbone(settings.regular),
        backbone(settings.invariant),
        settings.fusion,
        tuple(settings.branch_head_widths),
        settings.frozen,
        decoder_width=settings.decoder_width if info.segments else 0,
        categories=len(info.class_names) if info.segments and settings.use_category else 0,
    )
    return Network(
        module, config.data.points, len(info.class_names), tuple(info.part_offsets), tuple(info.scalar_scales)
    )
