"""Several processes as one job. Every process must make the same calls; for a lone process they cost nothing."""

import contextlib
import logging
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from flax import serialization
from jax.experimental import multihost_utils

from composite_jax.errors import InputError, TrainingError
from composite_jax.log import logger
from composite_jax.parallel.gpus import own_gpus

_LARGEST_MESSAGE = 2**26
_SHARED_ERRORS = {error.__name__: error for error in (InputError, TrainingError, OSError)}


@contextlib.contextmanager
def joined(cluster: str | None, processes: str | None, process: str | None) -> Iterator[None]:
    """Joins a job. `cluster` is `slurm`, `tpu`, or the `HOST:PORT` of process 0 with the two numbers.

    A process that fails leaves at once: JAX's own farewell would wait minutes for peers that are stuck or dead.
    """
    if cluster is processes is process is None:
        yield
        return
    _join(cluster or "", processes, process)
    try:
        yield
    except Exception as error:
        lost = "This or another process of the job failed; the same commands resume the run."
        known = isinstance(error, tuple(_SHARED_ERRORS.values()))
        print("Error:", *(str(error) if known else f"{lost} {error!r}").splitlines(), file=sys.stderr, flush=True)
        time.sleep(1)  # For the others to say why, before they lose the coordinator.
        os._exit(1)


def _join(cluster: str, processes: str | None, process: str | None) -> None:
    explicit = ":" in cluster and f"{processes}{process}".isdecimal() and int(process or 0) < int(processes or 0)
    if not (explicit or (cluster in ("slurm", "tpu") and processes is process is None)):
        raise InputError("Use --cluster=slurm, --cluster=tpu, or --cluster=HOST:PORT --processes=N --process=0..N-1.")
    try:
        if explicit:
            # Left alone, JAX would look for a cluster anyway.
            numbers = int(processes or 0), int(process or 0)
            options = {"cluster_detection_method": "deactivate", "local_device_ids": own_gpus()}
            address = _listening_address(cluster) if numbers[1] == 0 else None
            jax.distributed.initialize(cluster, *numbers, coordinator_bind_address=address, **options)  # type: ignore[arg-type]
        else:
            method = "slurm" if cluster == "slurm" else None
            jax.distributed.initialize(local_device_ids=own_gpus(), cluster_detection_method=method)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"Could not join --cluster={cluster}: {error}") from error
    if not is_leader():
        logger.setLevel(logging.ERROR)


def _listening_address(cluster: str) -> str | None:
    """Returns `HOST:PORT` if the others can reach process 0 there. With None, JAX listens on every interface."""
    host = cluster.rpartition(":")[0].strip("[]")
    if "JAX_COORDINATOR_BIND_ADDRESS" in os.environ:
        return None
    try:
        family, *_, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except OSError:  # Such as a Kubernetes Service, or a router's public address.
        return None
    # Debian gives a machine's own name a loopback address, which means something else to the other machines.
    only_here = str(address[0]).startswith("127.") and host not in ("localhost", address[0])
    return None if only_here else cluster


def is_leader() -> bool:
    """Process 0 alone reads and writes the run folder."""
    return jax.process_index() == 0


def from_leader[T](fn: Callable[[], T]) -> T:
    """Calls `fn` on the leader. Everyone gets its result, of dicts, lists, arrays and scalars, or else its error."""
    if jax.process_count() == 1:
        return fn()
    outcome: dict[str, Any] = {}
    if is_leader():
        try:
            outcome = {"result": fn()}
        except tuple(_SHARED_ERRORS.values()) as error:
            kind = next(name for name, base in _SHARED_ERRORS.items() if isinstance(error, base))
            outcome = {"error": kind, "message": str(error)}
    outcome = serialization.msgpack_restore(_broadcast(serialization.msgpack_serialize(outcome)))
    if "error" in outcome:
        raise _SHARED_ERRORS[outcome["error"]](outcome["message"])
    return outcome["result"]


def _broadcast(message: bytes) -> bytes:
    """Returns the leader's message. It travels in pieces of only a few sizes, since each size is compiled."""
    size = int.from_bytes(_leaders(len(message).to_bytes(8), 8))
    piece = 16
    while piece < size:
        piece *= 16
    piece = min(piece, _LARGEST_MESSAGE)
    return b"".join(_leaders(message[start : start + piece], piece) for start in range(0, size, piece))[:size]


def _leaders(data: bytes, size: int) -> bytes:
    return multihost_utils.broadcast_one_to_all(np.frombuffer(data.ljust(size, b"\0"), np.uint32)).tobytes()


def largest(*values: int) -> list[int]:
    """Returns each value's maximum over the processes."""
    return multihost_utils.process_allgather(np.array(values, np.int32)).max(0).tolist()


def shared_out[T](fn: Callable[[np.ndarray], T], count: int) -> T:
    """Returns arrays `[count, ...]`, of which each process computes its share as `fn(row numbers)`."""
    rows = np.resize(np.arange(count), (jax.process_count(), -(-count // jax.process_count())))
    shares = multihost_utils.process_allgather(fn(rows[jax.process_index()]))
    return jax.tree.map(lambda values: values.reshape(-1, *values.shape[2:])[:count], shares)


def on_host[T](tree: T) -> T:
    """Returns whole NumPy copies of arrays that may be split over processes."""

    def whole(array: jax.Array) -> np.ndarray:
        is_here = array.is_fully_addressable or array.is_fully_replicated
        return np.array(array if is_here else multihost_utils.process_allgather(array, tiled=True))

    return jax.tree.map(whole, tree)
