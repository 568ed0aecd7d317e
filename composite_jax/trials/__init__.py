"""Each GPU kernel against plain JAX, in values, gradients and time."""
