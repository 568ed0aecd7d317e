"""The errors that the command line reports in one line, without a traceback."""

import contextlib
import importlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

# Threads that import one package at once can see its modules half made.
_IMPORTING = threading.RLock()


class InputError(ValueError):
    """A file, array, config or run folder cannot be used. The message names the cause and the remedy."""


class UnavailableError(InputError):
    """A file may be sound, but cannot be read here and now: an extra is not installed, or the system refused."""


class TrainingError(RuntimeError):
    """A run cannot go on. Its checkpoints are intact."""


@contextlib.contextmanager
def naming(subject: object) -> Iterator[None]:
    """Puts `subject` before the message of an `InputError`."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{subject}: {error}") from error


def optional_import(module: str, extra: str) -> Any:
    """Imports a module that comes with one of the package's extras. Threads take turns."""
    try:
        with _IMPORTING:
            return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UnavailableError(
            f"{error.name} is needed: install the {extra!r} extra, with pip install '.[{extra}]' in the checkout."
        ) from error
    except Exception as error:  # A broken installation fails with any error.
        raise UnavailableError(f"{module} is installed but does not load: reinstall the {extra!r} extra.") from error


def choose[T](what: str, name: str, options: Mapping[str, T]) -> T:
    """Looks `name` up in `options`, or raises an error that lists them."""
    if name not in options:
        raise InputError(f"Unknown {what} {name!r}: choose from {', '.join(map(repr, options))}.")
    return options[name]


def attempting[S, T](fn: Callable[[S], T]) -> Callable[[S], T | InputError]:
    """Returns `fn`, changed to return the error of bad input instead of raising it."""

    def attempt(given: S) -> T | InputError:
        try:
            return fn(given)
        except InputError as error:
            return error

    return attempt


def all_of[T](outcomes: Iterable[T | InputError]) -> list[T]:
    """Returns the results, or raises the first error among them."""
    results = []
    for outcome in outcomes:
        if isinstance(outcome, InputError):
            raise outcome
        results.append(outcome)
    return results
