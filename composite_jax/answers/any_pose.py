"""The default head, which answers in any pose, and the model that it completes."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from composite_jax.answers.evidence import Evidence, PoseSearch, gather_evidence
from composite_jax.answers.mixture import UNCALIBRATED, Mixture
from composite_jax.answers.novelty import Known, Traits, traits
from composite_jax.answers.sizes import Sizes
from composite_jax.data.example import Example
from composite_jax.models.network import Network, Variables

DEFAULT_HEAD = "any_pose"
HEADS = (DEFAULT_HEAD, "joint", "regular", "invariant")


class AnyPose(NamedTuple):
    """What is fitted once the network is trained. As it starts out, it gives the joint head's answer."""

    search: PoseSearch = PoseSearch()
    mixture: Mixture = UNCALIBRATED
    sizes: Sizes = Sizes.unused(1)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> AnyPose:
        """Undoes Flax's `to_state_dict`. Format 2 had no sizes, and no head start."""
        mixture = Mixture.from_state(state["mixture"])
        if "search" not in state:
            return cls(PoseSearch(state["scorer"], state["threshold"]), mixture)
        return cls(PoseSearch(**state["search"]), mixture, Sizes(**state["sizes"]))

    def searching(self, **changes: Any) -> AnyPose:
        return self._replace(search=self.search._replace(**changes))


class Weights(NamedTuple):
    """All that training finds: the network's `variables`, `any_pose` on top of them, and the `known` shapes."""

    variables: Variables
    any_pose: AnyPose = AnyPose()
    known: Known | None = None

    def with_threshold(self, threshold: float) -> Weights:
        """Returns weights that doubt poses below `threshold`: none at minus infinity, and all at infinity."""
        return self._replace(any_pose=self.any_pose.searching(threshold=np.float32(threshold)))


class Answers(NamedTuple):
    """`logits` by head; `[B]` whether the pose was `unfamiliar`, or the size an `odd_size`; and what they rest on."""

    logits: dict[str, Array]
    unfamiliar: Array
    odd_size: Array
    evidence: Evidence
    traits: Traits


def answer(network: Network, weights: Weights, batch: Example, key: Array | None = None) -> Answers:
    """Returns every head's answer for a batch. `key` draws frames, where a backbone samples them."""
    search, mixture, sizes = weights.any_pose
    evidence = gather_evidence(network, weights.variables, search, batch, key)
    in_given_pose = {name: logits[:, 0] for name, logits in evidence.votes.items() if name != "scorer"}
    unfamiliar = evidence.moved & (mixture.trust(evidence) < 0.5)
    by_size, odd_size = sizes.judge(batch)
    logits = sum(network.task.usable_votes({"size": by_size}).values(), mixture.logits(evidence))
    found = traits(in_given_pose, evidence.embeddings, batch.per_point)
    return Answers(in_given_pose | {DEFAULT_HEAD: logits}, unfamiliar, odd_size, evidence, found)
