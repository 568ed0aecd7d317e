"""What can be known about the Pallas kernels without a GPU."""

import jax
import numpy as np
import pytest

import composite_jax as cj
from composite_jax import geometry
from composite_jax.trials.convolution import convolution, convolution_case
from tests.kernels.compile_for_gpu import cases
from tests.support import needs_cuda_compiler, python

NAMES = ["sampling", "neighbours", "convolution", "odd_convolution"]
TIED = np.random.default_rng(0).integers(1, 4, (2, 150, 3)).astype(np.float32)


@pytest.mark.parametrize(("total", "count"), [(150, 6), (5, 5)])
def test_the_sampling_kernel_gives_the_indices_of_jnp(total, count):
    def sample(name):
        return jax.vmap(lambda points, start: geometry.farthest_point_sample(points, count, start, name))

    arguments = TIED[:, :total], np.array([0, total - 1])
    np.testing.assert_array_equal(sample("interpret")(*arguments), sample("xla")(*arguments))


def test_the_neighbour_kernel_gives_the_indices_of_jnp():
    def search(name):
        return jax.vmap(lambda points: geometry.knn(points, points[:9], 4, name).indices)(TIED)

    np.testing.assert_array_equal(search("interpret"), search("xla"))


@pytest.mark.parametrize("name", NAMES)
def test_kernels_lower_for_cuda(name):
    fn, argument = cases()[name]
    assert "mosaic_gpu" in jax.jit(fn).trace(argument).lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.slow
@needs_cuda_compiler
def test_kernels_compile_for_an_h100_without_spills():
    result = python("-m", "tests.kernels.compile_for_gpu", *NAMES, MOSAIC_GPU_DUMP_PTXAS="1")
    assert result.returncode == 0, result.stderr
    report = result.stdout + result.stderr
    assert all(f"{name} kernels: " in report for name in NAMES) and "kernels: 0" not in report
    assert "sm_90a" in report and report.count(" 0 bytes spill stores") == report.count("spill stores") >= len(NAMES)


def test_a_kernel_that_cannot_run_raises():
    case = convolution_case(4, 1, 2, (1, 1), (2, 3, 2))
    with pytest.raises(cj.InputError, match="The Pallas kernels need"):
        convolution("pallas")(case)
    with pytest.raises(cj.InputError, match="The Pallas kernels need"):
        geometry.knn(TIED[0], TIED[0], 4, "pallas")
    with pytest.raises((ValueError, NotImplementedError)):
        jax.jit(convolution("pallas"))(case)
