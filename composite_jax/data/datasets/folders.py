"""Shapes in one folder per class."""

import functools
from pathlib import Path

from composite_jax.data.files import READERS, read_shape
from composite_jax.data.source import Example, Source, visible


def read_class_folders(root: Path) -> Source:
    """Reads `CLASS/train/*` and `CLASS/test/*`."""
    classes = [folder.name for folder in visible(root.iterdir()) if (folder / "train").is_dir()]

    def examples(split: str) -> list[Example]:
        return [
            Example(file.relative_to(root).as_posix(), label, functools.partial(read_shape, file))
            for label, name in enumerate(classes)
            for file in visible((root / name / split).glob("*"))
            if file.suffix.lower() in READERS
        ]

    return Source(classes, examples("train"), examples("test"))
