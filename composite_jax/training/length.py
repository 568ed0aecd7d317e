"""The `adaptive` schedule: a steady rate for as long as training pays, and then a linear fall to zero.

Its decisions are part of the optimiser's state, so every process and every resumed run takes the same ones.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

USUAL_STEPS = 600  # What `train.warmup_fraction` is a fraction of, while the length is open.
_FIRST_CHECK, _GROWTH = 40, 1.5  # The training error is averaged between checks, which grow further apart.
_LEARNT = 0.08  # An error below this ends the steady part at once.
_LEAST_GAIN, _PER_STEPS, _PER_EPOCHS = 0.02, 1000, 8  # Or it must fall by so much in so long, whichever is longer.
_FALLING = 0.6  # The fall takes this share of the steady part's steps, and then runs to the end of an epoch.
_OPEN = 2**30


class Length(NamedTuple):
    """The rate falls from `steady_until` to `last_step`. The other fields follow the training error."""

    taken: Array
    checked_at: Array
    error_sum: Array
    earlier_error: Array
    steady_until: Array
    last_step: Array


def adaptive_fall(epochs: int, steps_per_epoch: int) -> optax.GradientTransformationExtraArgs:
    """Scales updates. With `epochs` 0, the `error` that `update` is given decides when the fall begins."""
    patience = max(_PER_STEPS, _PER_EPOCHS * steps_per_epoch)

    def init(_: Any) -> Length:
        return Length(jnp.int32(0), jnp.int32(0), jnp.float32(0), jnp.float32(1), jnp.int32(_OPEN), jnp.int32(_OPEN))

    def watched(state: Length, error: Array) -> Length:
        state = state._replace(taken=state.taken + 1, error_sum=state.error_sum + error)
        steps = state.taken - state.checked_at
        mean = state.error_sum / steps
        # Over a short stretch, chance would look like a standstill.
        stalled = (state.taken > patience / 2) & (state.earlier_error - mean < _LEAST_GAIN * steps / patience)
        checked = state._replace(checked_at=state.taken, error_sum=jnp.float32(0), earlier_error=mean)
        last_step = jnp.ceil(state.taken * (1 + _FALLING) / steps_per_epoch).astype(jnp.int32) * steps_per_epoch
        ending = checked._replace(steady_until=state.taken, last_step=last_step)
        due = (state.last_step == _OPEN) & (state.taken >= jnp.maximum(_FIRST_CHECK, _GROWTH * state.checked_at))
        return optax.tree.where(due, optax.tree.where((mean < _LEARNT) | stalled, ending, checked), state)

    def update(updates: Any, state: Any, params: Any = None, **scores: Any) -> tuple[Any, Length]:
        total = epochs * steps_per_epoch
        start, end = (total / (1 + _FALLING), total) if epochs else (state.steady_until, state.last_step)
        factor = jnp.clip((end - state.taken) / jnp.maximum(end - start, 1), 0, 1)
        return jax.tree.map(lambda values: factor * values, updates), watched(state, scores["error"])

    return optax.GradientTransformationExtraArgs(init, update)


def decided_length(optimizer: optax.OptState) -> int | None:
    """Returns the last step that a state of `adaptive_fall` has settled on, or None while that is open."""
    last_step = int(optax.tree.get(optimizer, "last_step"))
    return None if last_step == _OPEN else last_step
