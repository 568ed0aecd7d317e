"""What prediction asks of an accelerator, seen from a CPU that claims to be one."""

import os

import jax
import numpy as np
import pytest

from composite_jax.parallel.inference import Inference
from experiments.blank_step import blank_step
from tests.support import TINY, tiny_config


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)


@pytest.mark.parametrize(("chosen", "expected"), [(None, "highest"), ("tensorfloat32", "tensorfloat32")])
def test_products_are_exact_unless_the_user_has_chosen(as_on_a_gpu, chosen, expected):
    seen = set()
    inference = Inference(lambda _, batch: seen.add(jax.config.jax_default_matmul_precision) or batch)
    with jax.default_matmul_precision(chosen):
        list(inference({}, [np.ones(3)]))
    assert seen == {expected}


def test_only_a_few_blocks_are_under_way_however_many_cores_there_are(as_on_a_gpu):
    examples = iter(np.ones((10_000, 3)))
    results = Inference(lambda _, batch: batch)({}, examples)
    for _ in range(40):
        next(results)
    assert 10_000 - len(list(examples)) <= 6 * 32


def test_training_keeps_the_users_precision():
    (step, batch), key = blank_step(tiny_config(""), 2, 3, TINY), jax.random.key(0)

    def all_exact(precision):
        with jax.default_matmul_precision(precision):
            text = jax.jit(step.__call__).lower(jax.eval_shape(step.init, key, batch), batch, key).as_text()
        return all("HIGHEST" in line for line in text.splitlines() if "dot_general" in line)

    assert all_exact("highest") and not all_exact(None)
