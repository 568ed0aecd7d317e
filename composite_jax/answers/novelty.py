"""How unlike the training shapes a shape is."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from composite_jax import geometry
from composite_jax.data.example import PointValues
from composite_jax.geometry import dot

_PROBES, _VIEWS, _RANK = 128, 16, 12
NEAREST = 0.002  # Distances below this are all alike.
_DOUBT_WEIGHT = 0.5
_JUST_KNOWN = -0.01


class Traits(NamedTuple):
    """What novelty is judged by: `embedding` `[B, D]`, the network's `doubt` `[B]`, and `hidden` `[B, 2]`."""

    embedding: Any
    doubt: Any
    hidden: Any


def traits(heads: dict[str, Array], embeddings: dict[str, Array], clouds: PointValues | None) -> Traits:
    """Takes a network's outputs for a batch of `clouds`. The traits ignore the pose if a branch does."""
    branch = "invariant" if "invariant" in embeddings else "regular"
    surest = jax.nn.log_softmax(heads.get(branch, heads["joint"])).max(-1)
    doubt = -_DOUBT_WEIGHT * surest.reshape(len(surest), -1).mean(1)
    hidden = None if clouds is None else jax.vmap(hidden_shares)(clouds.points, clouds.normals)
    return Traits(embeddings[branch], doubt, hidden)


def hidden_shares(points: Array, normals: Array) -> Array:
    """Returns the least and the mean share `[2]` of a preprocessed cloud that has more of it in front or behind.

    From a scanner's place there is none. The directions come from the cloud itself, and so turn with it.
    """
    probes = points[:_PROBES]
    reach = jnp.square(geometry.knn(probes, points[: 4 * _PROBES], _RANK + 1, "xla").distances[:, -1].mean() + 1e-6)
    views = geometry.unit(jnp.concatenate([points[:_VIEWS], normals[:_VIEWS]]))
    apart = probes[:, None] - points[: 2 * _PROBES]
    depths = dot(apart, views[:, None, None]) ** 2
    beside = dot(apart, apart) - depths + jnp.maximum(reach - depths, 0)
    shares = jnp.clip(2 - 4 * beside.min(2) / reach, 0, 1).mean(1)
    return jnp.stack([shares.min(), shares.mean()])


class Bank(NamedTuple):
    """Unit vectors `rows` `[K, D]` in float16, and how far from each `[K]` a familiar shape may lie: its `reaches`."""

    rows: Any
    reaches: Any

    def log_distances(self, vectors: Array) -> Array:
        """Returns `[B, K]`, which is 0 at a row's reach."""
        cosines = jnp.matmul(vectors, self.rows.astype(jnp.float32).T, precision="highest")
        return jnp.log((jnp.maximum(1 - cosines, 0) + NEAREST) / self.reaches)


class Known(NamedTuple):
    """Training shapes, `whole` and `damaged`, with embeddings taken from their `centre` `[D]`.

    `detectors` `[2, D + 3]` are linear tests for damage, which excuses a shape if it is near a damaged one.
    """

    centre: Any
    whole: Bank
    damaged: Bank
    detectors: Any

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Known":
        return cls(state["centre"], Bank(**state["whole"]), Bank(**state["damaged"]), state["detectors"])

    def vectors(self, found: Traits) -> Array:
        offsets = found.embedding - self.centre
        return offsets / jnp.sqrt(jnp.square(offsets).sum(-1, keepdims=True) + 1e-20)

    def clues(self, found: Traits) -> Array:
        """Returns the inputs `[B, D + 3]` of the detectors."""
        return jnp.concatenate([self.vectors(found), found.hidden, jnp.ones_like(found.hidden[:, :1])], 1)

    def novelty(self, found: Traits) -> Array:
        """Returns `[B]`, above 1 for an unknown shape. An excused one ends just below that."""
        vectors = self.vectors(found)
        as_whole, as_damaged = (bank.log_distances(vectors).min(1) + found.doubt for bank in (self.whole, self.damaged))
        damage = jnp.clip((self.clues(found)[:, None] * self.detectors).sum(2).max(1), 0, 1)
        excused = jnp.maximum(as_whole + damage * (as_damaged - as_whole), _JUST_KNOWN)
        return jnp.exp(jnp.minimum(as_whole, excused))
