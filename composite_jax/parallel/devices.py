"""How a batch of clouds is spread over devices."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec

BATCH_AXIS = "batch"


def batch_mesh() -> Mesh:
    """Returns all devices along one axis, over which batches are split."""
    return Mesh(np.array(jax.devices()), (BATCH_AXIS,))


def on_each_device(fn: Callable[..., Any], *batched: Any) -> Any:
    """Calls `fn` on each device's share of the leading axis. Without a mesh, that is a plain call."""
    mesh = jax.sharding.get_abstract_mesh()
    devices = mesh.shape[BATCH_AXIS] if BATCH_AXIS in mesh.auto_axes else 1
    if devices == 1 or jax.tree.leaves(batched)[0].shape[0] % devices:
        return fn(*batched)
    split = PartitionSpec(BATCH_AXIS)
    return jax.shard_map(fn, in_specs=split, out_specs=split, axis_names={BATCH_AXIS}, check_vma=False)(*batched)


def on_every_device[T](tree: T) -> T:
    """Returns whole copies, inside a compiled function, of arrays that may be split."""
    mesh = jax.sharding.get_abstract_mesh()
    return lax.with_sharding_constraint(tree, PartitionSpec()) if BATCH_AXIS in mesh.auto_axes else tree


def map_clouds(fn: Callable[..., Any], *batched: Any) -> Any:
    """Returns `vmap(fn)(*batched)`, except that a CPU takes one cloud at a time, which then stays in its cache."""
    traced_once = jax.jit(fn)

    def local(*share: Any) -> Any:
        return lax.platform_dependent(
            *share, cpu=lambda *xs: lax.map(lambda x: traced_once(*x), xs), default=jax.vmap(traced_once)
        )

    return on_each_device(local, *batched)
