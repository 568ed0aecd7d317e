"""From the evidence in two poses to one calibrated answer."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from composite_jax.answers.evidence import Evidence, is_slight

VOTERS = ("joint", "regular", "invariant", "scorer")
_FLOOR_MARGIN = 0.4  # The log of how far outputs scatter above the floor.
_SHARPENING = 1.2  # Even without the floor, a network that was trained with smoothing is less sure than it is right.


class Mixture(NamedTuple):
    """Three experts, for the given pose, a far one and a near one, and a gate between the first and each other.

    Attributes:
        weights: `[3, 4]`, each expert's for the logits of `VOTERS`.
        sharpness: `[3]`, the log of each expert's inverse temperature.
        gate: `[2, 5]`. The log odds of the given pose are the first entry, plus the others times each pose's
            familiarity and the branches' agreement in each.
        smoothing: the share of probability that training spread over all outputs, and that is to be taken back.
    """

    weights: Any
    sharpness: Any
    gate: Any
    smoothing: Any = np.float32(0)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Mixture:
        """Undoes Flax's `to_state_dict`. Format 2 had one expert for all other poses, and knew no agreement."""
        if "smoothing" in state:
            return cls(**state)
        gate = np.tile(np.pad(state["gate"], (0, 2)), (2, 1))
        return cls(state["weights"][[0, 1, 1]], state["sharpness"][[0, 1, 1]], gate)

    def trust(self, evidence: Evidence) -> Array:
        """Returns the probability `[B]` that the given pose is the one to go by."""
        gate = jnp.asarray(self.gate)[is_slight(evidence.rotation).astype(int)]
        signs = jnp.concatenate([evidence.familiarity, _agreement(evidence)], 1)
        return jnp.where(evidence.doubted, jax.nn.sigmoid(gate[:, 0] + (signs * gate[:, 1:]).sum(1)), 1)

    def logits(self, evidence: Evidence) -> Array:
        """Returns the mixed log probabilities `[B, classes]`, or `[B, N, segments]`."""
        votes, second = evidence.votes, 1 + is_slight(evidence.rotation)
        inner = (1,) * (votes["joint"].ndim - 2)
        weights = (self.weights * jnp.exp(self.sharpness)[:, None])[jnp.stack([0 * second, second], 1)]
        by_voter = jnp.moveaxis(weights, 2, 0).reshape(len(VOTERS), -1, 2, *inner)
        experts = jax.nn.log_softmax(
            sum(w * votes[name] for w, name in zip(by_voter, VOTERS, strict=True) if name in votes)
        )
        shares = jnp.stack([trust := self.trust(evidence), 1 - trust], 1)
        mixed = jax.nn.logsumexp(experts + jnp.log(shares + 1e-30).reshape(-1, 2, *inner), 1)
        # A smooth form of subtracting the floor, which keeps the order and never reaches zero.
        floor = jnp.log(self.smoothing + 1e-30) - np.log(mixed.shape[-1])
        without_floor = mixed - jax.nn.softplus(2 * (floor + _FLOOR_MARGIN - mixed))
        return jax.nn.log_softmax(without_floor * jnp.where(self.smoothing > 0, _SHARPENING, 1))


def _agreement(evidence: Evidence) -> Array:
    """Returns the log chance `[B, 2]` that the branches name the same output. A wrong pose misleads only one."""
    if "regular" not in evidence.votes:
        return jnp.zeros_like(evidence.familiarity)
    both = jax.nn.softmax(evidence.votes["regular"]) * jax.nn.softmax(evidence.votes["invariant"])
    return jnp.log(both.sum(-1).reshape(*both.shape[:2], -1).mean(2) + 1e-30)


# Where calibration starts. While no pose is doubted, this is the joint head.
UNCALIBRATED = Mixture(
    np.array([[1, 0, 0, 0], [0.6, 0, 0.4, 0], [1, 0, 0, 0]], np.float32),
    np.zeros(3, np.float32),
    np.array([[0.8, 0.4, -0.4, 0, 0], [0.8, 0.4, -0.4, 0, 0]], np.float32),
)
