"""The fast layers against the literal computation."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from composite_jax.models import gather_rows
from composite_jax.models.layers.edges import EdgeUnit, max_pool
from composite_jax.models.layers.units import Linear, Unit

rng = np.random.default_rng(0)
INDICES = rng.integers(0, 40, (2, 32, 8))
PARTS = {
    name: jnp.asarray(rng.normal(1, 1, shape), jnp.float32)
    for name, shape in dict(edges=(2, 32, 8, 5), neighbours=(2, 40, 6), origins=(2, 32, 6), centres=(2, 32, 4)).items()
}


def literal_unit(variables, x, train):
    params, running = variables["params"], variables["batch_stats"]["norm"]
    z = x @ params["kernel"] + params["bias"]
    rows = z.reshape(-1, z.shape[-1])
    mean, variance = (rows.mean(0), rows.var(0)) if train else (running["mean"], running["var"])
    batch = {"mean": mean, "var": rows.var(0, ddof=1) if train else variance}
    updated = {"batch_stats": {"norm": jax.tree.map(lambda old, new: 0.9 * old + 0.1 * new, running, batch)}}
    return jax.nn.relu(
        (z - mean) / jnp.sqrt(variance + 1e-5) * params["norm"]["scale"] + params["norm"]["bias"]
    ), updated


def assert_same(fast, literal, variables, inputs):
    # Random values make half of the norm's scales negative, where max and norm do not commute.
    variables["params"] = jax.tree.map(lambda p: rng.normal(size=p.shape).astype(np.float32), variables["params"])

    def outcome(fn):
        def objective(params, inputs):
            output, statistics = fn(variables | {"params": params}, inputs)
            return jnp.sin(output).mean(), (output, statistics)

        return jax.jit(jax.grad(objective, (0, 1), has_aux=True))(variables["params"], inputs)

    chex.assert_trees_all_close(outcome(fast), outcome(literal), rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("width", [3, 12])
def test_unit(width, train):
    unit, x = Unit(width), PARTS["edges"]
    assert_same(
        lambda variables, x: unit.apply(variables, x, train, mutable=["batch_stats"]),
        lambda variables, x: literal_unit(variables, x, train),
        jax.jit(lambda: unit.init(jax.random.key(0), x, False))(),
        x,
    )


@pytest.mark.parametrize(("train", "pool"), [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize("names", ["edges", "edges neighbours", "neighbours origins centres"])
def test_edge_unit(names, train, pool):
    unit, inputs = EdgeUnit(7, pool=pool), {name: PARTS[name] for name in names.split()}

    def literal(variables, inputs):
        parts = [inputs["edges"]] if "edges" in inputs else []
        if "neighbours" in inputs:
            origins = inputs["origins"][:, :, None] if "origins" in inputs else 0
            parts.append(gather_rows(inputs["neighbours"], INDICES) - origins)
        if "centres" in inputs:
            parts.append(jnp.repeat(inputs["centres"][:, :, None], 8, 2))
        output, statistics = literal_unit(variables, jnp.concatenate(parts, -1), train)
        return output.max(2) if pool else output, statistics

    assert_same(
        lambda variables, inputs: unit.apply(variables, INDICES, train, **inputs, mutable=["batch_stats"]),
        literal,
        jax.jit(lambda: unit.init(jax.random.key(0), INDICES, False, **inputs))(),
        inputs,
    )


def test_max_pool_sends_its_gradient_to_the_first_winner():
    gradient = jax.grad(lambda x: max_pool(x).sum())(np.float32([[1, 5], [3, 5], [3, 2]]))
    np.testing.assert_array_equal(gradient, [[0, 1], [1, 0], [0, 0]])


@pytest.mark.parametrize("dtype", [np.float16, np.int32])
def test_narrow_and_whole_numbers_do_not_round_the_weights(dtype):
    layer, x = Linear(4), np.arange(12, dtype=np.float32).reshape(2, 2, 3)
    variables = layer.init(jax.random.key(0), x)
    np.testing.assert_array_equal(layer.apply(variables, x.astype(dtype)), layer.apply(variables, x))
