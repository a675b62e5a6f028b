"""Nearest neighbours among several inputs, each scaled by its range."""

import numpy as np
from scipy import spatial

from tgp_widgets._types import Floats, Indices


def nearest(x: Floats, size: int) -> Indices:
    """For each of the distinct points: itself, and then the others from the nearest on."""
    position = (x - x.min(axis=0)) / np.ptp(x, axis=0).clip(1e-300)
    # The tilt lets position, and not rounding, decide between neighbours on a grid.
    position = (position + 1e-4 * position**2) * np.linspace(1, 1.01, x.shape[1])
    ranks = list(range(1, min(size, len(x)) + 1))
    return np.asarray(spatial.KDTree(position).query(position, ranks)[1])
