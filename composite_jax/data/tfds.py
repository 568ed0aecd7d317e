"""Every data set as a TFDS builder, over the same parsers and preprocessing. It needs no TensorFlow."""

import functools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from composite_jax.data.dataset import Dataset, Split
from composite_jax.data.prepare import prepare_dataset
from composite_jax.data.preprocess import Preprocessor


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
        **options: Any,
    ) -> None:
        """`name` and `path` are a config's `data.name` and `data.path`. `options`, such as `data_dir`, go to TFDS."""
        self._dataset: Dataset = prepare_dataset(name, os.fspath(path), Preprocessor(points, "auto", scalars))
        # The digest keeps TFDS from reusing what it prepared from other files.
        config = tfds.core.BuilderConfig(name="_".join([name, str(points), *scalars, self._dataset.info.digest[:8]]))
        super().__init__(config=config, file_format="array_record", **options)

    def download_and_prepare(self, **options: Any) -> None:
        """Never looks for a copy in TFDS's bucket, which has none."""
        super().download_and_prepare(
            **{"download_config": tfds.download.DownloadConfig(try_download_gcs=False)} | options
        )

    def _info(self) -> tfds.core.DatasetInfo:
        info = self._dataset.info
        tensor = functools.partial(tfds.features.Tensor, encoding="bytes")
        features = {
            **{name: tensor(shape=(info.kept_points, 3), dtype=np.float32) for name in ("points", "normals")},
            **{name: tensor(shape=(info.kept_points,), dtype=np.float32) for name in info.scalars},
            **({"parts": tensor(shape=(info.kept_points,), dtype=np.int32)} if info.segments else {}),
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
        splits = {"train": self._dataset.train, "test": self._dataset.test}
        return {name: self._generate_examples(split) for name, split in splits.items() if len(split)}

    def _generate_examples(self, split: Split) -> Iterator[tuple[int, dict[str, Any]]]:
        info = self._dataset.info
        for row, example in enumerate(split):
            record: dict[str, Any] = {
                "label": int(example.pop("labels")),
                "name": split.names[row],
                "group": split.groups[row],
            }
            if info.scalars:
                record |= dict(zip(info.scalars, example.pop("scalars").T, strict=True))
            if info.segments:
                example["parts"] = np.array(info.part_labels, np.int32)[example["parts"]]
            yield row, record | example
