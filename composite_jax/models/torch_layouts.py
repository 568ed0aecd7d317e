"""Where the authors' PyTorch networks keep each of our tensors.

A pattern matches the path of one of our modules or parameters, and its value is PyTorch's name for it.
"""

from typing import NamedTuple


class Layout(NamedTuple):
    """One family of networks.

    Attributes:
        backbone: names by pattern, below the backbone.
        head: names by pattern, below the classifier's head.
        head_options: the fields that make `Head` that classifier.
        branch: the composite's branch that it fills.
        unused: a pattern for tensors that the files hold but the logits do not need.
    """

    backbone: dict[str, str]
    head: dict[str, str]
    head_options: dict
    branch: str = "regular"
    unused: str = "$^"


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

LAYOUTS = {"pointmlp": _POINTMLP, "pointmlp_elite": _POINTMLP}
