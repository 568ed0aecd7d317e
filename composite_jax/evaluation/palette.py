"""Colours for segment labels, in pictures and in PLY files."""

import colorsys

import numpy as np


def label_colours(labels: np.ndarray) -> np.ndarray:
    """Returns `[N, 3]` in [0, 1], with grey for unlabelled points.

    Golden-ratio steps keep any two labels apart, and a label's colour the same in every file.
    """
    values, rows = np.unique(labels, return_inverse=True)
    colours = [
        colorsys.hsv_to_rgb(value * 0.618034 % 1, 0.75, 0.9 - 0.2 * (value // 8 % 3)) for value in values.tolist()
    ]
    return np.where(values[:, None] < 0, 0.8, colours)[rows]
