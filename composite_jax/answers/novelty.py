"""How unlike the training shapes a shape is."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from composite_jax import geometry
from composite_jax.data.example import PointValues
from composite_jax.geometry import dot

_POINTS, _PAIRED = 512, 64
NEAREST = 0.002  # Distances below this are all alike.
_DOUBT_WEIGHT = 0.5
_JUST_KNOWN = -0.01


class Traits(NamedTuple):
    """What novelty is judged by: `embedding` `[B, D]`, `form` `[B, F]` and `doubt` `[B]`."""

    embedding: Any
    form: Any
    doubt: Any


def traits(heads: dict[str, Array], embeddings: dict[str, Array], clouds: PointValues | None) -> Traits:
    """Takes a network's outputs for a batch of `clouds`. The traits ignore the pose if a branch does."""
    branch = "invariant" if "invariant" in embeddings else "regular"
    surest = jax.nn.log_softmax(heads.get(branch, heads["joint"])).max(-1)
    doubt = -_DOUBT_WEIGHT * surest.reshape(len(surest), -1).mean(1)
    form = None if clouds is None else jax.vmap(form_histograms)(clouds.points, clouds.normals)
    return Traits(embeddings[branch], form, doubt)


def form_histograms(points: Array, normals: Array) -> Array:
    """Returns `[F]` that needs no training. An embedding drops what no class depends on, such as a ring's hole."""
    offsets = points[:_POINTS] - points[:_POINTS].mean(0)
    along = geometry.rotate(offsets, geometry.principal_axes(offsets).T)
    even = along / jnp.sqrt(jnp.square(along).mean(0) + 1e-5)  # Equally wide in every direction.
    outward = jnp.abs(dot(geometry.unit(offsets), normals[:_POINTS]))
    shares = [
        _bins(geometry.norm(even) / 3, 10).mean(0),
        _bins(geometry.norm(even[:_PAIRED, None] - even) / 5, 12).mean((0, 1)),
        (_bins(geometry.norm(offsets), 8)[:, :, None] * _bins(outward, 4)[:, None]).mean(0).ravel() / 4,
    ]
    return jnp.sqrt(jnp.concatenate(shares) + 1e-4)


def _bins(shares: Array, count: int) -> Array:
    """Splits each of `shares` `[...]` between its two nearest bins: `[..., count]`."""
    return jnp.maximum(1 - jnp.abs(jnp.clip(shares, 0, 1)[..., None] * (count - 1) - jnp.arange(count)), 0)


class Bank(NamedTuple):
    """Vectors `rows` `[K, D + F]` in float16, and how far from each `[K]` a familiar shape may lie: its `reaches`."""

    rows: Any
    reaches: Any

    def log_distances(self, vectors: Array) -> Array:
        """Returns `[B, K]`, which is 0 at a row's reach."""
        rows = self.rows.astype(jnp.float32)
        lengths = jnp.square(vectors).sum(1)[:, None] + jnp.square(rows).sum(1)
        distances = lengths / 2 - jnp.matmul(vectors, rows.T, precision="highest")
        return jnp.log((jnp.maximum(distances, 0) + NEAREST) / self.reaches)


class Known(NamedTuple):
    """Training shapes, `whole` and `damaged`, measured from their mean `embedding` `[D]` and mean `form` `[F]`.

    `detector` `[D + F + 1]` holds the weights and the bias of a test for damage. That excuses a shape if it is near a
    damaged one.
    """

    embedding: Any
    form: Any
    form_weight: Any
    whole: Bank = Bank((), ())
    damaged: Bank = Bank((), ())
    detector: Any = ()

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Known:
        return cls(**state | {name: Bank(**state[name]) for name in ("whole", "damaged")})

    def vectors(self, found: Traits) -> Array:
        offsets = found.embedding - self.embedding
        directions = offsets / jnp.sqrt(jnp.square(offsets).sum(-1, keepdims=True) + 1e-20)
        return jnp.concatenate([directions, self.form_weight * (found.form - self.form)], 1)

    def novelty(self, found: Traits) -> Array:
        """Returns `[B]`, above 1 for an unknown shape. An excused one ends just below that."""
        vectors = self.vectors(found)
        as_whole, as_damaged = (bank.log_distances(vectors).min(1) + found.doubt for bank in (self.whole, self.damaged))
        damage = jnp.clip((vectors * self.detector[:-1]).sum(1) + self.detector[-1], 0, 1)
        excused = jnp.maximum(as_whole + damage * (as_damaged - as_whole), _JUST_KNOWN)
        return jnp.exp(jnp.minimum(as_whole, excused))
