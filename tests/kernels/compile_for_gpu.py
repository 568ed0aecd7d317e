"""Compiles kernels for an H100 that is not there. Run as a process of its own: the target is global state."""

import sys

import jax
import numpy as np

from composite_jax import geometry
from composite_jax.trials.convolution import convolution, convolution_case, stack_cases, with_gradients
from experiments.cards import described


def cases():
    """Each kernel at a size of real use, as a function and its argument."""
    clouds = np.zeros((8, 1000, 3), np.float32)
    wide, odd = convolution_case(1024, 1024, 32, (2, 2), (64, 32, 64)), convolution_case(99, 50, 21, (4, 1), (70, 5, 3))
    return {
        "sampling": (jax.vmap(lambda p: geometry.farthest_point_sample(p, 512, 3, "pallas")), clouds),
        "neighbours": (jax.vmap(lambda p: geometry.knn(p[:500], p, 64, "pallas").indices), clouds),
        "convolution": (with_gradients(convolution("pallas", batched=True)), stack_cases([wide, wide])),
        "odd_convolution": (with_gradients(convolution("pallas")), odd),
    }


if __name__ == "__main__":
    sharding = jax.sharding.NamedSharding(jax.sharding.Mesh(np.array(described("h100")), ("gpu",)), jax.P())
    for name, (fn, argument) in cases().items():
        if name in sys.argv[1:]:
            abstract = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), argument)
            print(name, "kernels:", jax.jit(fn).lower(abstract).compile().as_text().count("mosaic_gpu"))
