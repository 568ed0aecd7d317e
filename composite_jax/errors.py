"""The errors that the command line reports in one line, without a traceback."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """A file, array, config or run folder cannot be used. The message names the cause and the remedy."""


class TrainingError(RuntimeError):
    """A run cannot go on. Its checkpoints are intact."""


def choose(what: str, name: str, options: Mapping[str, T]) -> T:
    """Looks `name` up in `options`, or raises an error that lists them."""
    if name not in options:
        raise InputError(f"Unknown {what} {name!r}: choose from {', '.join(map(repr, options))}.")
    return options[name]
