"""Any prepared TFDS data set of point clouds, read without TensorFlow."""

import functools
import threading
from pathlib import Path
from typing import Any

import numpy as np

from composite_jax.data.shape import Shape
from composite_jax.data.sources.notes import some
from composite_jax.data.sources.source import SEGMENTATION, Entry, Source, Wanted, locate, stored_task, up_axis_named
from composite_jax.data.sources.split_names import TEST, TRAIN, VALIDATION, split_of
from composite_jax.errors import InputError

_POINT_KEYS = ("points", "point_cloud", "pc", "pos")


def is_tfds(root: Path) -> bool:
    """Returns whether the folder holds a data set that TFDS has prepared."""
    return bool(locate(root, "dataset_info.json"))


def read_tfds(root: Path, wanted: Wanted) -> Source:
    """Reads records with `points` and a `label`, and perhaps `normals`, `parts`, `name`, `group` and scalars."""
    import tensorflow_datasets as tfds

    builder = tfds.builder_from_directory(locate(root, "dataset_info.json")[0].parent)
    features, metadata = dict(builder.info.features.items()), builder.info.metadata or {}
    points = next((key for key in _POINT_KEYS if key in features), None)
    if (
        points is None
        or not isinstance(features.get("label"), tfds.features.ClassLabel)
        or "train" not in builder.info.splits
    ):
        raise InputError(f"{root} needs a train split with the features 'points' and 'label', a ClassLabel.")
    if builder.info.file_format not in tfds.core.FileFormat.with_random_access():
        raise InputError(f"{root} can be read only with TensorFlow. Prepare it with file_format='array_record'.")
    task = stored_task("parts" in features, wanted, root)
    one_at_a_time = threading.Lock()

    def load(records: Any, row: int) -> Shape:
        with one_at_a_time:
            record = records[row]
        scalars = {name: record[name] for name in wanted.scalars if name in record}
        return Shape(
            record[points], None, record.get("normals"), scalars, record["parts"] if task == SEGMENTATION else None
        )

    def entries(split: str) -> list[Entry]:
        records = builder.as_data_source(split)
        found = []
        for row, record in enumerate(records):
            name, group = (np.asarray(record.get(key, b"")).astype(bytes).item().decode() for key in ("name", "group"))
            read = functools.partial(load, records, row)
            found.append(Entry(name or f"{split}/{row}", int(record["label"]), read, group, shares_file=True))
        return found

    splits: dict[str, list[Entry]] = {TRAIN: [], VALIDATION: [], TEST: []}
    unused = [name for name in builder.info.splits if not split_of(name)]
    for name in builder.info.splits:
        if name not in unused:
            splits[split_of(name)] += entries(name)
    return Source(
        features["label"].names,
        splits[TRAIN],
        splits[TEST],
        up_axis=up_axis_named(metadata.get("up_axis", "z"), root),
        has_normals=metadata.get("has_normals", "normals" in features),
        task=task,
        part_offsets=metadata.get("part_offsets", ()) if task == SEGMENTATION else (),
        validation=splits[VALIDATION],
        notes=[f"Not used (splits other than train, validation and test): {some(unused)}."] if unused else [],
    )
