"""Running a compiled function over any number of examples."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from tqdm import tqdm

from composite_jax.parallel import cluster
from composite_jax.parallel.threads import in_threads

_WEIGHTS_IN_CACHE = 50_000_000  # A larger network is better off reading its weights once for several clouds.


def in_float32(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Returns `fn` with exact products, unless the user has chosen a precision.

    An accelerator's default rounds their factors, which would cost the invariance three digits.
    """

    def exact(*arguments: Any) -> Any:
        with jax.default_matmul_precision(jax.config.jax_default_matmul_precision or "highest"):
            return fn(*arguments)

    return exact


class Inference:
    """Runs `fn(variables, batch)` over any number of examples, on all local devices, with one compilation each.

    An accelerator takes padded blocks whole. A CPU walks through a block one example at a time, which keeps its
    arrays in cache and maps its temporary memory once per block, and each core has a block of its own.
    """

    def __init__(self, fn: Callable[[Any, Any], Any]) -> None:
        self._on_cpu = jax.default_backend() == "cpu"
        self._block, self._compiled = 8 if self._on_cpu else 32, False
        self._fn = jax.jit(
            functools.partial(_in_pieces, jax.jit(fn if self._on_cpu else in_float32(fn))), static_argnums=3
        )

    def __call__(self, variables: Any, examples: Iterable[Any]) -> Iterator[Any]:
        """Yields the result for each of `examples`, which are trees of NumPy arrays without a batch axis."""
        copies = [jax.device_put(variables, device) for device in jax.local_devices()]
        large = sum(leaf.size for leaf in jax.tree.leaves(variables)) > _WEIGHTS_IN_CACHE
        run = functools.partial(self._run, piece=self._block if not self._on_cpu else 4 if large else 1)
        blocks = zip(itertools.cycle(copies), _in_blocks(examples, self._block))
        # The very first block goes alone, or every thread would compile the same function.
        alone = map(run, itertools.islice(blocks, 0 if self._compiled else 1))
        # Two blocks keep an accelerator busy, and more would only fill its memory.
        for results in itertools.chain(alone, in_threads(run, blocks, 0 if self._on_cpu else 2 * len(copies))):
            self._compiled = True
            yield from results

    def over_all(
        self, variables: Any, example: Callable[[int], Any], count: int, activity: str, keep: Callable = lambda x: x
    ) -> Any:
        """Returns what `keep` takes from the results of `count` examples, stacked. A job's processes share them."""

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


def _in_blocks(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    stream = iter(items)
    while block := list(itertools.islice(stream, size)):
        yield block


def _in_pieces(fn: Any, variables: Any, block: Any, count: jax.Array, size: int) -> Any:
    """Returns `fn` of the first `count` pieces of `size` rows. The other rows' results are zeros."""
    pieces = jax.tree.map(lambda values: values.reshape(-1, size, *values.shape[1:]), block)

    def results_of(index: Any) -> Any:
        return fn(variables, jax.tree.map(operator.itemgetter(index), pieces))

    def add(index: jax.Array, results: Any) -> Any:
        return jax.tree.map(lambda old, new: old.at[index].set(new), results, results_of(index))

    capacity = len(jax.tree.leaves(pieces)[0])
    blank = jax.tree.map(lambda r: jnp.zeros((capacity, *r.shape), r.dtype), jax.eval_shape(results_of, 0))
    return jax.tree.map(lambda values: values.reshape(-1, *values.shape[2:]), lax.fori_loop(0, count, add, blank))
