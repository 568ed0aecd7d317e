"""ShapeNetPart, with normals, without them, or as HDF5."""

import functools
import json
from pathlib import Path

import numpy as np

from composite_jax.data.shape import Shape
from composite_jax.data.sources.arrays import array_entries, read_hdf5
from composite_jax.data.sources.source import SEGMENTATION, Entry, Source, Wanted, locate, present, visible
from composite_jax.errors import InputError

_ARCHIVE = "shapenetcore_partanno_segmentation_benchmark_v0_normal.zip"
# The makers' host is often down. Other people's copies count only with the checksum.
_COPIES = [
    f"https://huggingface.co/datasets/{name}/resolve/main/{_ARCHIVE}"
    for name in ("cminst/ShapeNet", "wangps/shapenet_segmentation")
]
URLS = (
    f"https://shapenet.cs.stanford.edu/media/{_ARCHIVE}",
    *_COPIES,
    "https://shapenet.cs.stanford.edu/media/shapenet_part_seg_hdf5_data.zip",
)
CHECKSUMS = dict.fromkeys(_COPIES, "sha256:0e26411700bae2da38ee8ecc719ba4db2e6e0133486e258665952ad5dfced0fe")
_PARTS = {
    "Airplane": 4, "Bag": 2, "Cap": 2, "Car": 4, "Chair": 4, "Earphone": 3, "Guitar": 3, "Knife": 2,
    "Lamp": 4, "Laptop": 2, "Motorbike": 6, "Mug": 2, "Pistol": 3, "Rocket": 3, "Skateboard": 3, "Table": 3,
}  # fmt: skip
_OFFSETS = np.cumsum([0, *_PARTS.values()]).tolist()


def read_shapenetpart(root: Path, _: Wanted) -> Source:
    """Reads any of the three releases. The official validation shapes join the training shapes, as is usual."""
    if shards := locate(root, "ply_data_train*.h5"):
        read = functools.partial(read_hdf5, keys={"data": "points", "label": "labels", "pid": "parts"})
        val, test = (visible(shards[0].parent.glob(f"ply_data_{split}*.h5")) for split in ("val", "test"))
        return _source(array_entries(shards + val, read), array_entries(test, read), False, [])
    indexes = locate(root, "synsetoffset2category.txt")
    if not indexes:
        raise InputError(f"{root} is not ShapeNetPart: expected synsetoffset2category.txt or ply_data_train*.h5.")
    root = indexes[0].parent
    words = indexes[0].read_text(encoding="utf-8-sig").split()
    labels = {synset: list(_PARTS).index(name) for name, synset in zip(words[::2], words[1::2], strict=True)}
    has_normals = not any(root.glob("*/points_label"))
    pattern = "{1}/{2}.txt" if has_normals else "{1}/points/{2}.pts"
    notes: list[str] = []

    def entries(split: str) -> list[Entry]:
        index = root / "train_test_split" / f"shuffled_{split}_file_list.json"
        listed = (root / pattern.format(*entry.split("/")) for entry in json.loads(index.read_bytes()))
        files = present(listed, index, notes)
        owners = [labels[file.relative_to(root).parts[0]] for file in files]
        return [
            Entry(f.stem, label, functools.partial(_load, f, label)) for f, label in zip(files, owners, strict=True)
        ]

    return _source(entries("train") + entries("val"), entries("test"), has_normals, notes)


def _source(train: list[Entry], test: list[Entry], has_normals: bool, notes: list[str]) -> Source:
    return Source(list(_PARTS), train, test, "y", has_normals, task=SEGMENTATION, part_offsets=_OFFSETS, notes=notes)


def _load(file: Path, label: int) -> Shape:
    table = np.loadtxt(file, ndmin=2)
    if file.suffix == ".txt":
        return Shape(table[:, :3], normals=table[:, 3:6], parts=table[:, -1].astype(int))
    within_category = np.loadtxt(file.parents[1] / "points_label" / f"{file.stem}.seg", int, ndmin=1)
    return Shape(table, parts=within_category - 1 + _OFFSETS[label])
