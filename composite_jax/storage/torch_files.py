"""Reading PyTorch's files, without running any code from them."""

import threading
from pathlib import Path
from typing import Any

import numpy as np

from composite_jax.errors import InputError, optional_import

# Where the authors' training scripts put the weights.
_CONTAINERS = ("base_model", "model_state_dict", "net", "state_dict", "model")
_ALLOW_LIST = threading.Lock()


def load_torch(path: Path) -> Any:
    """Tensors and plain containers. NumPy's numbers are allowed too, since scripts save their scores that way."""
    torch = optional_import("torch", "torch")
    scalar = np.float64(0).__reduce__()[0]
    numbers = [scalar, (scalar, "numpy.core.multiarray.scalar"), np.dtype, *(type(np.dtype(code)) for code in "fdil")]
    try:
        with _ALLOW_LIST, torch.serialization.safe_globals(numbers):
            return torch.load(path, map_location="cpu", weights_only=True)
    except OSError:
        raise
    except Exception as error:  # A damaged file can fail anywhere in the unpickler.
        raise InputError(f"{path} is not a PyTorch file of plain tensors ({type(error).__name__}).") from error


def load_state_dict(path: Path) -> dict[str, np.ndarray]:
    """The weights in a checkpoint, by name."""
    stored = load_torch(path)
    if not isinstance(stored, dict):
        raise InputError(f"{path} holds no named weights.")
    state = next((stored[key] for key in _CONTAINERS if key in stored), stored)
    return {name: tensor.detach().float().numpy() for name, tensor in state.items() if hasattr(tensor, "detach")}
