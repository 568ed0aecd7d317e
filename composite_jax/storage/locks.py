"""Locks between processes, which a killed holder cannot leave behind."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, SoftFileLease

_LEASE_SECONDS = 30.0


@contextlib.contextmanager
def locked(file: Path, *, wait: bool = True) -> Iterator[None]:
    """Holds the lock. If another process has it, this waits, or else raises `filelock.Timeout`."""
    held: contextlib.AbstractContextManager
    try:
        held = FileLock(file, fallback_to_soft=False).acquire(blocking=wait)
    except OSError as error:
        if error.errno != errno.ENOSYS:
            raise
        # Some cluster file systems have no locks. A lease runs out unless it is renewed, so any host can take it over.
        lease = SoftFileLease(f"{file}.lease", lease_duration=_LEASE_SECONDS)
        held = lease.acquire(timeout=-1 if wait else 1.5 * _LEASE_SECONDS)
    with held:
        yield
