"""STEP, through cascadio, which is OpenCASCADE.

It runs in a process of its own, because it prints to the terminal, cannot be interrupted, and gives no way to learn
what a file will cost before the memory is spent.
"""

import dataclasses
import subprocess
import sys
import tempfile
from pathlib import Path

from composite_jax.data.files import limits
from composite_jax.data.files.gltf import shape_from_gltf
from composite_jax.data.files.opening import ShapeFile
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError, UnavailableError, optional_import

_MESHER = Path(__file__).with_name("step_mesher.py")


def read_step(file: ShapeFile) -> Shape:
    """Meshes all parts, each in its place, in millimetres."""
    optional_import("cascadio", "cad")
    _check_whole(file.path.read_bytes())
    most_bytes = limits.STEP_BASE_BYTES + limits.MOST_GROWTH * file.disk_bytes
    with tempfile.TemporaryDirectory() as folder:
        meshed = Path(folder, "meshed.glb")
        # Without -P, the readers beside the script would hide libraries of the same name.
        command = [sys.executable, "-P", str(_MESHER), str(file.path.absolute()), str(meshed), str(most_bytes)]
        try:
            subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=limits.STEP_SECONDS)
        except subprocess.TimeoutExpired:
            raise InputError(
                f"takes longer to mesh than the limit of {limits.STEP_SECONDS} s; export it as STL"
            ) from None
        if not meshed.exists():
            raise UnavailableError("cannot be meshed here: the process that runs cascadio did not start")
        data = meshed.read_bytes()
        if not data:
            raise InputError(
                "could not be meshed: it is damaged, has no surfaces, "
                f"or needs more than the limit of {most_bytes >> 20:,} MiB; export it as STL"
            )
        in_metres = shape_from_gltf(data, Path(folder), len(data))
    return dataclasses.replace(in_metres, points=in_metres.points * 1000)


def _check_whole(data: bytes) -> None:
    if b"ISO-10303-21" not in data[:10_000]:
        raise InputError("does not begin with ISO-10303-21, as a STEP file does")
    if b"END-ISO-10303-21" not in data:
        raise InputError("is cut short: it does not end with END-ISO-10303-21")
