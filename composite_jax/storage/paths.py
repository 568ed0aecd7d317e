"""Where things are cached, and how a file is replaced without ever being half written."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def cache_root() -> Path:
    """Returns `$COMPOSITE_JAX_CACHE`, or `composite_jax` in the user's cache folder."""
    general = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("COMPOSITE_JAX_CACHE") or general / "composite_jax").expanduser().absolute()


def flush_to_disk(file: BinaryIO) -> None:
    """Makes what was written survive even a machine that is switched off."""
    file.flush()
    os.fsync(file.fileno())


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields a new file, which takes the place of `path` only if the block ends without an error."""
    path = path.resolve()
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            yield file
            flush_to_disk(file)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def replace_bytes(path: Path, contents: bytes) -> None:
    with replacing(path) as file:
        file.write(contents)


def replace_text(path: Path, text: str) -> None:
    replace_bytes(path, text.encode(errors="replace"))  # A file name need not be valid text.
