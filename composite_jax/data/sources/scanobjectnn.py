"""ScanObjectNN's three variants."""

import functools
import re
from pathlib import Path

import numpy as np

from composite_jax.data.sources.arrays import array_entries, read_hdf5
from composite_jax.data.sources.source import Source, Wanted, locate
from composite_jax.errors import InputError

URLS = ("https://hkust-vgd.ust.hk/scanobjectnn/h5_files.zip",)
HARDEST_URLS = ("https://github.com/ma-xu/pointMLP-pytorch/releases/download/dataset/h5_files.zip", *URLS)
CHECKSUMS = {URLS[0]: "md5:36876af479f9ad39abad5ebcd89038dd"}
NOTICE = (
    "ScanObjectNN's makers ask its users to fill in the terms-of-use form at "
    "https://hkust-vgd.github.io/scanobjectnn/. Their archive has 13 GB."
)
CLASSES = "bag bin box cabinet chair desk display door shelf table bed pillow sink sofa toilet".split()  # noqa: SIM905
_FILES = {
    "obj_only": "main_split_nobg/training_objectdataset.h5",
    "obj_bg": "main_split/training_objectdataset.h5",
    "pb_t50_rs": "main_split/training_objectdataset_augmentedrot_scale75.h5",
}
_COPIES = 5


def members(variant: str) -> str:
    """Returns a pattern that leaves out the HDF5 files which a variant does not need."""
    folder, name = _FILES[variant].split("/")
    return rf"(^|{folder}/){re.escape(name).replace('training', '(training|test)')}$|(?<!\.h5)$"


def read_scanobjectnn(variant: str, root: Path, _: Wanted) -> Source:
    """Reads one variant from the unpacked `h5_files.zip`, or from the variant's own folder in it."""
    folder, name = _FILES[variant].split("/")
    found = locate(root, _FILES[variant]) or (list(root.glob(name)) if root.name == folder else [])
    if not found:
        raise InputError(f"{root} is not ScanObjectNN: expected {_FILES[variant]}.")
    read = functools.partial(read_hdf5, keys={"data": "points", "label": "labels"})
    train, test = (array_entries([found[0].with_name(name.replace("training", s))], read) for s in ("training", "test"))
    notes: list[str] = []
    if variant == "pb_t50_rs":
        groups = _scan_groups(np.array([entry.label for entry in train]), notes)
        train = [entry._replace(group=str(group)) for entry, group in zip(train, groups, strict=True)]
    return Source(CLASSES, train, test, "y", has_normals=False, notes=notes)


def _scan_groups(labels: np.ndarray, notes: list[str]) -> np.ndarray:
    """Returns groups that keep a scan's five perturbed copies together, although the file does not name them.

    If labels come in runs of about five, copies are adjacent and a run is a group. Otherwise only a whole class is
    sure to hold all copies, and nothing can be held out.
    """
    runs = np.cumsum(np.diff(labels, prepend=labels[:1]) != 0)
    if _COPIES - 1 <= np.median(np.bincount(runs)) <= 2 * _COPIES:
        return runs
    notes.append("Copies of one scan cannot be told apart in this file, so no shapes are held out for validation.")
    return labels
