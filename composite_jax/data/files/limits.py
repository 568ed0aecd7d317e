"""How much a file may ask for. Readers check what a file claims before they spend memory on it."""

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


def most_unpacked_bytes(disk_bytes: int) -> int:
    """Returns how much a compressed file or an archive of this size may hold."""
    return max(ALWAYS_UNPACKED_BYTES, MOST_GROWTH * disk_bytes)


def check_unpacked(unpacked_bytes: int, disk_bytes: int) -> None:
    """Refuses contents that are out of all proportion to the file that holds them."""
    limit = most_unpacked_bytes(disk_bytes)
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
