"""How clouds are spread over devices and cores."""

import collections
import itertools
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec

BATCH_AXIS = "batch"
T = TypeVar("T")
R = TypeVar("R")


def batch_mesh() -> Mesh:
    """All devices along one axis, over which batches are split."""
    return Mesh(np.array(jax.devices()), (BATCH_AXIS,))


def on_each_device(fn: Callable[..., Any], *batched: Any) -> Any:
    """Calls `fn` on each device's share of the leading axis. Without a mesh, that is a plain call."""
    mesh = jax.sharding.get_abstract_mesh()
    devices = mesh.shape[BATCH_AXIS] if BATCH_AXIS in mesh.auto_axes else 1
    if devices == 1 or jax.tree.leaves(batched)[0].shape[0] % devices:
        return fn(*batched)
    split = PartitionSpec(BATCH_AXIS)
    return jax.shard_map(fn, in_specs=split, out_specs=split, axis_names={BATCH_AXIS}, check_vma=False)(*batched)


def map_clouds(fn: Callable[..., Any], *batched: Any) -> Any:
    """`vmap(fn)(*batched)`, except that a CPU takes one cloud at a time, which then stays in its cache."""
    traced_once = jax.jit(fn)

    def local(*share: Any) -> Any:
        return lax.platform_dependent(
            *share, cpu=lambda *xs: lax.map(lambda x: traced_once(*x), xs), default=jax.vmap(traced_once)
        )

    return on_each_device(local, *batched)


def in_threads(fn: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on every core, in order, reading only a little ahead. XLA and NumPy release the interpreter's lock."""
    workers = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with ThreadPoolExecutor(workers) as pool:
        pending: collections.deque[Future[R]] = collections.deque()
        for item in items:
            pending.append(pool.submit(fn, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class Inference:
    """Runs `fn(variables, batch)` over any number of examples, on all local devices, with one compilation each.

    A CPU takes one example per thread, which keeps its arrays in cache. An accelerator takes padded blocks.
    """

    def __init__(self, fn: Callable[[Any, Any], Any]) -> None:
        self._fn = jax.jit(fn)
        self._block = 1 if jax.default_backend() == "cpu" else 32

    def __call__(self, variables: Any, examples: Iterable[Any]) -> Iterator[Any]:
        """Yields the result for each of `examples`, which are trees of NumPy arrays without a batch axis."""
        copies = [jax.device_put(variables, device) for device in jax.local_devices()]
        stream = iter(examples)
        blocks = zip(itertools.cycle(copies), iter(lambda: list(itertools.islice(stream, self._block)), []))
        # The first block goes alone, or every thread would compile the same function.
        for results in itertools.chain(map(self._run, itertools.islice(blocks, 1)), in_threads(self._run, blocks)):
            yield from results

    def _run(self, job: tuple[Any, list[Any]]) -> list[Any]:
        variables, block = job
        padded = block + block[-1:] * (self._block - len(block))
        results = jax.device_get(self._fn(variables, jax.tree.map(lambda *rows: np.stack(rows), *padded)))
        return [jax.tree.map(operator.itemgetter(row), results) for row in range(len(block))]
