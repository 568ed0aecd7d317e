"""Operations with more than one implementation: plain JAX for any device, and Pallas kernels for NVIDIA GPUs."""

from composite_jax.kernels.choice import choose_implementation
from composite_jax.kernels.se3 import se3_conv

__all__ = ["choose_implementation", "se3_conv"]
