"""Running a network in the given pose and, if that is in doubt, once more in the likeliest pose of training."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from composite_jax.answers import views
from composite_jax.answers.pose_scorer import PoseScorer, familiarity
from composite_jax.data.example import Example
from composite_jax.models.composite import Outputs
from composite_jax.models.network import Network, Variables

Votes = dict[str, Array]
_SLIGHT_TRACE = 1 + 2 * math.cos(math.radians(35))


class PoseSearch(NamedTuple):
    """When and how a better pose is looked for.

    Attributes:
        scorer: the variables of a `PoseScorer`, or None if no pose is better than another.
        threshold: the familiarity below which a search is made.
        head_start: of poses near the given one, since a shape is more often tilted than turned over.
    """

    scorer: Any = None
    threshold: Any = np.float32(-np.inf)
    head_start: Any = np.float32(0)


class Evidence(NamedTuple):
    """What is known about a batch in two poses: as given, and as re-posed.

    Attributes:
        votes: logits `[B, 2, ...]` by head, and for a classifier the pose scorer's under `scorer`.
        familiarity: `[B, 2]` log odds that each is a pose of training.
        doubted: `[B]`, whether the second pose was looked for. If not, its entries mean nothing.
        rotation: `[B, 3, 3]` from the first pose to the second.
        embeddings: `[B, D]` by branch, in the first pose.
    """

    votes: Votes
    familiarity: Array
    doubted: Array
    rotation: Array
    embeddings: Votes

    @property
    def moved(self) -> Array:
        """`[B]`, whether the search found a likelier pose than the given one."""
        return self.doubted & (self.rotation != jnp.eye(3)).any((1, 2))


def is_slight(rotations: Array) -> Array:
    """Returns whether each of `rotations` `[..., 3, 3]` is no more than a tilt."""
    return jnp.trace(rotations, axis1=-2, axis2=-1) > _SLIGHT_TRACE


class _Progress(NamedTuple):
    """How many `passes` the network has made, and the `evidence` so far."""

    passes: Array
    evidence: Evidence


def gather_evidence(
    network: Network, variables: Variables, pose_search: PoseSearch, batch: Example, key: Array | None = None
) -> Evidence:
    """Runs the network, and again in a better pose if the given one is in doubt."""
    scorer, threshold, head_start = pose_search
    count, classes = batch.size, len(network.task.class_names)
    identity = jnp.broadcast_to(jnp.eye(3), (count, 3, 3))
    run = jax.jit(lambda rotations: network.infer(variables, network.turned(batch, rotations), key))
    if scorer is None:
        _, heads, embeddings = run(identity)
        votes = {name: jnp.stack([logits] * 2, 1) for name, logits in heads.items()}
        return Evidence(votes, jnp.zeros((count, 2)), jnp.zeros(count, bool), identity, embeddings)

    def score(pictures: Array) -> Array:
        return PoseScorer(classes).apply(scorer, pictures)  # type: ignore[return-value]

    def search(belief: Array) -> tuple[Array, Array, Array]:
        rotations, pictures = jax.vmap(views.candidates)(batch.per_point.points, batch.per_point.normals)
        odds = score(pictures)
        scores = familiarity(odds, belief[:, None])
        best = jnp.arange(count), (scores + head_start * is_slight(rotations)).argmax(1)
        return rotations[best], scores[best], jax.nn.logsumexp(odds, 1)

    def examine(outputs: Outputs) -> Evidence:
        _, heads, embeddings = outputs
        belief = _class_belief(network, heads, batch)
        odds = score(jax.vmap(views.view)(batch.per_point.points, batch.per_point.normals, identity))
        given = familiarity(odds, belief)
        doubted = given < threshold
        rotation, best, in_any_pose = lax.cond(doubted.any(), search, lambda _: (identity, given, odds), belief)
        votes = {name: jnp.stack([logits] * 2, 1) for name, logits in heads.items()}
        votes |= network.task.usable_votes({"scorer": jnp.stack([odds, in_any_pose], 1)})
        return Evidence(votes, jnp.stack([given, best], 1), doubted, rotation, embeddings)

    def add_second(known: Evidence, outputs: Outputs) -> Evidence:
        second = {name: known.votes[name].at[:, 1].set(logits) for name, logits in outputs.heads.items()}
        return known._replace(votes=known.votes | second)

    def needs_pass(progress: _Progress) -> Array:
        return (progress.passes == 0) | ((progress.passes == 1) & progress.evidence.moved.any())

    def one_pass(progress: _Progress) -> _Progress:
        passes, known = progress
        found = run(known.rotation)
        return _Progress(passes + 1, lax.cond(passes == 0, lambda _, found: examine(found), add_second, known, found))

    # The two passes are a loop, so that the network is compiled once.
    examine = jax.jit(examine)
    blank = jax.tree.map(jnp.zeros_like, examine.eval_shape(run.eval_shape(identity)))
    return lax.while_loop(needs_pass, one_pass, _Progress(jnp.int32(0), blank._replace(rotation=identity))).evidence


def _class_belief(network: Network, heads: Votes, batch: Example) -> Array:
    """Returns log probabilities `[B, classes]` that ignore the pose: which way is up depends on what a shape is."""
    invariant = heads["invariant"] if "invariant" in heads and network.module.ignores_pose("invariant") else None
    belief = network.task.class_belief(batch.per_shape.category, invariant)
    return jax.nn.log_softmax(jnp.zeros((batch.size, len(network.task.class_names)))) if belief is None else belief
