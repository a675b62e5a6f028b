"""The training residuals in units of their predicted size, and their spread along x."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from tgp_widgets._types import Floats, totals
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.design import Design
from tgp_widgets.engine.likelihoods import Gaussian, size_of
from tgp_widgets.engine.predictive import expected_rates
from tgp_widgets.engine.result import Fit

_MAX_RUNS = 12


def scaled_residuals(fit: Fit, rows: Observations) -> tuple[Floats, Floats]:
    """For training rows: the predicted mean, and the error over the noise's standard deviation."""
    posterior, design = fit._posterior, Design.of(rows)
    if rows.component:
        mean = expected_rates(posterior, design)[0][design.of_row]
        variance = np.zeros(len(rows))
    else:
        mean, variance = (each[design.of_row] for each in posterior.marginals(design.x).moments)
    settings = posterior.typical_settings(rows.per_row, rows.x)
    noise = fit._problem.likelihood.mean_variance(mean, 0 * variance, settings).clip(1e-300)
    size = size_of(settings)
    # The fit has absorbed part of each row's own noise, which makes its residual smaller.
    left = (1 - variance * size**2 / noise).clip(0.05)
    return mean, (rows.y - size * mean) / np.sqrt(noise * left)


@dataclass(frozen=True, eq=False)
class Spread:
    """The root mean square in runs of neighbouring x, and the limits that chance allows."""

    edges: Floats
    observed: Floats
    low: Floats
    high: Floats

    @classmethod
    def along(cls, x: Floats, residuals: Floats, fit: Fit) -> Self:
        runs = int(np.clip(np.sqrt(len(x)) / 2.5, 2, _MAX_RUNS))
        distinct = np.unique(x)
        cuts = distinct[:-1]
        if len(distinct) > _MAX_RUNS or len(distinct) > len(x) / 5:
            cuts = np.quantile(x, np.linspace(0, 1, runs + 1)[1:-1], method="lower")
            cuts = np.unique(cuts[cuts < distinct[-1]])
        run = np.searchsorted(cuts, x)
        counts, squares = np.bincount(run), residuals**2
        between = (cuts + distinct[np.searchsorted(distinct, cuts) + 1]) / 2
        # A mean square is taken as a scaled χ², with fewer degrees where the tails are heavy.
        excess = squares.var() / max(squares.mean() ** 2, 1e-300)
        is_normal = isinstance(fit._problem.likelihood, Gaussian)
        dof, tail = counts * 2 / (2 if is_normal else max(excess, 2)), 0.025 / len(counts)
        low, high = (np.sqrt(special.chdtri(dof, p) / dof) for p in (1 - tail, tail))
        edges = np.concatenate([distinct[:1], between, distinct[-1:]])
        return cls(edges, np.sqrt(totals(run, squares) / counts), low, high)

    @property
    def unevenness(self) -> float:
        return float(np.mean(((self.observed - 1) / (self.high - self.low)) ** 2))
