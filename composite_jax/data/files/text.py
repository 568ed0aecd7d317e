"""From bytes to lines, and from lines to numbers."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

import charset_normalizer
import numpy as np

from composite_jax.errors import InputError

# Microsoft's C library writes 1.#QNAN, -1.#IND00, 1.#INF and -nan(ind), and rounds the first kinds to 1.#R or 1.#J.
_WINDOWS_NAN = re.compile(r"1(?:[.,]#(?i:QNAN|SNAN|IND|INF)|\.#[A-Z$]+)\d*(?:[eE][-+]\d+)?")
_NAN_WITH_CAUSE = re.compile(r"nan\(\w*\)", re.IGNORECASE)


def read_text(path: Path) -> str:
    """Returns the contents of a file in UTF-8, UTF-16 or a Western European encoding."""
    encodings = ["ascii", "utf_8", "utf_16", "cp1252", "latin_1"]
    match = charset_normalizer.from_path(path, cp_isolation=encodings, threshold=10).best()
    if match is None:
        raise InputError("is not text")
    return str(match)


def plain_numbers(text: str) -> str:
    """Returns the text with every spelling of a number that is not finite as `nan`, and minus signs as hyphens."""
    if "#" in text and (".#" in text or ",#" in text):
        text = _WINDOWS_NAN.sub("nan", text)
    if "(" in text and ("n(" in text or "N(" in text):
        text = _NAN_WITH_CAUSE.sub("nan", text)
    return text.replace("−", "-").rstrip("\0\x1a")


def read_lines(path: Path) -> list[str]:
    """Returns the lines of a file of numbers that hold more than space and `#` comments, without either."""
    return content_lines(plain_numbers(read_text(path)))


def content_lines(text: str) -> list[str]:
    """Returns the lines that hold more than space and `#` comments, without either."""
    lines = [line.partition("#")[0] for line in text.splitlines()] if "#" in text else text.splitlines()
    return list(filter(None, map(str.strip, lines)))


def number_table(lines: Sequence[str], width: int, *, more_allowed: bool = False) -> np.ndarray:
    """Returns `[len(lines), width]` float64 from lines of numbers between white space, with decimal points or commas.

    With `more_allowed`, whatever follows the first `width` numbers of a line is ignored.
    """
    if not lines:
        return np.zeros((0, width))
    with contextlib.suppress(ValueError):
        if lines[0].strip():
            table = np.loadtxt(lines, usecols=range(width) if more_allowed else None, ndmin=2, comments=None)
            if table.shape == (len(lines), width):
                return table
    if any("," in line for line in lines) and not any("." in line for line in lines):
        return number_table([line.replace(",", ".") for line in lines], width, more_allowed=more_allowed)
    return np.array([number_row(line, width, more_allowed) for line in lines])


def number_row(line: str, width: int | None = None, more_allowed: bool = False) -> list[float]:
    """Returns the numbers of one line: `width` of them, or all."""
    words = line.split()[: width if more_allowed else None]
    with contextlib.suppress(ValueError):
        if width in (None, len(words)):
            return list(map(float, words))
    raise InputError(f"is cut short or damaged: {line.strip()[:60]!r} should be {width or 'only'} numbers")


def as_declared_float32(points: np.ndarray) -> np.ndarray:
    """Rounds `points` `[N, 3]`, read from text, to the float32 that their header declares, unless that blurs them.

    Survey coordinates are large beside the object, and writers print more digits of them than float32 holds.
    """
    rounded = points.astype(np.float32).astype(np.float64)
    finite = np.isfinite(points).all(1)
    if finite.any() and np.abs(rounded - points)[finite].max() > 1e-4 * np.ptp(points[finite], axis=0).max():
        return points
    return rounded
