"""Options that change how a step is computed, and not what."""

import chex
import jax
import numpy as np
import pytest
from jax.extend.core.primitives import dot_general_p

import composite_jax as cj
from composite_jax.data.example import Example, PointValues, ShapeValues
from composite_jax.training import stepper
from experiments.blank_step import blank_step
from tests.support import TINY, blob, tiny_config

KEY = jax.random.key(0)
POINTS = np.stack([blob(seed, 256) for seed in range(8)])
BATCH = Example(
    PointValues(POINTS, POINTS / np.linalg.norm(POINTS, axis=2, keepdims=True)), ShapeValues(np.arange(8) % 3)
)


def make_step(**changes):
    config = tiny_config("", train__optimizer="sgd", train__weight_decay=0.0, **changes)
    return blank_step(config, 8, 3, TINY)[0]


def update(step, batch=BATCH):
    """The change of the weights, and the loss."""
    state = jax.jit(step.init)(KEY, BATCH)
    after, scores = jax.jit(step.__call__)(state, batch, KEY)
    return jax.tree.map(np.subtract, after.variables["params"], state.variables["params"]), float(scores["loss"])


@pytest.mark.parametrize(
    "models",
    [
        {},
        pytest.param({"model__regular": "pointbert_small", "model__invariant": "se3_small"}, marks=pytest.mark.slow),
    ],
)
def test_rematerialising_changes_nothing(models):
    plain, again = (make_step(train__rematerialise=on, data__points=256, **models) for on in (False, True))
    chex.assert_trees_all_close(update(plain), update(again), atol=2e-5, rtol=1e-3)
    traces = [jax.make_jaxpr(s.__call__)(jax.eval_shape(s.init, KEY, BATCH), BATCH, KEY) for s in (plain, again)]
    assert str(traces[0]).count("dot_general") < str(traces[1]).count("dot_general")


def test_accumulation_averages_its_parts_gradients(monkeypatch):
    monkeypatch.setattr("composite_jax.data.augment.Augmentation.__call__", lambda self, key, cloud, count: cloud)
    whole, split = (make_step(train__accumulate=parts, model__head_dropout=0.0) for parts in (1, 2))
    halves = [update(whole, BATCH.at(slice(part, None, 2))) for part in range(2)]
    chex.assert_trees_all_close(update(split), jax.tree.map(lambda a, b: (a + b) / 2, *halves), atol=1e-5)
    assert abs(halves[0][1] - halves[1][1]) > 1e-3


def test_bfloat16_reaches_the_layers_and_spares_geometry_and_statistics():
    def products(**changes):
        step = make_step(model__regular="dgcnn_small", **changes)
        text = jax.jit(step.__call__).lower(jax.eval_shape(step.init, KEY, BATCH), BATCH, KEY).as_text()
        lines = [line for line in text.splitlines() if "dot_general" in line]
        return [sum(mark in line for line in lines) for mark in ("lhs_precision_type = bf16", "HIGHEST", "")]

    (none, exact, total), (halved, still_exact, _) = products(), products(train__precision="bfloat16")
    assert none == 0 and still_exact == exact > 0 and halved == total - exact


@pytest.mark.slow
def test_training_survives_the_rounding_of_bfloat16(monkeypatch):
    """A CPU ignores the request, so here the factors are rounded as an accelerator rounds them."""

    def rounded(*factors, precision, **options):
        if precision == jax.lax.DotAlgorithmPreset.BF16_BF16_F32:
            factors = [jax.lax.reduce_precision(factor, 8, 7) for factor in factors]
        return bind(*factors, precision=precision, **options)

    def losses(**changes):
        step = make_step(**changes)
        batches = jax.tree.map(lambda values: np.stack([values] * 30), BATCH)
        return np.asarray(jax.jit(step.repeat)(jax.jit(step.init)(KEY, BATCH), batches, np.int32(30), KEY)[1]["loss"])

    exact, bind = losses(), dot_general_p.bind
    monkeypatch.setattr(dot_general_p, "bind", rounded)
    halved = losses(train__precision="bfloat16")
    assert np.abs(halved - exact).max() > 1e-3  # The rounding does take place.
    assert halved[0] == pytest.approx(exact[0], abs=0.03) and halved[-10:].mean() < 0.9 * halved[0]
    assert halved[-10:].mean() == pytest.approx(exact[-10:].mean(), rel=0.03)


def test_a_batch_that_does_not_divide_or_fit_names_the_setting(pack, tmp_path, monkeypatch):
    with pytest.raises(cj.InputError, match=r"train\.batch_size is 8.*train\.accumulate, which is 3"):
        cj.train(tiny_config(pack, train__accumulate=3), tmp_path, TINY)
    monkeypatch.setattr(stepper, "_bytes_per_device", lambda: 1e4)
    with pytest.raises(cj.InputError, match=r"needs .* Raise train\.accumulate"):
        cj.train(tiny_config(pack), tmp_path, TINY)


@pytest.mark.slow
def test_augmenting_ahead_as_an_accelerator_does_changes_nothing():
    step, batch = blank_step(tiny_config("", augment__damage=0.6, train__optimizer="sgd"), 4, 3, TINY)
    state = jax.jit(step.init)(key := jax.random.key(0), batch)._replace(step=np.int32(5))
    batches, repeat = jax.tree.map(lambda x: np.stack([x] * 3), batch), jax.jit(step.repeat, static_argnums=4)
    in_turn, ahead = (repeat(state, batches, np.int32(2), key, ahead)[1]["loss"] for ahead in (False, True))
    np.testing.assert_allclose(ahead, in_turn, rtol=1e-4)
    assert abs(in_turn[0] - in_turn[1]) > 1e-2 and in_turn[2] == 0
