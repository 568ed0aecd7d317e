"""NVIDIA cards that are not there, to compile for. It needs `jax-cuda13-plugin`, and a process for each card."""

from typing import NamedTuple

from jax.experimental import topologies


class Card(NamedTuple):
    """A card's published specifications."""

    name: str
    capability: str
    cores: int
    units_per_core: int
    gigahertz: float
    threads_per_core: int
    shared_kb: int
    memory_gb: int
    gb_per_second: int
    cache_mb: int


CARDS = {
    "t4": Card("Tesla T4", "major: 7 minor: 5", 40, 64, 1.59, 1024, 64, 16, 320, 4),
    "a100": Card("NVIDIA A100-SXM4-80GB", "major: 8 minor: 0", 108, 64, 1.41, 2048, 163, 80, 2039, 40),
    "ada": Card("NVIDIA GeForce RTX 4090", "major: 8 minor: 9", 128, 128, 2.52, 1536, 99, 24, 1008, 72),
    "h100": Card(
        "NVIDIA H100 80GB HBM3", "major: 9 minor: 0 feature_extension: ACCELERATED_FEATURES",
        132, 128, 1.98, 2048, 227, 80, 3352, 50,
    ),
}  # fmt: skip


def described(name: str, count: int = 1) -> list:
    """Returns the devices of one machine with so many of that card."""
    card = CARDS[name]
    description = f"""
    platform_name: "CUDA"
    device_description_str: "{card.name}"
    dnn_version_info {{ major: 9 minor: 10 }}
    gpu_device_info {{
      cuda_compute_capability {{ {card.capability} }}
      core_count: {card.cores}  fpus_per_core: {card.units_per_core}  clock_rate_ghz: {card.gigahertz}
      threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: {card.threads_per_core}
      registers_per_block_limit: 65536  registers_per_core_limit: 65536
      shared_memory_per_block: 49152  shared_memory_per_block_optin: {card.shared_kb << 10}
      shared_memory_per_core: {(card.shared_kb + 1) << 10}
      block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
      thread_dim_limit_x: 1024  thread_dim_limit_y: 1024  thread_dim_limit_z: 64
      device_memory_size: {card.memory_gb << 30}  memory_bandwidth: {card.gb_per_second * 10**9}
      l2_cache_size: {card.cache_mb << 20}
      driver_version: "13.0.0"  runtime_version: "13.0.0"  compile_time_toolkit_version: "13.0.0"
    }}
    """
    return topologies.get_topology_desc(platform="cuda", target_config=description, topology=f"1x1x{count}").devices
