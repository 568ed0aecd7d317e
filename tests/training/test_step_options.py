"""Options that change how a step is computed, and not what."""

import chex
import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import composite_jax as cj
from composite_jax.data.example import Example, PointValues, ShapeValues
from composite_jax.models.layers.storage import activation_type
from composite_jax.training import stepper
from experiments.blank_step import blank_network, blank_step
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


@pytest.mark.slow
@pytest.mark.parametrize("models", [{}, {"model__regular": "pointbert_small", "model__invariant": "se3_small"}])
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


def test_bfloat16_holds_the_layers_arrays_and_spares_geometry_and_weights():
    def traced(**changes):
        step = make_step(**changes)
        state = jax.eval_shape(step.init, KEY, BATCH)
        lowered = jax.jit(step.__call__).lower(state, BATCH, KEY)
        assert jax.tree.map(lambda x: x.dtype, lowered.out_info[0]) == jax.tree.map(lambda x: x.dtype, state)
        return lowered.as_text()

    plain, halved = traced(), traced(train__precision="bfloat16")
    on_edges = "tensor<8x16x8x16xbf16>"
    assert "bf16" not in plain and on_edges in halved
    assert "<8x256x3xbf16>" not in halved and "<8x256x3xf32>" in halved  # The clouds, as they are sampled.


@pytest.mark.slow
def test_training_survives_the_rounding_of_bfloat16():
    def losses(**changes):
        step = make_step(**changes)
        batches = jax.tree.map(lambda values: np.stack([values] * 30), BATCH)
        return np.asarray(jax.jit(step.repeat)(jax.jit(step.init)(KEY, BATCH), batches, np.int32(30), KEY)[1]["loss"])

    exact, halved = losses(), losses(train__precision="bfloat16")
    assert np.abs(halved - exact).max() > 1e-3  # The rounding does take place.
    assert halved[0] == pytest.approx(exact[0], abs=0.03) and halved[-10:].mean() < 0.9 * halved[0]
    assert halved[-10:].mean() == pytest.approx(exact[-10:].mean(), rel=0.03)


@pytest.mark.slow
def test_bfloat16_keeps_the_direction_of_a_transformers_and_an_se3_networks_step():
    def direction(batch, **changes):
        step = make_step(model__regular="pointbert_small", model__invariant="se3_small", data__points=256, **changes)
        change = ravel_pytree(update(step, batch)[0])[0]
        return change / np.linalg.norm(change)

    exact, relabelled = direction(BATCH), BATCH._replace(per_shape=ShapeValues((np.arange(8) + 1) % 3))
    assert exact @ direction(BATCH, train__precision="bfloat16") > 0.99 > 0.5 > exact @ direction(relabelled)


@pytest.mark.slow
@pytest.mark.parametrize(("regular", "invariant"), [("pointgpt_small", "riconvpp"), ("dgcnn_small", "ri_far")])
def test_segmenters_take_bfloat16_and_answer_in_float32(regular, invariant):
    config = tiny_config("", model__regular=regular, model__invariant=invariant, data__points=1024)
    network, batch = blank_network(config, 1, 4), blank_step(config, 2)[1]

    def loss(variables):
        logits = network.train(variables, batch, KEY)[0].logits
        assert logits.dtype == np.float32
        return logits.sum()

    with activation_type("bfloat16"):
        assert "bf16" in str(jax.make_jaxpr(jax.grad(loss))(jax.eval_shape(network.init, KEY, batch)))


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
