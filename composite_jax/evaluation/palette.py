"""Colours for segment labels and deviations, in pictures and in PLY files."""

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


def deviation_colours(deviations: np.ndarray) -> tuple[np.ndarray, float]:
    """Returns `[N, 3]` from blue through yellow to red, and where red begins. That leaves noise blue and strays out."""
    usual, high = np.nanquantile(deviations, [0.5, 0.99])
    highest = float(max(high, 10 * usual)) or 1.0
    stops = np.array([[0.2, 0.4, 0.8], [0.95, 0.85, 0.3], [0.85, 0.1, 0.1]])
    colours = np.stack([np.interp(deviations / highest, [0, 0.5, 1], channel) for channel in stops.T], 1)
    return np.nan_to_num(colours, nan=0.8), highest
