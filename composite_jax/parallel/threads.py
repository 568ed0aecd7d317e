"""Work on every core of one process."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def in_threads[T, R](fn: Callable[[T], R], items: Iterable[T], workers: int = 0) -> Iterator[R]:
    """Yields `map(fn, items)` from `workers` or all cores, reading only a little ahead.

    XLA and NumPy release the global lock.
    """
    workers = workers or os.process_cpu_count() or 1
    with ThreadPoolExecutor(workers) as pool:
        pending: collections.deque[Future[R]] = collections.deque()
        for item in items:
            pending.append(pool.submit(fn, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
