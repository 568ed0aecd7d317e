"""What NPY and NPZ files say about their arrays, which can be read without spending memory on the values."""

import io
import math
import zipfile
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from composite_jax.errors import InputError

# A header states its own length, which may be gigabytes.
_MOST_HEADER_BYTES = 2**14


class ArrayHeader(NamedTuple):
    """The shape and type that a file claims for an array."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def stored_bytes(self) -> int:
        """Returns the array's size in its own type."""
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def widened_bytes(self) -> int:
        """Returns the array's size once its numbers are float64."""
        return max(self.stored_bytes, 8 * math.prod(self.shape) * len(self.dtype.names or "1"))


def npy_header(stream: IO[bytes]) -> ArrayHeader:
    """Reads the header of an NPY file, and leaves `stream` at the first value."""
    formats = np.lib.format
    is_first_version = formats.read_magic(stream) == (1, 0)
    shape, _, dtype = (formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0)(stream)
    if min(shape, default=0) < 0:
        raise InputError("is damaged: an array has a negative size")
    return ArrayHeader(shape, dtype)


def npz_headers(path: Path) -> dict[str, ArrayHeader]:
    """Returns the header of each array in an NPZ file, by name."""
    headers = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as stream:
                    headers[member.removesuffix(".npy")] = npy_header(io.BytesIO(stream.read(_MOST_HEADER_BYTES)))
    return headers
