"""From the evidence in two poses to one calibrated answer."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from composite_jax.answers.evidence import Evidence

VOTERS = ("joint", "regular", "invariant", "scorer")


class Mixture(NamedTuple):
    """One expert for the given pose, one for the other, and a gate between them.

    Attributes:
        weights: `[2, 4]`, each expert's for the logits of `VOTERS`.
        sharpness: `[2]`, the log of each expert's inverse temperature.
        gate: `[3]`: the log odds of the given pose are the first entry, plus the others times each pose's familiarity.
    """

    weights: Array | np.ndarray
    sharpness: Array | np.ndarray
    gate: Array | np.ndarray

    def trust(self, evidence: Evidence) -> Array:
        """Returns the probability `[B]` that the given pose is the one to go by."""
        odds = self.gate[0] + (evidence.familiarity * self.gate[1:]).sum(1)
        return jnp.where(evidence.doubted, jax.nn.sigmoid(odds), 1)

    def logits(self, evidence: Evidence) -> Array:
        """Returns the mixed log probabilities `[B, classes]`, or `[B, N, segments]`."""
        votes = evidence.votes
        inner = (1,) * (votes["joint"].ndim - 2)
        weights = (self.weights * jnp.exp(self.sharpness)[:, None]).T.reshape(len(VOTERS), 2, *inner)
        experts = jax.nn.log_softmax(
            sum(w * votes[name] for w, name in zip(weights, VOTERS, strict=True) if name in votes)
        )
        shares = jnp.stack([trust := self.trust(evidence), 1 - trust], 1)
        return jax.nn.logsumexp(experts + jnp.log(shares + 1e-30).reshape(-1, 2, *inner), 1)


# Where calibration starts. While no pose is doubted, this is the joint head.
UNCALIBRATED = Mixture(
    np.array([[1, 0, 0, 0], [0.6, 0, 0.4, 0]], np.float32),
    np.zeros(2, np.float32),
    np.array([0.8, 0.4, -0.4], np.float32),
)
