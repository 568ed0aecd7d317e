"""The script that meshes a STEP file: `step_mesher.py SOURCE.step TARGET.glb MOST_BYTES`.

The target exists once the library has loaded, and stays empty if the file cannot be meshed.
"""

import importlib
import os
import sys
from pathlib import Path

# Relative to each edge's length, so that a large part costs no more triangles than a small one.
_CHORD_ERROR = 0.002
_RADIANS_A_FACET = 0.3


def main(source: str, target: str, most_bytes: str) -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Each thread reserves memory, which would count against the limit.
    sys.modules["trimesh"] = None  # type: ignore[assignment]  # cascadio works without it, and starts much sooner.
    cascadio = importlib.import_module("cascadio")
    Path(target).touch()
    if sys.platform == "linux":
        import resource

        allowed = resource.getrlimit(resource.RLIMIT_DATA)[0]
        limit = int(most_bytes) if allowed == resource.RLIM_INFINITY else min(allowed, int(most_bytes))
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    meshed = cascadio.load(
        Path(source).read_bytes(),
        tol_linear=_CHORD_ERROR,
        tol_angular=_RADIANS_A_FACET,
        tol_relative=True,
        use_parallel=False,
    )
    Path(target).write_bytes(meshed)


if __name__ == "__main__":
    main(*sys.argv[1:])
