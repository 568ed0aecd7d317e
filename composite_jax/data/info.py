"""What a run must remember about its data."""

import dataclasses

from composite_jax.data.preprocess import Preprocessor


@dataclasses.dataclass(frozen=True)
class DataInfo:
    """The labels of a data set, and how its shapes were preprocessed. `run.json` holds these fields by name.

    Attributes:
        task: `classification` or `segmentation`.
        class_names: by number.
        part_offsets: class c owns the segments from entry c up to entry c + 1. There are just two entries if all
            classes share their segments, and none in classification.
        part_labels: each segment's label in the user's files.
        up_axis: `x`, `y` or `z`.
        kept_points: see `Preprocessor`, also for `normals`, `scalars`, `drop_strays` and `mesh_sampling`.
        scalar_scales: each scalar's standard deviation in the training shapes, by which the network divides it.
        digest: of all shapes and labels that are not marked for testing, as they were read, wherever they lay.
    """

    task: str
    class_names: list[str]
    part_offsets: list[int]
    part_labels: list[int]
    up_axis: str
    kept_points: int
    normals: str
    scalars: list[str]
    scalar_scales: list[float]
    digest: str
    drop_strays: bool = True
    mesh_sampling: str = "lines"

    @property
    def up(self) -> int:
        return "xyz".index(self.up_axis)

    @property
    def preprocessor(self) -> Preprocessor:
        return Preprocessor(self.kept_points, self.normals, tuple(self.scalars), self.drop_strays, self.mesh_sampling)
