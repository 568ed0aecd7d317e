"""The data, configs and questions behind the run folders in `tests/runs`. None of it may change."""

import numpy as np

import composite_jax as cj
from tests.data import writers as w
from tests.support import CLASSES, blob, rotation

CLOUDS = np.stack([blob(seed, 200, axes) for seed, axes in enumerate(CLASSES.values())])
TURNED = CLOUDS @ rotation(0).T
MESH = cj.Shape(w.VERTICES + np.outer(w.VERTICES[:, 2] * w.VERTICES[:, 0], [0, 0, 0.4]), w.TRIANGLES)


def write_labelled_scans(folder):
    """Two class folders with a label for each point. Some shapes are there twice, and one file is broken."""
    for name in ("ball", "rod"):
        for number in range(20):
            points = blob([len(name), number % 16], 96, CLASSES[name]).astype(float).round(4)
            table = np.c_[points, np.where(points[:, 2] > 0, 700, 3)]
            w.write(folder / name / f"{number:02}.txt", "x y z label\n" + w.rows(table))
    w.write(folder / "rod/05_broken.txt", "x y z label\n")
    return folder


def segmenter_config(folder):
    config = cj.load_config("custom:aligned")
    config.data.update(path=str(folder), points=64, kept_points=96, min_validation=2)
    config.model.update(regular="tiny_regular", invariant="tiny_invariant", head_widths=(16,), decoder_width=16)
    config.train.update(epochs=1, batch_size=8, learning_rate=0.02)
    return config
