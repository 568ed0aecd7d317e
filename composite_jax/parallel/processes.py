"""Work on many cores, of which threads would use only a few: parsing text and small arrays hold Python's lock."""

import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from logging.handlers import BufferingHandler

from composite_jax.log import logger
from composite_jax.parallel.threads import in_threads

_FEWEST_CORES, _MOST_WORKERS = 4, 32
_ITEMS_PER_WORKER = 250  # Fewer would not repay the seconds that a worker takes to start.
_CHUNK = 8


def worker_count(items: int) -> int:
    """Returns how many processes pay for so many items, or 0 if threads do as well."""
    workers = min(os.process_cpu_count() or 1, _MOST_WORKERS, items // _ITEMS_PER_WORKER)
    return workers if workers >= _FEWEST_CORES else 0


def in_processes[T, R](fn: Callable[[T], R], items: Iterable[T], workers: int) -> Iterator[R]:
    """Yields `map(fn, items)` from so many processes that use only the CPU, or from threads if `workers` is 0."""
    if not workers:
        yield from in_threads(fn, items)
        return
    import loky  # Unlike the standard library's, its workers do not run the user's script again.

    environment = {"JAX_PLATFORMS": "cpu", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with loky.ProcessPoolExecutor(workers, env=environment) as pool:
        chunks = itertools.batched(items, _CHUNK, strict=False)
        for results, messages in in_threads(lambda chunk: pool.submit(_work, fn, chunk).result(), chunks, 2 * workers):
            for level, message in messages:
                logger.log(level, "%s", message)
            yield from results


def _work[T, R](fn: Callable[[T], R], chunk: Iterable[T]) -> tuple[list[R], list[tuple[int, str]]]:
    """Returns the results, and what was logged meanwhile."""
    heard = BufferingHandler(capacity=10**9)
    logger.handlers, logger.propagate = [heard], False
    logger.setLevel(logging.INFO)
    results = list(map(fn, chunk))
    return results, [(record.levelno, record.getMessage()) for record in heard.buffer]
