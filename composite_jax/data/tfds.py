"""Every data set as a TFDS builder, over the same parsers and preprocessing. It needs no TensorFlow."""

import functools
import os
import zlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import tensorflow_datasets as tfds

from composite_jax.config import make_config
from composite_jax.data.dataset import Role, Split
from composite_jax.data.example import UNLABELLED
from composite_jax.data.loading import DataRequest, load_dataset
from composite_jax.data.preprocess import Preprocessor
from composite_jax.data.splits import Shares, make_roles


class CompositeShapes(tfds.core.GeneratorBasedBuilder):
    """Prepared point clouds: in the unit sphere, in farthest-point order, with normals."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(
        self,
        name: str,
        path: str | os.PathLike = "",
        *,
        points: int = 1024,
        scalars: tuple[str, ...] = (),
        task: str = "auto",
        **options: Any,
    ) -> None:
        """`name`, `path` and `task` are a config's `data` settings. `options`, such as `data_dir`, go to TFDS."""
        self._dataset = load_dataset(DataRequest(name, os.fspath(path), Preprocessor(points, "auto", scalars), task))
        # This keeps TFDS from reusing what it prepared from other files, or with other preprocessing.
        contents = zlib.crc32(self._dataset.categories.tobytes(), zlib.crc32(repr(self._dataset.info).encode()))
        for column in jax.tree.leaves(self._dataset.columns.per_point):
            contents = zlib.crc32(column, contents)
        config = tfds.core.BuilderConfig(name="_".join([name, str(points), *scalars, f"{contents:08x}"]))
        super().__init__(config=config, file_format="array_record", **options)

    def download_and_prepare(self, **options: Any) -> None:
        """Never looks for a copy in TFDS's bucket, which has none."""
        super().download_and_prepare(
            **{"download_config": tfds.download.DownloadConfig(try_download_gcs=False)} | options
        )

    def _info(self) -> tfds.core.DatasetInfo:
        info = self._dataset.info
        tensor = functools.partial(tfds.features.Tensor, encoding="bytes")
        label_type = np.int32 if max(info.part_labels, default=0) < 2**31 else np.int64
        features = {
            **{name: tensor(shape=(info.kept_points, 3), dtype=np.float32) for name in ("points", "normals")},
            **{name: tensor(shape=(info.kept_points,), dtype=np.float32) for name in info.scalars},
            **({"parts": tensor(shape=(info.kept_points,), dtype=label_type)} if info.part_labels else {}),
            "label": tfds.features.ClassLabel(names=info.class_names),
            "name": tfds.features.Text(),
            "group": tfds.features.Text(),
        }
        by_class = len(info.part_offsets) > 2
        metadata = tfds.core.MetadataDict(
            up_axis=info.up_axis,
            has_normals=info.normals != "estimated",
            part_offsets=info.part_offsets if by_class else [],
        )
        return self.dataset_info_from_configs(features=tfds.features.FeaturesDict(features), metadata=metadata)

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator]:
        roles = make_roles(self._dataset, Shares(make_config({}).data.test_fraction, validation=0, min_validation=0))
        splits = {role.name.lower(): self._dataset.select(roles == role) for role in Role}
        return {name: self._generate_examples(split) for name, split in splits.items() if len(split)}

    def _generate_examples(self, split: Split) -> Iterator[tuple[int, dict[str, Any]]]:
        info = self._dataset.info
        labels = np.array([*info.part_labels, UNLABELLED])
        for index, row in enumerate(split.rows):
            values, shape = split.take(index)
            record: dict[str, Any] = {
                "points": values.points,
                "normals": values.normals,
                "label": int(shape.category),
                "name": self._dataset.names[row],
                "group": self._dataset.groups[row],
            }
            if info.scalars:
                record |= dict(zip(info.scalars, values.scalars.T, strict=True))
            if info.part_labels:
                record["parts"] = labels[values.segments].astype(self.info.features["parts"].np_dtype)
            yield index, record
