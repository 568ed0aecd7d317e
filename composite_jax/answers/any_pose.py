"""The default head, which answers in any pose, and the model that it completes."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from composite_jax.answers.evidence import Evidence, gather_evidence
from composite_jax.answers.mixture import UNCALIBRATED, Mixture
from composite_jax.data.example import Example
from composite_jax.models.network import Network, Variables

DEFAULT_HEAD = "any_pose"
HEADS = (DEFAULT_HEAD, "joint", "regular", "invariant")


class AnyPose(NamedTuple):
    """What is fitted once the network is trained. As it starts out, it gives the joint head's answer.

    Attributes:
        scorer: the variables of a `PoseScorer`, or None if no pose is better than another.
        threshold: the familiarity below which a better pose is looked for.
    """

    scorer: Any = None
    threshold: Any = np.float32(-np.inf)
    mixture: Mixture = UNCALIBRATED

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "AnyPose":
        """Undoes Flax's `to_state_dict`."""
        return cls(state["scorer"], state["threshold"], Mixture(**state["mixture"]))


class Weights(NamedTuple):
    """All that training finds: the network's `variables`, and `any_pose` on top of them."""

    variables: Variables
    any_pose: AnyPose = AnyPose()

    def with_threshold(self, threshold: float) -> "Weights":
        """Returns weights that doubt poses below `threshold`: none at minus infinity, and all at infinity."""
        return self._replace(any_pose=self.any_pose._replace(threshold=np.float32(threshold)))


class Answers(NamedTuple):
    """`logits` by head, whether each pose was `unfamiliar` `[B]`, and the `evidence` behind both."""

    logits: dict[str, Array]
    unfamiliar: Array
    evidence: Evidence


def answer(network: Network, weights: Weights, batch: Example, key: Array | None = None) -> Answers:
    """Returns every head's answer for a batch. `key` draws frames, where a backbone samples them."""
    scorer, threshold, mixture = weights.any_pose
    evidence = gather_evidence(network, weights.variables, scorer, threshold, batch, key)
    in_given_pose = {name: logits[:, 0] for name, logits in evidence.votes.items() if name != "scorer"}
    unfamiliar = evidence.moved & (mixture.trust(evidence) < 0.5)
    return Answers(in_given_pose | {DEFAULT_HEAD: mixture.logits(evidence)}, unfamiliar, evidence)
