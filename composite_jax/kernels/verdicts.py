"""Whether a kernel is right and faster on this card. It is tried once, in a process that may crash or hang."""

import functools
import hashlib
import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import jax

from composite_jax.log import logger
from composite_jax.storage.locks import locked
from composite_jax.storage.paths import cache_root, replace_text

_TRIAL = [sys.executable, "-m", "composite_jax.trials.trial"]
_MOST_SECONDS = 240.0


class Verdict(NamedTuple):
    """Whether a kernel is `right`, whether it also `wins` against plain JAX, and the `finding` in words."""

    right: bool
    wins: bool
    finding: str


@functools.cache
def verdict(operation: str, card: str) -> Verdict:
    """Returns the verdict that the cache holds for this kind of card and these versions, after a trial if need be."""
    file = cache_root() / "kernels" / f"{operation}-{_digest(card)}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    with locked(file.with_suffix(".lock")):
        if not file.exists():
            logger.info(f"Trying the GPU kernel for {operation} on this {card}. That happens only once.")
            replace_text(file, json.dumps(_tried(operation)))
        found = Verdict(*json.loads(file.read_bytes()))
    again = "" if found.right else f" Delete {file} to try it again."
    logger.info(f"The kernel for {operation} {found.finding}, so `auto` is {'pallas' if found.wins else 'xla'}.{again}")
    return found


def _digest(card: str) -> str:
    """Covers the card, JAX, its CUDA libraries and the kernels' own code."""
    versions = card, metadata.version("jax"), metadata.version("jaxlib"), jax.local_devices()[0].client.platform_version
    code = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(repr(versions).encode() + code).hexdigest()[:16]


def _tried(operation: str) -> Verdict:
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # This process holds most of the card's memory.
        "JAX_CUDA_VISIBLE_DEVICES": str(jax.local_devices()[0].local_hardware_id),
    }
    try:
        done = subprocess.run([*_TRIAL, operation], env=environment, capture_output=True, timeout=_MOST_SECONDS)
    except subprocess.TimeoutExpired:
        return Verdict(False, False, f"did not finish in {_MOST_SECONDS:.0f} seconds")
    if done.returncode:
        logger.debug("%s", done.stderr.decode(errors="replace"))
        return Verdict(False, False, f"crashed with status {done.returncode}")
    result = json.loads(done.stdout.splitlines()[-1])
    if not result["right"]:
        return Verdict(False, False, f"gave wrong values, off by {result['error']:.1g}")
    return Verdict(True, result["speedup"] > 1, f"is right, and {result['speedup']:.2f} times as fast as plain JAX")
