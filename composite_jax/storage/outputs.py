"""Writing a command's output, without ever replacing a file that is not an earlier output."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from composite_jax.errors import InputError
from composite_jax.storage.paths import cache_root, replacing
from composite_jax.storage.signatures import is_as_written

# Names that promise a format. Any other name may hold whatever a command writes.
_FORMATS = """
    .csv .tsv .xls .xlsx .ods .json .jsonl .xml .yaml .html .parquet .npy .npz .mat .h5 .hdf5 .pkl .pickle .zip .gz
    .onnx .pt .pth .ckpt .safetensors .pb .tflite .keras .mlmodel .mlpackage .engine .trt .gguf
    .ply .stl .obj .off .xyz .pcd .las .laz .e57 .vtk .vtp .vtu .step .stp .3mf .glb .gltf
""".split()  # noqa: SIM905


def check_output(path: Path, suffix: str) -> None:
    """Refuses a `path` that promises another format than `suffix`, or that holds something of the user's."""
    if path.suffix.lower() != suffix and path.suffix.lower() in _FORMATS:
        raise InputError(
            f"{path} would not be a {path.suffix} file. Choose another --output, such as {path.stem}{suffix}."
        )
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a file as --output, such as {path / 'output'}{suffix}.")
    if not path.is_file() or path.stat().st_size == 0:
        return
    if not is_as_written(path):
        raise InputError(f"{path} is not an earlier output, so it is not replaced. Choose another --output.")
    # A corrected label leaves the form of an output as it was.
    if _receipt(path).is_file() and _receipt(path).read_bytes() != _digest(path):
        raise InputError(f"{path} has been changed since it was written. Delete it, or choose another --output.")


@contextlib.contextmanager
def writing_output(path: Path, suffix: str) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path` once it is whole, if `check_output` allows that."""
    check_output(path, suffix)
    if path.exists() and not path.is_file():  # A pipe, or /dev/null.
        with path.open("wb") as stream:
            yield stream
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        yield file
        check_output(path, suffix)  # Hours may have passed.
        _receipt(path).unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # The cache may be read-only.
        _receipt(path).parent.mkdir(parents=True, exist_ok=True)
        _receipt(path).write_bytes(_digest(path))


def _receipt(path: Path) -> Path:
    """Returns the file that holds the digest of what was last written to `path`."""
    return cache_root() / "outputs" / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
