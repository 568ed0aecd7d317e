"""Sentences about files that stay short when there are thousands."""

from collections.abc import Iterable
from pathlib import Path

_MOST_NAMED = 5


def printable(text: object) -> str:
    """Returns the text with an escape for each byte of a file name that is not UTF-8."""
    return str(text).encode(errors="surrogateescape").decode(errors="backslashreplace")


def some(names: Iterable[object]) -> str:
    """Names the first few, and counts the rest."""
    listed = list(names)
    named = ", ".join(map(printable, listed[:_MOST_NAMED]))
    return named if len(listed) <= _MOST_NAMED else f"{named} and {len(listed) - _MOST_NAMED:,} more"


def not_used(reason: str, paths: Iterable[Path], root: Path) -> list[str]:
    """Returns one note that names the paths, as seen from `root`, or no note if there are none."""
    names = [path.relative_to(root).as_posix() for path in sorted(paths)]
    return [f"Not used ({reason}): {some(names)}."] if names else []
