"""Starting from published checkpoints or from other runs."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from composite_jax.data.info import DataInfo
from composite_jax.errors import InputError, naming
from composite_jax.log import logger
from composite_jax.models.composite import BRANCHES
from composite_jax.models.network import Network, Variables
from composite_jax.models.pretrained.torch_weights import backbone_from_torch
from composite_jax.runs.buckets import is_bucket
from composite_jax.runs.reader import read_record_if_any, read_run
from composite_jax.storage.torch_files import load_state_dict
from composite_jax.tasks import build_task


def with_pretrained(variables: Variables, settings: Any) -> Variables:
    """Replaces each backbone for which a config's `model` names weights. Heads and shared decoders stay new."""
    for branch in BRANCHES:
        name, source = settings[branch], settings[f"{branch}_weights"]
        if not (name and source):
            continue
        path, fresh = Path(source).expanduser(), _branch_of(variables, branch)
        with naming(f"model.{branch}_weights={source}"):
            if not (is_bucket(source) or path.exists()):
                raise InputError("there is no such file or run folder.")
            loaded = (
                backbone_from_torch(name, load_state_dict(path), fresh)
                if path.is_file()
                else _from_run(source if is_bucket(source) else path, name, fresh)
            )
        variables = {
            kind: tree | {branch: loaded[kind]} if kind in loaded else tree for kind, tree in variables.items()
        }
    return variables


def with_earlier_run(variables: Variables, workdir: str, settings: Any, network: Network) -> Variables:
    """Takes a run's backbones, whatever else of it fits, and its outputs for the classes or segments that both have."""
    record, (theirs, *_) = read_run(workdir)
    earlier = build_task(DataInfo(**record.data)).output_names
    names, old, new = network.task.output_names, flatten_dict(theirs), flatten_dict(variables)
    shared = [place for place, name in enumerate(names) if name in earlier]
    for path, fresh in new.items():
        known = old.get(path)
        if path[1] not in BRANCHES and path[-2] == "output":
            if known is not None and known.shape[:-1] == fresh.shape[:-1]:
                new[path] = np.array(fresh)
                new[path][..., shared] = known[..., [earlier.index(names[place]) for place in shared]]
        elif known is not None and known.shape == fresh.shape:
            new[path] = known
        elif path[1] in BRANCHES:
            was, now = record.settings[f"model.{path[1]}"], settings[path[1]]
            raise InputError(
                f"Cannot start from {workdir}: its {path[1]} backbone ({was or 'none'}) has other layers or inputs "
                f"than this one ({now}). Use that run's config."
            )
    logger.info(f"Starting from {workdir}, which knows {len(shared)} of these {len(names)} labels.")
    return unflatten_dict(new)


def learnt_up_axis(weights: str, start_from: str) -> str:
    """Returns the axis that was up when the regular backbone learnt its first weights, or `auto` for the data's own."""
    if weights and not is_bucket(weights) and Path(weights).expanduser().is_file():
        return "y"  # As in the data of all published checkpoints.
    source = weights or start_from
    record = read_record_if_any(source if is_bucket(source) else Path(source).expanduser()) if source else None
    if record is None:
        return "auto"
    axis = record.settings["model.regular_up_axis"]
    return record.data["up_axis"] if axis == "auto" else axis


def _branch_of(variables: Variables, branch: str) -> Variables:
    return {kind: tree[branch] for kind, tree in variables.items() if branch in tree}


def _from_run(workdir: Path | str, name: str, fresh: Variables) -> Variables:
    record, (variables, *_) = read_run(workdir)
    branches = {record.settings[f"model.{branch}"]: branch for branch in reversed(BRANCHES)}
    if name not in branches:
        raise InputError(f"that run has no {name}, only {' and '.join(filter(None, branches))}.")
    branch = branches[name]
    loaded = _branch_of(variables, branch)
    if jax.tree.map(np.shape, loaded) != jax.tree.map(np.shape, fresh):
        raise InputError(f"that run's {name} has other layers: it was trained for another task or with other inputs.")
    return loaded
