"""How much a file may ask for. Readers check what a file claims before they spend memory on it."""

import io
import math
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from composite_jax.errors import InputError

MOST_BYTES = 4 * 2**30
MOST_POINTS = 200_000_000
# Real shapes shrink about tenfold when compressed. Runs of one value shrink a thousandfold.
MOST_GROWTH = 200
ALWAYS_UNPACKED_BYTES = 32 * 2**20
# An assembly stores a part once and may place it many times.
MOST_PLACEMENTS = 100_000
ALWAYS_PLACED_ROWS = 10_000_000
STEP_SECONDS = 600
STEP_BASE_BYTES = 2**30

BYTES_PER_POINT = 24


class ArrayHeader(NamedTuple):
    """What an NPY file says about its array."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def loaded_bytes(self) -> int:
        """The array's size once its numbers are float64."""
        return math.prod(self.shape) * max(self.dtype.itemsize, 8 * len(self.dtype.names or "1"))


def check_size(size: int) -> None:
    """Refuses a file of `size` bytes if it is too large."""
    if size > MOST_BYTES:
        raise InputError(f"is larger than the limit of {MOST_BYTES >> 30} GiB; thin it out first")


def check_points(points: int) -> None:
    """Refuses a file that claims too many points."""
    if points > MOST_POINTS:
        raise InputError(
            f"claims {points:,} points, and the limit is {MOST_POINTS:,}; it is damaged, or needs thinning"
        )


def check_unpacked(unpacked_bytes: int, disk_bytes: int) -> None:
    """Refuses contents that are out of all proportion to the file that holds them."""
    limit = max(ALWAYS_UNPACKED_BYTES, MOST_GROWTH * disk_bytes)
    if unpacked_bytes > limit:
        raise InputError(
            f"would unpack to more than {limit >> 20:,} MiB, the limit for a file of {disk_bytes:,} bytes; "
            "if it is not damaged, save it without compression"
        )


def check_assembly(placements: int, rows: int, disk_bytes: int) -> None:
    """Refuses an assembly that places too many parts, or too many vertices and triangles (`rows`) in all."""
    if placements > MOST_PLACEMENTS:
        raise InputError(f"places more parts than the limit of {MOST_PLACEMENTS:,}; export fewer of them")
    limit = min(max(ALWAYS_PLACED_ROWS, MOST_GROWTH * disk_bytes // BYTES_PER_POINT), MOST_POINTS)
    if rows > limit:
        raise InputError(f"has more vertices and triangles than the limit of {limit:,}; export fewer parts")


def npy_header(stream: IO[bytes]) -> ArrayHeader:
    """Reads the header of an NPY file, and leaves `stream` at the first value."""
    formats = np.lib.format
    is_first_version = formats.read_magic(stream) == (1, 0)
    shape, _, dtype = (formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0)(stream)
    if min(shape, default=0) < 0:
        raise InputError("is damaged: an array has a negative size")
    return ArrayHeader(shape, dtype)


def npz_headers(path: Path) -> dict[str, ArrayHeader]:
    """The header of each array in an NPZ file, by name. No values are unpacked."""
    headers = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as stream:
                    # A header states its own length, which may be gigabytes.
                    headers[member.removesuffix(".npy")] = npy_header(io.BytesIO(stream.read(2**14)))
    return headers


def check_npz(path: Path, names: Iterable[str] | None = None, disk_bytes: int | None = None) -> None:
    """Refuses an NPZ file whose arrays, or those in `names`, would take too much memory. Reads only their headers.

    `disk_bytes` is the size of the file that `path` was unpacked from, if there is one.
    """
    headers = npz_headers(path)
    loaded_bytes = sum(headers[name].loaded_bytes for name in (headers if names is None else names))
    check_points(loaded_bytes // BYTES_PER_POINT)
    check_unpacked(loaded_bytes, disk_bytes or path.stat().st_size)
