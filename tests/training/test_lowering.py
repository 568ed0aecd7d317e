"""The training step for devices that are not here."""

import json

import jax
import pytest

import composite_jax as cj
from experiments.blank_step import blank_step
from tests.support import needs_cuda_compiler, python


@pytest.mark.parametrize(("platform", "kernels"), [("tpu", "xla"), ("cuda", "pallas")])
def test_a_composite_with_an_se3_branch_lowers(platform, kernels):
    config = cj.load_config("demo")
    config.model.invariant = "se3_small"
    config.train.update(kernels=kernels, precision="bfloat16", rematerialise=True, accumulate=2)
    (step, batch), key = blank_step(config, 4), jax.random.key(0)
    traced = jax.jit(step.__call__).trace(jax.eval_shape(step.init, key, batch), batch, key)
    assert ("mosaic_gpu" in traced.lower(lowering_platforms=(platform,)).as_text()) == (kernels == "pallas")


@pytest.mark.slow
@needs_cuda_compiler
@pytest.mark.parametrize("arguments", ["modelnet40", "modelnet40:se3_small train.shard_state=True"])
def test_the_step_compiles_for_eight_h100s(arguments):
    result = python("-m", "experiments.pod_cost", *arguments.split())
    assert result.returncode == 0, result.stderr
    cost = json.loads(result.stdout)
    assert cost["tpu_products"] > 0 and 0 < cost["gb_per_device"] < 80
    assert arguments != "modelnet40" or 0 < cost["sampling_launches"] < 200
    # A ring sends 7/8 of the gradients twice. Much more would mean that activations travel too.
    sent, gradients = sum(kind["sent_mb"] for kind in cost["collectives"].values()), 4e-6 * cost["parameters"]
    assert 1.7 * gradients < sent < 4 * gradients
