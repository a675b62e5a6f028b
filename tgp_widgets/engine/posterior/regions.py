"""Where the model lies outside the simultaneous 95% band of f."""

import numpy as np
import torch
from scipy import optimize, special

from tgp_widgets._types import Floats
from tgp_widgets.engine.numerics.tensors import array, tensor, thinned
from tgp_widgets.engine.posterior.domain_means import DomainMeans
from tgp_widgets.engine.posterior.marginals import Marginals
from tgp_widgets.engine.posterior.probes import near_rows
from tgp_widgets.engine.problem.domain import Interval, Region

LEVEL = 0.05
POINTWISE = float(special.ndtri(1 - LEVEL / 2))  # the normal score of that band
_PAIRS = 24
_PROBES = 2_000


def searched(means: DomainMeans) -> DomainMeans:
    """The points of δ's grid; or, where that would miss the rows, points close to them."""
    posterior, at = means.posterior, means.marginals
    domain = posterior.problem.domain
    if not isinstance(domain, Interval) or not posterior.problem.rows.spacings[0].is_uneven:
        return means
    # Where the rows have taught nothing, M cannot be found wrong, so no allowance is needed.
    learnt = at.x[torch.lt(at.r_variance, 0.9 * at.prior.variance).numpy()]
    most = _PROBES // min(len(posterior.members), 4)
    near = near_rows(posterior, (domain.low, domain.high), most)
    x = np.union1d(near, thinned(learnt, most) if len(learnt) else learnt)
    return DomainMeans(posterior, posterior.marginals(x)) if len(x) > 1 else means


def simultaneous_score(means: DomainMeans) -> float:
    """A normal score that r exceeds anywhere in the domain with a chance of LEVEL at most.

    Hunter's bound: the chance at one point, plus that of crossing between neighbours. A sample of
    neighbouring pairs stands for them all. Each combination of levels starts afresh.
    """
    x, cloud = means.x, means.cloud
    first = np.unique(((np.arange(_PAIRS) + 0.5) / _PAIRS * (len(x) - 1)).astype(int))
    # Nearest neighbours alone would not join all the points, so take the second nearest.
    second = first + 1 if cloud is None else cloud.neighbours[first, min(2, len(x) - 1)]
    if cloud is not None:
        second = np.where(second == first, cloud.neighbours[first, min(1, len(x) - 1)], second)
    pieces, is_pair = 1 if cloud is None else cloud.pieces, first != second
    covariance = array(means.posterior.joint(x[np.append(first, second)]).r_covariance)
    variances = covariance.diagonal().reshape(2, -1).clip(1e-150)
    correlations = (covariance.diagonal(len(first)) / np.sqrt(variances).prod(axis=0)).clip(0, 1)
    slopes = np.sqrt((1 - correlations) / (1 + correlations))
    slopes = slopes[is_pair] if is_pair.any() else np.ones(1)

    def excess(score: float) -> float:
        crossings = 4 * (len(x) - pieces) * special.owens_t(score, slopes).mean()
        return float(np.log((2 * pieces * special.ndtr(-score) + crossings) / LEVEL))

    return float(optimize.brentq(excess, 1.9, 8, xtol=1e-4))


def side_of(at: Marginals, score: float) -> Floats:
    """1 where f lies above M by this score, -1 where below, and otherwise 0."""

    def side(marginals: Marginals) -> Floats:
        lower, upper = array(marginals.prior.f(marginals.r_at(tensor([-score, score]))))
        rounding = 1e-12 * np.abs(at.model)
        return (lower > at.model + rounding).astype(np.float64) - (upper < at.model - rounding)

    # A very skewed prior leaves M outside its own band. Without data, that is no finding.
    before = Marginals(at.x, at.prior, at.prior.mean, at.prior.variance)
    informed = torch.lt(at.r_variance, 0.9 * at.prior.variance).numpy()
    return side(at) * (informed | (side(before) == 0))


def find_regions(means: DomainMeans, score: float) -> list[Region]:
    side, size = side_of(means.marginals, score), means.gaps
    domain, x = means.cloud or means.posterior.problem.domain, means.x.reshape(len(side), -1)
    found = []
    for patch, start, end in domain.patches(means.x, side, means.posterior.finest_scale):
        peak = patch[np.argmax(size[patch])]
        found.append(Region(start, end, int(side[peak]), float(size[peak]), x[peak]))
    return found
