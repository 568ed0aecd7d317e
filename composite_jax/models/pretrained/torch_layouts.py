"""Where the authors' PyTorch networks keep each of our tensors.

A pattern matches the path of one of our modules or parameters, and its value is PyTorch's name for it.
"""

from typing import NamedTuple

from composite_jax.models.layers.units import leaky_relu

_NOTHING = "(?!)"


class Layout(NamedTuple):
    """One family of networks.

    Attributes:
        backbone: names by pattern, below the backbone.
        head: names by pattern, below the classifier's head.
        head_options: the fields that make `Head` that classifier.
        branch: the composite's branch that it fills.
        unused: a pattern for tensors that the files may hold but that no model here needs.
        other_heads: a pattern for the tensors of heads other than `head`, such as a segmenter's.
        prefix: what pre-training files put before every name.
        untrained: a pattern for tensors that only fine-tuned files hold.
    """

    backbone: dict[str, str]
    head: dict[str, str]
    head_options: dict
    branch: str = "regular"
    unused: str = _NOTHING
    other_heads: str = _NOTHING
    prefix: str = ""
    untrained: str = _NOTHING


def _units(*triples: tuple[str, str, str]) -> dict[str, str]:
    """Each is our unit's pattern, and the names of its linear map and its norm."""
    return {key: name for ours, linear, norm in triples for key, name in ((ours, linear), (f"{ours}/norm", norm))}


def _head(*names: str) -> dict[str, str]:
    """From the names of two hidden maps with their norms, and of the output map."""
    return _units(("hidden_0", names[0], names[1]), ("hidden_1", names[2], names[3])) | {"output": names[4]}


def _pointmlp_blocks(ours: str, theirs: str) -> dict[str, str]:
    block, operation = rf"stage_(\d+)/{ours}_(\d+)", rf"{theirs}_blocks_list.\1.operation.\2"
    return _units(
        (f"{block}/inner", f"{operation}.net1.0", f"{operation}.net1.1"),
        (f"{block}/outer", f"{operation}.net2.0", f"{operation}.net2.1"),
    )


_POINTMLP = Layout(
    backbone={
        r"stage_(\d+)/(alpha|beta)": r"local_grouper_list.\1.affine_\2",
        **_units(
            ("stem", "embedding.net.0", "embedding.net.1"),
            (r"stage_(\d+)/transfer", r"pre_blocks_list.\1.transfer.net.0", r"pre_blocks_list.\1.transfer.net.1"),
        ),
        **_pointmlp_blocks("edge", "pre"),
        **_pointmlp_blocks("centre", "pos"),
    },
    head=_head(*(f"classifier.{index}" for index in (0, 1, 4, 5, 8))),
    head_options={},
)

_DGCNN = Layout(
    backbone=_units(
        *((f"edge_{index}", f"conv{index + 1}.0", f"bn{index + 1}") for index in range(4)), ("joint", "conv5.0", "bn5")
    ),
    head=_head("linear1", "bn6", "linear2", "bn7", "linear3"),
    head_options={"activation": leaky_relu, "first_bias": False},
    unused=r"conv\d\.1\.",  # The norms, under a second name.
)


def _riconv_layer(ours: str, theirs: str) -> dict[str, str]:
    return _units(
        *((f"{ours}/lift_{i}", f"{theirs}.prev_mlp_convs.{i}", f"{theirs}.prev_mlp_bns.{i}") for i in range(2)),
        (f"{ours}/mix", f"{theirs}.mlp_convs.0", f"{theirs}.mlp_bns.0"),
    )


_RICONVPP = Layout(
    backbone=_riconv_layer(r"layer_(\d)", r"sa\1"),
    head=_head("fc1", "bn1", "fc2", "bn2", "fc3"),
    head_options={"widths": (256, 128), "dropout": 0.4},
    branch="invariant",
)


def _patch_encoder(units: int) -> dict[str, str]:
    first, second = "encoder.first_conv", "encoder.second_conv"
    return {
        **_units(*((f"patches/first_{i}", f"{first}.{3 * i}", f"{first}.{3 * i + 1}") for i in range(units))),
        **_units(("patches/second", f"{second}.0", f"{second}.1")),
        "patches/first_output": f"{first}.{3 * units}",
        "patches/output": f"{second}.3",
    }


_POINTBERT = Layout(
    backbone={
        **_patch_encoder(1),
        "(cls_token|cls_pos)": r"\1",
        "widen": "reduce_dim",
        "position/hidden": "pos_embed.0",
        "position/output": "pos_embed.2",
        r"block_(\d+)/norm_(\d)": r"blocks.blocks.\1.norm\2",
        r"block_(\d+)/attention/qkv": r"blocks.blocks.\1.attn.qkv",
        r"block_(\d+)/attention/output": r"blocks.blocks.\1.attn.proj",
        r"block_(\d+)/mlp/hidden": r"blocks.blocks.\1.mlp.fc1",
        r"block_(\d+)/mlp/output": r"blocks.blocks.\1.mlp.fc2",
        "final_norm": "norm",
    },
    head={"hidden_0": "cls_head_finetune.0", "output": "cls_head_finetune.3"},
    head_options={"widths": (256,), "normalise": False},
    unused=r"transformer_k\.|dvae\.|queue|mask_token|lm_head\.|cls_head\.",
    prefix="transformer_q.",
)


def _pointgpt(encoder_units: int) -> Layout:
    return Layout(
        backbone={
            **_patch_encoder(encoder_units),
            "(cls_token|cls_pos|sos_pos)": r"\1",
            "(sos|ln_f|cls_norm)": r"blocks.\1",
            r"block_(\d+)/norm_(\d)": r"blocks.layers.\1.ln_\2",
            r"block_(\d+)/attention/qkv/kernel": r"blocks.layers.\1.attn.in_proj_weight",
            r"block_(\d+)/attention/qkv/bias": r"blocks.layers.\1.attn.in_proj_bias",
            r"block_(\d+)/attention/output": r"blocks.layers.\1.attn.out_proj",
            r"block_(\d+)/mlp/hidden": r"blocks.layers.\1.mlp.0",
            r"block_(\d+)/mlp/output": r"blocks.layers.\1.mlp.2",
            "tap_norm": "norm",
            **_units((r"propagate_(\d)", r"propagation_0.mlp_convs.\1", r"propagation_0.mlp_bns.\1")),
        },
        head=_head(*(f"blocks.cls_head_finetune.{index}" for index in (0, 1, 4, 5, 8))),
        head_options={"widths": (256, 256)},
        unused=r"generator_blocks\.|blocks\.increase_dim\.|norm\.",
        other_heads=r"label_conv\.|convs\d\.|bns\d\.|propagation_0\.|blocks\.(ln_f|cls_norm)\.",
        prefix="GPT_Transformer.",
        untrained=r"cls_token|cls_pos|blocks\.cls_norm\.|propagation_0\.",
    )


LAYOUTS = {
    "pointmlp": _POINTMLP,
    "pointmlp_elite": _POINTMLP,
    "dgcnn": _DGCNN,
    "riconvpp": _RICONVPP,
    "riconvpp_dense": _RICONVPP,
    "pointbert": _POINTBERT,
    "pointgpt_s": _pointgpt(1),
    "pointgpt_b": _pointgpt(2),
    "pointgpt_l": _pointgpt(2),
}
