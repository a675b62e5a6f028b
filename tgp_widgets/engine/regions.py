"""The stretches of x where the model lies outside the 95% band of f."""

from dataclasses import dataclass

import numpy as np

from tgp_widgets._types import Floats
from tgp_widgets.engine.posterior import LEVELS, Averages, Marginals


@dataclass(frozen=True)
class Region:
    start: float
    end: float
    sign: int  # of f - M
    size: float  # the largest |E[f] - M|
    peak: float  # where that is


def _side(at: Marginals) -> Floats:
    lower, upper = map(at.quantile, LEVELS)
    rounding = 1e-12 * np.abs(at.model)
    return (lower > at.model + rounding).astype(np.float64) - (upper < at.model - rounding)


def find_regions(averages: Averages) -> list[Region]:
    x, at = averages.x, averages.marginals
    # A very skewed prior leaves M outside its own band. Without data, that is no finding.
    before = Marginals(at.prior, at.prior.mean, at.prior.variance)
    informed = (at.r_variance < 0.9 * at.prior.variance).numpy()
    side = _side(at) * (informed | (_side(before) == 0))
    size, half_cell = np.abs(at.moments[0] - at.model), (x[1] - x[0]) / 2
    regions = []
    for run in np.split(np.arange(len(x)), np.flatnonzero(np.diff(side)) + 1):
        if side[run[0]]:
            peak = run[np.argmax(size[run])]
            start, end = x[run[0]] - half_cell, x[run[-1]] + half_cell
            regions.append(Region(start, end, int(side[peak]), float(size[peak]), x[peak]))
    return regions
