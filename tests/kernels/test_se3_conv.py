"""One suite for every implementation."""

import itertools
import math

import jax
import numpy as np
import pytest

from composite_jax import kernels
from composite_jax.kernels.gelu import gelu_and_slope
from composite_jax.trials.convolution import convolution, convolution_case, relative_error, stack_cases, with_gradients
from tests.support import golden

IMPLEMENTATIONS = ["reference", "xla", "interpret"]
SLOW_IN_THE_INTERPRETER = ["xla", pytest.param("interpret", marks=pytest.mark.slow)]


def outcome(implementation, case, batched=False):
    return jax.jit(with_gradients(convolution(implementation, batched)))(case)


def by_loops(case):
    c = {name: np.asarray(values) for name, values in case.items()}
    output = np.zeros((*c["centre_frames"].shape[:2], c["kernel"].shape[2]))
    in_frames = c["frames"].shape[1]
    for (i, slot), a, f in itertools.product(np.argwhere(c["mask"]), range(output.shape[1]), range(in_frames)):
        j, back = c["neighbours"][i, slot], c["centre_frames"][i, a].T
        pose = np.r_[
            back @ (c["points"][j] - c["centres"][i]) * c["inverse_radius"], (back @ c["frames"][j, f])[:2].ravel()
        ]
        basis = [x * (1 + math.erf(x / 2**0.5)) / 2 for x in pose @ c["basis_kernel"] + c["basis_bias"]]
        output[i, a] += np.einsum("c,b,cbo->o", c["features"][j, f], basis, c["kernel"]) / in_frames
    return output


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
def test_values_and_gradients_with_masked_and_empty_neighbourhoods(implementation):
    case = convolution_case(5, 2, 3, (2, 2), (3, 5, 7))
    case["mask"] = np.array([[True, False, True], [False] * 3])
    case["neighbours"] = np.array([[4, 99, 4], [-1] * 3])
    gradients, output = outcome(implementation, case)
    np.testing.assert_allclose(output, by_loops(case), atol=1e-5)
    assert output[0].all() and not output[1].any()
    assert relative_error(gradients, outcome("reference", case)[0]) < 1e-5
    direction = np.random.default_rng(1).normal(size=(9, 5))
    ends = [
        np.square(by_loops(case | {"basis_kernel": np.array(case["basis_kernel"]) + h * direction})).sum()
        for h in (1e-4, -1e-4)
    ]
    assert (gradients["basis_kernel"] * direction).sum() == pytest.approx((ends[0] - ends[1]) / 4e-4, rel=1e-3)


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
def test_vmap_equals_one_cloud_at_a_time(implementation):
    cases = [convolution_case(4, 1, 2, (1, 1), (2, 3, 2), seed) for seed in (0, 1)]
    stacked = stack_cases(cases)
    apart = [
        outcome("reference", case | {n: v for n, v in stacked.items() if v.ndim == case[n].ndim}) for case in cases
    ]
    gradients, outputs = outcome(implementation, stacked, batched=True)
    assert relative_error(outputs, np.stack([output for _, output in apart])) < 1e-5
    assert relative_error(gradients["features"], np.stack([g["features"] for g, _ in apart])) < 1e-5
    assert relative_error(gradients["kernel"], sum(g["kernel"] for g, _ in apart)) < 1e-5


@pytest.mark.parametrize("implementation", SLOW_IN_THE_INTERPRETER)
def test_more_edges_and_channels_than_one_tile(implementation):
    case = convolution_case(9, 1, 17, (4, 1), (67, 9, 3))
    assert relative_error(outcome(implementation, case), outcome("reference", case)) < 1e-5


def test_many_uneven_blocks():
    case = convolution_case(700, 613, 16, (2, 4), (24, 32, 10))
    assert relative_error(outcome("xla", case), outcome("reference", case)) < 1e-5


def test_temporaries_do_not_grow_with_the_edges():
    def temporaries(implementation, k):
        case = convolution_case(4096, 4096, k, (2, 2), (32, 32, 32))
        return (
            jax.jit(with_gradients(convolution(implementation)))
            .lower(case)
            .compile()
            .memory_analysis()
            .temp_size_in_bytes
        )

    assert temporaries("xla", 64) < 2 * temporaries("xla", 16)
    assert temporaries("reference", 64) > 2 * temporaries("reference", 16) > 10 * temporaries("xla", 16)


@pytest.mark.parametrize("implementation", ["reference", "xla"])
@pytest.mark.parametrize("frames", ["f1", "f2", "f4"])
def test_the_authors_layer(reference, frames, implementation):
    meta, arrays, state = golden(reference, "se3conv_layer")
    sizes = np.diff(arrays["neighbour_ends"], prepend=0)
    mask = np.arange(sizes.max()) < sizes[:, None]
    neighbours = np.zeros(mask.shape, int)
    neighbours[mask] = arrays["neighbours"][:, 1]

    def layer(features, proj_axes_, proj_biases_, conv_weights_):
        return state["norm_num_neighs_"] * kernels.se3_conv(
            features,
            points=arrays["points_in"],
            frames=arrays[f"{frames}/frames_in"],
            centres=arrays["points_out"],
            centre_frames=arrays[f"{frames}/frames_out"],
            neighbours=neighbours,
            mask=mask,
            basis_kernel=proj_axes_,
            basis_bias=proj_biases_,
            kernel=conv_weights_,
            inverse_radius=state["norm_neigh_dist_"],
            implementation=implementation,
        )

    names = ["proj_axes_", "proj_biases_", "conv_weights_"]
    output, pull_back = jax.vjp(jax.jit(layer), arrays[f"{frames}/features"], *(state[name] for name in names))
    results = [output, *pull_back(arrays[f"{frames}/cotangent"])]
    for name, result in zip(["output", *(f"grad/{n}" for n in ["features", *names])], results, strict=True):
        np.testing.assert_allclose(result, arrays[f"{frames}/{name}"], rtol=0, atol=meta["tolerance"]["other"])


def test_gelu_is_exact_to_a_millionth():
    x = np.linspace(-8, 8, 4001)
    below = np.array([1 + math.erf(value / 2**0.5) for value in x]) / 2
    values, slopes = gelu_and_slope(x.astype(np.float32))
    np.testing.assert_allclose(values, x * below, rtol=0, atol=1e-6)
    np.testing.assert_allclose(slopes, below + x * np.exp(-x * x / 2) / (2 * np.pi) ** 0.5, rtol=0, atol=1e-6)
