"""Running a network in the given pose and, if that is in doubt, once more in the likeliest pose of training."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from composite_jax import geometry
from composite_jax.answers import views
from composite_jax.answers.scorer import PoseScorer, familiarity
from composite_jax.models.network import Batch, Network, Variables

Votes = dict[str, Array]
_SHARPEN = 1.5  # Heads that were trained on smoothed labels are surer than they say.


class Evidence(NamedTuple):
    """What is known about a batch in two poses: as given, and as re-posed.

    Attributes:
        votes: logits `[B, 2, ...]` by head, and for a classifier the pose scorer's under `scorer`.
        familiarity: `[B, 2]` log odds that each is a pose of training.
        doubted: `[B]`, whether the second pose was looked for. If not, its entries mean nothing.
        rotation: `[B, 3, 3]` from the first pose to the second.
    """

    votes: Votes
    familiarity: Array
    doubted: Array
    rotation: Array

    @property
    def moved(self) -> Array:
        """`[B]`, whether the search found a likelier pose than the given one."""
        return self.doubted & (self.rotation != jnp.eye(3)).any((1, 2))


def turned(batch: Batch, rotations: Array) -> Batch:
    """Each cloud after its own of `rotations` `[B, 3, 3]`."""
    vectors = [name for name in ("points", "normals") if name in batch]
    return batch | {name: jax.vmap(geometry.rotate)(batch[name], rotations) for name in vectors}


def gather_evidence(
    network: Network, variables: Variables, scorer: Any, threshold: Array, batch: Batch, key: Array | None = None
) -> Evidence:
    """A pose is doubted if its familiarity is below `threshold`. Without the weights of a `scorer`, none is."""
    count = len(next(iter(batch.values())))
    identity = jnp.broadcast_to(jnp.eye(3), (count, 3, 3))
    run = jax.jit(lambda rotations: network.infer(variables, turned(batch, rotations), key).heads)
    if scorer is None or "points" not in batch:
        votes = {name: jnp.stack([logits] * 2, 1) for name, logits in run(identity).items()}
        return Evidence(votes, jnp.zeros((count, 2)), jnp.zeros(count, bool), identity)

    def score(pictures: Array) -> Array:
        return PoseScorer(network.classes).apply(scorer, pictures)  # type: ignore[return-value]

    def search(belief: Array) -> tuple[Array, Array, Array]:
        rotations, pictures = jax.vmap(views.candidates)(batch["points"], batch["normals"])
        odds = score(pictures)
        scores = familiarity(odds, belief[:, None])
        return rotations[jnp.arange(count), scores.argmax(1)], scores.max(1), jax.nn.logsumexp(odds, 1)

    def examine(heads: Votes) -> Evidence:
        belief = _class_belief(network, heads, batch)
        odds = score(jax.vmap(views.view)(batch["points"], batch["normals"], identity))
        given = familiarity(odds, belief)
        doubted = given < threshold
        rotation, best, in_any_pose = lax.cond(doubted.any(), search, lambda _: (identity, given, odds), belief)
        votes = {name: jnp.stack([logits] * 2, 1) for name, logits in heads.items()}
        votes |= {} if network.part_offsets else {"scorer": jnp.stack([odds, in_any_pose], 1)}
        return Evidence(votes, jnp.stack([given, best], 1), doubted, rotation)

    def add_second(known: Evidence, heads: Votes) -> Evidence:
        return known._replace(votes=known.votes | {n: known.votes[n].at[:, 1].set(x) for n, x in heads.items()})

    def one_pass(state: tuple[Array, Evidence]) -> tuple[Array, Evidence]:
        index, known = state
        return index + 1, lax.cond(index == 0, lambda _, heads: examine(heads), add_second, known, run(known.rotation))

    # As a loop, so that the network is compiled once.
    examine = jax.jit(examine)
    blank = jax.tree.map(jnp.zeros_like, examine.eval_shape(run.eval_shape(identity)))
    start = jnp.int32(0), blank._replace(rotation=identity)
    return lax.while_loop(lambda state: state[0] < 1 + state[1].moved.any(), one_pass, start)[1]


def _class_belief(network: Network, heads: Votes, batch: Batch) -> Array:
    """Log probabilities `[B, classes]` that do not depend on the pose: which way is up depends on what a shape is."""
    if network.part_offsets and network.knows_category(batch):
        return jnp.log(jax.nn.one_hot(batch["labels"], network.classes))
    if not network.part_offsets and "invariant" in heads and network.module.ignores_pose("invariant"):
        return jax.nn.log_softmax(_SHARPEN * heads["invariant"])
    return jax.nn.log_softmax(jnp.zeros((len(batch["points"]), network.classes)))
