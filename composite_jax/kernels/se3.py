"""The SE(3) group convolution of Weijler and Hermosilla: checks, and the choice of implementation."""

import chex
import jax.numpy as jnp
from jax import Array, lax

from composite_jax.kernels import se3_blocked, se3_reference
from composite_jax.kernels.choice import choose_implementation, run_chosen


def se3_conv(
    features: Array,
    *,
    points: Array,
    frames: Array,
    centres: Array,
    centre_frames: Array,
    neighbours: Array,
    mask: Array,
    basis_kernel: Array,
    basis_bias: Array,
    kernel: Array,
    inverse_radius: Array | float,
    implementation: str = "auto",
) -> Array:
    """Convolves features that live on (point, frame) pairs.

    Each pair of an output frame R at x and an input frame R' at a neighbour x' has the relative pose
    z = [inverse_radius · Rᵀ(x' - x), the first two rows of RᵀR'], and the basis values GELU(z @ basis_kernel +
    basis_bias). Their outer products with the features are summed over neighbours, averaged over input frames, and
    contracted with `kernel`. Gradients reach the features and the three weights; geometry carries none.

    Args:
        features: `[N, F, C]`.
        points: `[N, 3]`.
        frames: `[N, F, 3, 3]` rotations, whose columns are the axes.
        centres: `[M, 3]`.
        centre_frames: `[M, F', 3, 3]`.
        neighbours: `[M, K]` rows of `points`; anything where `mask` is false.
        mask: `[M, K]`.
        basis_kernel: `[9, B]`.
        basis_bias: `[B]`.
        kernel: `[C, B, O]`.
        inverse_radius: a scalar.
        implementation: `reference` (the formula, whose memory grows with the edges), or see `choose_implementation`.

    Returns:
        `[M, F', O]`.
    """
    chex.assert_rank([features, centre_frames, neighbours, kernel], [3, 4, 2, 3])
    (count, in_frames, channels), size = features.shape, kernel.shape[1]
    chex.assert_shape([points, frames, centres], [(count, 3), (count, in_frames, 3, 3), (len(neighbours), 3)])
    chex.assert_shape([centre_frames, mask], [(len(neighbours), None, 3, 3), neighbours.shape])
    chex.assert_shape([basis_kernel, basis_bias, kernel], [(9, size), (size,), (channels, size, None)])
    if implementation != "reference":
        implementation = choose_implementation("se3_conv", implementation, features, points, kernel, basis_kernel)

    mask = jnp.asarray(mask, bool)
    inputs = lax.stop_gradient(se3_reference.Inputs(jnp.asarray(points), jnp.asarray(frames)))
    edges = se3_reference.Edges(centres, centre_frames, jnp.where(mask, neighbours, 0).astype(jnp.int32), mask)
    edges = lax.stop_gradient(edges)
    # The radius and the bias become part of the weights, so that the poses need neither.
    basis = jnp.concatenate([basis_kernel[:3] * lax.stop_gradient(inverse_radius), basis_kernel[3:], basis_bias[None]])
    arguments = (jnp.asarray(features, jnp.float32), basis, jnp.asarray(kernel) / in_frames, inputs, edges)
    if implementation == "reference":
        return se3_reference.convolve(*arguments)

    def with_kernels(interpret: bool) -> Array:
        from composite_jax.kernels.mosaic import se3_aggregate

        return se3_blocked.convolve(se3_aggregate.aggregator(interpret), *arguments)

    return run_chosen(
        implementation, with_kernels, lambda: se3_blocked.convolve(se3_blocked.xla_aggregator(), *arguments)
    )
