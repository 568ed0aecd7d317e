"""The default head, and its file in a run folder."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from flax import serialization
from jax import Array

from composite_jax.answers.evidence import Evidence, gather_evidence
from composite_jax.answers.mixture import UNCALIBRATED, Mixture
from composite_jax.errors import InputError
from composite_jax.models.network import Batch, Network, Variables
from composite_jax.storage.paths import replace_bytes

HEAD = "any_pose"
HEADS = (HEAD, "joint", "regular", "invariant")
FILE = "any_pose.msgpack"


class Answers(NamedTuple):
    """`logits` by head, whether each pose was `unfamiliar` `[B]`, and the `evidence` behind both."""

    logits: dict[str, Array]
    unfamiliar: Array
    evidence: Evidence


class AnyPose(NamedTuple):
    """What is fitted once the network is trained. As it starts out, it gives the joint head's answer.

    Attributes:
        scorer: the variables of a `PoseScorer`, or None if no pose is better than another.
        threshold: the familiarity below which a better pose is looked for.
    """

    scorer: Any = None
    threshold: Any = np.float32(-np.inf)
    mixture: Mixture = UNCALIBRATED

    def __call__(self, network: Network, variables: Variables, batch: Batch, key: Array | None = None) -> Answers:
        evidence = gather_evidence(network, variables, self.scorer, self.threshold, batch, key)
        own = {name: logits[:, 0] for name, logits in evidence.votes.items() if name != "scorer"}
        unfamiliar = evidence.moved & (self.mixture.trust(evidence) < 0.5)
        return Answers(own | {HEAD: self.mixture.logits(evidence)}, unfamiliar, evidence)

    def with_threshold(self, threshold: float) -> "AnyPose":
        return self._replace(threshold=np.float32(threshold))


Model = tuple[Variables, AnyPose]


def from_state(state: dict[str, Any]) -> AnyPose:
    """The inverse of Flax's `to_state_dict`."""
    return AnyPose(state["scorer"], state["threshold"], Mixture(**state["mixture"]))


def write_any_pose(workdir: Path, step: int, head: AnyPose) -> None:
    """`step` is that of the checkpoint which it was fitted to."""
    replace_bytes(workdir / FILE, serialization.to_bytes({"step": step, "head": head}))


def read_any_pose(workdir: Path, step: int) -> AnyPose | None:
    """None unless it has been fitted to the checkpoint of `step`."""
    if not (workdir / FILE).exists():
        return None
    try:
        stored = serialization.msgpack_restore((workdir / FILE).read_bytes())
        return from_state(stored["head"]) if stored["step"] == step else None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{workdir / FILE} is damaged. Delete it, and repeat the train command.") from error
