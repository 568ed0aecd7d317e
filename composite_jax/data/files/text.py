"""From bytes to lines."""

from pathlib import Path

import charset_normalizer

from composite_jax.errors import InputError


def read_text(path: Path) -> str:
    encodings = ["ascii", "utf_8", "utf_16", "cp1252", "latin_1"]
    match = charset_normalizer.from_path(path, cp_isolation=encodings, threshold=10).best()
    if match is None:
        raise InputError("is not text")
    return str(match)


def read_lines(path: Path) -> list[str]:
    """The lines that hold more than space and `#` comments, without either."""
    return [line for whole in read_text(path).splitlines() if (line := whole.partition("#")[0].strip())]
