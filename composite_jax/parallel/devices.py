"""How clouds are spread over devices and cores."""

import collections
import functools
import itertools
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec
from tqdm import tqdm

from composite_jax.parallel import cluster

BATCH_AXIS = "batch"
_WEIGHTS_IN_CACHE = 50_000_000  # A larger network is better off reading its weights once for several clouds.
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


def on_every_device(tree: T) -> T:
    """Whole copies, inside a compiled function, of arrays that may be split."""
    mesh = jax.sharding.get_abstract_mesh()
    return lax.with_sharding_constraint(tree, PartitionSpec()) if BATCH_AXIS in mesh.auto_axes else tree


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

    An accelerator takes padded blocks whole. A CPU walks through a block one example at a time, which keeps its
    arrays in cache and maps its temporary memory once per block, and each core has a block of its own.
    """

    def __init__(self, fn: Callable[[Any, Any], Any]) -> None:
        self._on_cpu = jax.default_backend() == "cpu"
        self._block, self._compiled = 8 if self._on_cpu else 32, False
        self._fn = jax.jit(functools.partial(_in_pieces, jax.jit(fn)), static_argnums=3)

    def __call__(self, variables: Any, examples: Iterable[Any]) -> Iterator[Any]:
        """Yields the result for each of `examples`, which are trees of NumPy arrays without a batch axis."""
        copies = [jax.device_put(variables, device) for device in jax.local_devices()]
        large = sum(leaf.size for leaf in jax.tree.leaves(variables)) > _WEIGHTS_IN_CACHE
        run = functools.partial(self._run, piece=self._block if not self._on_cpu else 4 if large else 1)
        stream = iter(examples)
        blocks = zip(itertools.cycle(copies), iter(lambda: list(itertools.islice(stream, self._block)), []))
        # The very first block goes alone, or every thread would compile the same function.
        alone = map(run, itertools.islice(blocks, 0 if self._compiled else 1))
        for results in itertools.chain(alone, in_threads(run, blocks)):
            self._compiled = True
            yield from results

    def over_all(
        self, variables: Any, example: Callable[[int], Any], count: int, activity: str, keep: Callable = lambda x: x
    ) -> Any:
        """What `keep` takes from the results of `count` examples, stacked. The processes of a job share the work."""

        def share(rows: np.ndarray) -> Any:
            results = map(keep, self(variables, map(example, rows.tolist())))
            shown = tqdm(results, activity, len(rows), leave=False, delay=1, disable=not cluster.is_leader() or None)
            return jax.tree.map(lambda *values: np.stack(values), *shown)

        return cluster.shared_out(share, count)

    def _run(self, job: tuple[Any, list[Any]], piece: int) -> list[Any]:
        variables, block = job
        padded = jax.tree.map(lambda *rows: np.stack(rows), *block, *block[-1:] * (self._block - len(block)))
        results = jax.device_get(self._fn(variables, padded, -(-len(block) // piece), piece))
        return [jax.tree.map(operator.itemgetter(row), results) for row in range(len(block))]


def _in_pieces(fn: Any, variables: Any, block: Any, count: jax.Array, size: int) -> Any:
    """`fn` on the first `count` pieces of `size` rows. The other rows' results are zeros."""
    pieces = jax.tree.map(lambda values: values.reshape(-1, size, *values.shape[1:]), block)

    def results_of(index: Any) -> Any:
        return fn(variables, jax.tree.map(operator.itemgetter(index), pieces))

    def add(index: jax.Array, results: Any) -> Any:
        return jax.tree.map(lambda old, new: old.at[index].set(new), results, results_of(index))

    capacity = len(jax.tree.leaves(pieces)[0])
    blank = jax.tree.map(lambda r: jnp.zeros((capacity, *r.shape), r.dtype), jax.eval_shape(results_of, 0))
    return jax.tree.map(lambda values: values.reshape(-1, *values.shape[2:]), lax.fori_loop(0, count, add, blank))
