"""Optimisers and learning-rate schedules, from a config's `train` settings."""

from collections.abc import Collection
from typing import Any

import jax
import optax

from composite_jax.errors import choose
from composite_jax.training.length import USUAL_STEPS, adaptive_fall

_NARROWEST_HIDDEN, _ITERATIONS = 12, 4
_ADAM_STEP = 0.2  # The usual root mean square of Adam's update, so that both take the same rate and decay.


def learning_rate(settings: Any, steps_per_epoch: int) -> optax.Schedule:
    """Returns the rate at each step. That of `adaptive` is before `adaptive_fall`."""
    total = settings.epochs * steps_per_epoch or USUAL_STEPS
    warmup = min(round(settings.warmup_fraction * total), total - 1)
    first, peak, last = settings.first_rate, settings.learning_rate, settings.last_rate
    schedules = {
        "steps": lambda: optax.exponential_decay(peak, 20 * steps_per_epoch, 0.7, staircase=True, end_value=last),
        "cosine": lambda: optax.warmup_cosine_decay_schedule(first, peak, warmup, total, last),
        "one_cycle": lambda: _cycle(first, peak, last, warmup, total),
        "adaptive": lambda: optax.linear_schedule(first if warmup else peak, peak, warmup),
    }
    return choose("train.schedule", settings.schedule, schedules)()


def _cycle(first: float, middle: float, last: float, rise: int, total: int) -> optax.Schedule:
    """Returns half a cosine from `first` to `middle`, and another on to `last`."""

    def half(start: float, end: float, steps: int) -> optax.Schedule:
        return lambda step: end + (start - end) * optax.cosine_decay_schedule(1.0, max(steps, 1))(step)

    return optax.join_schedules([half(first, middle, rise), half(middle, last, total - rise)], [rise])


def _muon(adam: optax.GradientTransformation) -> optax.GradientTransformation:
    """Orthogonalises the updates of hidden matrices (Jordan et al., 2024), and leaves the rest to `adam`."""

    def is_hidden(path: Any, values: Any) -> bool:
        return values.ndim == 2 and min(values.shape) >= _NARROWEST_HIDDEN and path[-2].key != "output"

    def as_large_as_adams(updates: Any, _: Any) -> Any:
        return jax.tree.map(lambda update: update * _ADAM_STEP * max(update.shape) ** 0.5, updates)

    def axes(updates: Any) -> Any:
        return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers(), updates)

    orthogonalise = optax.contrib.scale_by_muon(ns_steps=_ITERATIONS, beta=0.9, weight_dimension_numbers=axes)
    muon = optax.chain(orthogonalise, optax.stateless(as_large_as_adams))
    return optax.partition({True: muon, False: adam}, lambda params: jax.tree.map_with_path(is_hidden, params))


def build_optimizer(
    settings: Any, steps_per_epoch: int, frozen: Collection[str] = ()
) -> optax.GradientTransformationExtraArgs:
    """Weight decay is added to the gradient for SGD and Adam, and decoupled for AdamW and Muon, as in PyTorch.

    The top-level parameters named in `frozen` get no update, no decay and no state.
    """
    adam = optax.scale_by_adam()
    if settings.schedule == "one_cycle":
        total = settings.epochs * steps_per_epoch
        momentum = _cycle(0.95, 0.85, 0.95, round(settings.warmup_fraction * total), total)
        adam = optax.inject_hyperparams(optax.scale_by_adam)(b1=momentum)
    decay = optax.add_decayed_weights(
        settings.weight_decay, lambda params: jax.tree.map(lambda p: settings.decay_vectors or p.ndim > 1, params)
    )
    optimizers = {
        "sgd": [decay, optax.trace(0.9)],
        "adam": [decay, adam],
        "adamw": [adam, decay],
        "muon": [_muon(adam), decay],
    }
    optimizer = optax.chain(
        optax.clip_by_global_norm(settings.clip_norm) if settings.clip_norm else optax.identity(),
        *choose("train.optimizer", settings.optimizer, optimizers),
        optax.scale_by_learning_rate(learning_rate(settings, steps_per_epoch)),
        adaptive_fall(settings.epochs, steps_per_epoch) if settings.schedule == "adaptive" else optax.identity(),
    )
    if not frozen:
        return optimizer
    return optax.partition(
        {False: optimizer, True: optax.set_to_zero()}, lambda params: {n: n in frozen for n in params}
    )
