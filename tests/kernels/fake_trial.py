"""The real trial, of a stand-in for a kernel: `python -m tests.kernels.fake_trial KIND`."""

import os
import sys
import time

import jax
import numpy as np

from composite_jax.trials import trial


def function(kind, implementation):
    def doubled(values):
        is_kernel = implementation == "pallas"
        if is_kernel and kind == "crashing":
            os.abort()
        time.sleep(600 if is_kernel and kind == "hanging" else 0.05 * (is_kernel == (kind == "slower")))
        return np.asarray(values) * np.float32(2.01 if is_kernel and kind == "wrong" else 2)

    return lambda values: jax.pure_callback(doubled, jax.typeof(values), values)


if __name__ == "__main__":
    kind = sys.argv[1]
    trial.CASES[kind] = [lambda: trial.Case(lambda name: function(kind, name), np.ones(3, np.float32))]
    trial.main(kind)
