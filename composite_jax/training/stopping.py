"""Letting the training loop save before SIGTERM or Ctrl-C takes effect."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import NoReturn

from composite_jax.log import logger

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yields a list that collects the signals' numbers. A second Ctrl-C takes effect at once."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, note) for number in _SIGNALS if on_main_thread}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def stop(number: int, step: int) -> NoReturn:
    logger.warning(f"Stopped, and saved step {step:,}. The same command resumes from there.")
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
