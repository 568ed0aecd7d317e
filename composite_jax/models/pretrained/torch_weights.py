"""Loading the authors' PyTorch weights."""

import re
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from numpy.typing import ArrayLike

from composite_jax.errors import InputError, choose
from composite_jax.log import logger
from composite_jax.models.backbones import BACKBONES
from composite_jax.models.composite import Composite
from composite_jax.models.heads import Head
from composite_jax.models.pretrained.torch_layouts import LAYOUTS, Layout

_LEAVES = {"kernel": "weight", "scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}


def from_torch(name: str, state_dict: Mapping[str, ArrayLike], **sizes: Any) -> tuple[Composite, dict[str, Any]]:
    """One of the authors' classifiers as a Flax module and its variables.

    Args:
        name: a key of `LAYOUTS`.
        state_dict: arrays under their PyTorch names. The number of classes is read from it.
        **sizes: fields of the backbone that differ from its defaults.
    """
    layout = choose("network", name, LAYOUTS)
    state = _plain_names(state_dict, layout)
    output = layout.head["output"] + ".bias"
    if output not in state:
        raise InputError(f"These are not the weights of a {name} classifier: {output} is missing.")
    backbone: dict[str, Any] = {layout.branch: BACKBONES[name](**sizes)}
    module = Composite(Head(len(state[output]), **layout.head_options), **backbone)
    clouds = jax.ShapeDtypeStruct((1, 1024, 3), np.float32)
    template = jax.eval_shape(module.init, jax.random.key(0), clouds, clouds)
    return module, _convert(state, template, classifier_patterns(name), layout.unused)


def backbone_from_torch(name: str, state_dict: Mapping[str, ArrayLike], fresh: dict[str, Any]) -> dict[str, Any]:
    """A backbone's `fresh` variables, filled from a pre-training or a fine-tuned file. Its heads are left out."""
    layout = choose("backbone with published weights", name, LAYOUTS)
    unused = "|".join([layout.unused, layout.other_heads, *(re.escape(f"{head}.") for head in layout.head.values())])
    return _convert(_plain_names(state_dict, layout), fresh, layout.backbone, unused, layout.untrained)


def classifier_patterns(name: str) -> dict[str, str]:
    """A layout's patterns, as paths in a `Composite`."""
    layout = LAYOUTS[name]
    parts = {layout.branch: layout.backbone, "head": layout.head}
    return {f"{part}/{ours}": theirs for part, names in parts.items() for ours, theirs in names.items()}


def torch_name(path: tuple[str, ...], patterns: Mapping[str, str]) -> str:
    """PyTorch's name for the tensor at `path`, which excludes the collection."""
    for ours, suffix in ((path, ""), (path[:-1], f".{_LEAVES.get(path[-1])}")):
        for pattern, theirs in patterns.items():
            if match := re.fullmatch(pattern, "/".join(ours)):
                return match.expand(theirs) + suffix
    raise InputError(f"The authors' network has no counterpart of {'/'.join(path)}.")


def _plain_names(state: Mapping[str, ArrayLike], layout: Layout) -> dict[str, np.ndarray]:
    return {key.removeprefix("module.").removeprefix(layout.prefix): np.asarray(value) for key, value in state.items()}


def _convert(
    state: Mapping[str, np.ndarray], template: Any, patterns: Mapping[str, str], unused: str, untrained: str = "(?!)"
) -> dict[str, Any]:
    """Fills the variables `template` from `state`, or names what is missing, unexpected or of another shape."""
    filled = flatten_dict(template)
    paths = {torch_name(path[1:], patterns): path for path in filled}
    problems: dict[str, list[str]] = {
        "missing": [],
        "unexpected": [name for name in state if name not in paths and not re.match(f"{unused}|.*_tracked$", name)],
        "of another shape": [],
    }
    for name, path in paths.items():
        if name not in state:
            if re.match(untrained, name):
                logger.warning("The file has no %s, which keeps its initial value.", name)
            else:
                problems["missing"].append(name)
            continue
        array, shape = state[name].T if path[-1] == "kernel" else state[name], filled[path].shape
        if array.squeeze().shape == tuple(size for size in shape if size > 1):
            filled[path] = array.reshape(shape).astype(np.float32)
        else:
            problems["of another shape"].append(name)
    if any(problems.values()):
        listed = (f"{len(names)} {kind} ({', '.join(names[:8])})" for kind, names in problems.items() if names)
        raise InputError(f"The tensors do not fit the network: {'; '.join(listed)}.")
    return unflatten_dict(filled)
