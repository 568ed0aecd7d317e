"""Reading one shape from a file."""

import os
from collections.abc import Callable
from pathlib import Path

from composite_jax.data.files.meshes import read_off
from composite_jax.data.shape import Shape, checked
from composite_jax.errors import InputError

READERS: dict[str, Callable[[Path], Shape]] = {".off": read_off}


def read_shape(path: str | os.PathLike) -> Shape:
    """Reads a mesh or a cloud, or raises an `InputError` that names the file and the reason."""
    path = Path(path)
    try:
        if path.suffix.lower() not in READERS:
            raise InputError(f"is of an unknown kind; readable are {', '.join(READERS)}")
        return checked(READERS[path.suffix.lower()](path), str(path))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {error}") from error
