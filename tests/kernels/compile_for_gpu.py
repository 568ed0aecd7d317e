"""Compiles kernels for an H100 that is not there. Run as a process of its own: the target is global state."""

import sys

import jax
import numpy as np
from jax.experimental import topologies

from composite_jax import geometry
from experiments.kernel_cases import convolution, convolution_case, stack_cases, with_gradients

H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 10 }
gpu_device_info {
  cuda_compute_capability { major: 9 minor: 0 feature_extension: ACCELERATED_FEATURES }
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  registers_per_block_limit: 65536  registers_per_core_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448  shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  thread_dim_limit_x: 1024  thread_dim_limit_y: 1024  thread_dim_limit_z: 64
  device_memory_size: 84942979072  memory_bandwidth: 3352320000000  l2_cache_size: 52428800
  driver_version: "13.0.0"  runtime_version: "13.0.0"  compile_time_toolkit_version: "13.0.0"
}
"""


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
    devices = topologies.get_topology_desc(platform="cuda", target_config=H100, topology="1x1x1").devices
    sharding = jax.sharding.NamedSharding(jax.sharding.Mesh(np.array(devices), ("gpu",)), jax.P())
    for name, (fn, argument) in cases().items():
        if name in sys.argv[1:]:
            abstract = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), argument)
            print(name, "kernels:", jax.jit(fn).lower(abstract).compile().as_text().count("mosaic_gpu"))
