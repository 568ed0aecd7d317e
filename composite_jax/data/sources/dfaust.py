"""DFAUST body parts, as the SE(3) convolution's authors prepare them."""

import functools
from pathlib import Path

import numpy as np

from composite_jax.data.shape import Shape
from composite_jax.data.sources.source import SEGMENTATION, Entry, Source, Wanted, locate, visible
from composite_jax.errors import InputError
from composite_jax.storage.torch_files import load_torch

OBTAIN = "DFAUST needs registration and preparing into train/ and test/ with model_I_pc.pt and model_I_labels.pt."
_BLOCK = 200


def read_dfaust(root: Path, _: Wanted) -> Source:
    """Reads the prepared `train` and `test` folders, whose files need PyTorch."""
    found = locate(root, "train/model_*_pc.pt")
    if not found:
        raise InputError(f"{root} has no train/model_*_pc.pt. {OBTAIN}")

    def entries(split: str) -> list[Entry]:
        files = visible((found[0].parents[1] / split).glob("model_*_pc.pt"))
        # Consecutive numbers are frames of one motion, so they are held out in blocks.
        return [
            Entry(f"{split}/{f.name}", 0, functools.partial(_load, f), str(int(f.name.split("_")[1]) // _BLOCK))
            for f in files
        ]

    return Source(["body"], entries("train"), entries("test"), "y", False, task=SEGMENTATION, part_offsets=[0, 20])


def _load(file: Path) -> Shape:
    joints = load_torch(file.with_name(file.name.replace("_pc.pt", "_labels.pt"))).numpy()
    # Joints 10 and 11 are merged into the feet, which leaves a gap.
    return Shape(load_torch(file).numpy(), parts=np.where(joints > 9, joints - 2, joints))
