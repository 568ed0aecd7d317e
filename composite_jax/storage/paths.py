"""Where things are cached, and how a file is replaced without ever being half written."""

import os
from pathlib import Path
from typing import BinaryIO


def cache_root() -> Path:
    """`$COMPOSITE_JAX_CACHE`, or `composite_jax` in the user's cache folder."""
    general = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("COMPOSITE_JAX_CACHE") or general / "composite_jax").expanduser().absolute()


def write_through(file: BinaryIO, contents: bytes) -> None:
    """All the way to the disk, which a machine that is switched off would otherwise not reach."""
    file.write(contents)
    file.flush()
    os.fsync(file.fileno())


def replace_bytes(path: Path, contents: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        write_through(file, contents)
    partial.replace(path)


def replace_text(path: Path, text: str) -> None:
    replace_bytes(path, text.encode())
