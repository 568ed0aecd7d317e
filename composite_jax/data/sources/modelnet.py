"""ModelNet in its three published forms: meshes, resampled text and HDF5."""

import functools
from pathlib import Path

import numpy as np

from composite_jax.data.shape import Shape, shape_from_array
from composite_jax.data.sources.arrays import array_entries, read_hdf5
from composite_jax.data.sources.folders import read_folder
from composite_jax.data.sources.source import Entry, Source, Wanted, locate, present, visible

URLS = (
    "https://shapenet.cs.stanford.edu/media/modelnet40_normal_resampled.zip",
    "https://shapenet.cs.stanford.edu/media/modelnet40_ply_hdf5_2048.zip",
    "https://github.com/ma-xu/pointMLP-pytorch/releases/download/Modenet40_dataset/modelnet40_ply_hdf5_2048.zip",
    "http://modelnet.cs.princeton.edu/ModelNet40.zip",
)


def read_modelnet(root: Path, wanted: Wanted) -> Source:
    """Reads whichever form the folder holds."""
    if names := locate(root, "modelnet40_shape_names.txt"):
        return _read_resampled(names[0].parent)
    if shards := locate(root, "ply_data_train*.h5"):
        return _read_shards(shards[0].parent)
    return read_folder(root, wanted)


def _words(file: Path) -> list[str]:
    return file.read_text(encoding="utf-8-sig").split()


def _read_resampled(root: Path) -> Source:
    classes = _words(root / "modelnet40_shape_names.txt")
    notes: list[str] = []

    def load(file: Path) -> Shape:
        return shape_from_array(np.loadtxt(file, delimiter=",", ndmin=2))

    def entries(index: Path) -> list[Entry]:
        files = present((root / name.rpartition("_")[0] / f"{name}.txt" for name in _words(index)), index, notes)
        return [Entry(file.stem, classes.index(file.parent.name), functools.partial(load, file)) for file in files]

    train, test = (entries(root / f"modelnet40_{split}.txt") for split in ("train", "test"))
    return Source(classes, train, test, "y", notes=notes)


def _read_shards(root: Path) -> Source:
    read = functools.partial(read_hdf5, keys={"data": "points", "label": "labels", "normal": "normals"})
    train, test = (visible(root.glob(f"ply_data_{split}*.h5")) for split in ("train", "test"))
    classes = _words(root / "shape_names.txt")
    return Source(classes, array_entries(train, read), array_entries(test, read), "y", "normals" in read(train[0]))
