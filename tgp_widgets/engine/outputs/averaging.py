"""Average over several outputs' hyperparameters, which are too many for a lattice.

Adaptive importance sampling on fixed points, from Laplace's approximation at the mode.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats
from scipy.stats import qmc

from tgp_widgets._types import Floats
from tgp_widgets.engine.hyperparameters.averaging import recombine, weighted_median
from tgp_widgets.engine.hyperparameters.rule import (
    TAILS,
    Rule,
    position_of,
    refitted,
    short_path,
    values_at,
)
from tgp_widgets.engine.hyperparameters.sampled_rule import inverse_curvature
from tgp_widgets.engine.hyperparameters.search import GLANCE
from tgp_widgets.engine.inference.latent import Latent, NumericalFailure
from tgp_widgets.engine.numerics.tensors import tensors
from tgp_widgets.engine.outputs.search import JointSearch

_ROUND = 64  # points
_ENOUGH, _FEWEST = 50, 16  # effective ones
_MEMBERS = (24, 40)
_MAX_ENTRIES = 25_000_000  # in all the members' factorised matrices


@dataclass(frozen=True, eq=False)
class Mixture:
    values: Mapping[str, float]  # of an average: the medians
    members: tuple[Latent, ...]  # heaviest first
    weights: Floats
    log_evidence: float


def _student_points(dimensions: int, rounds: int) -> Floats:
    """Each round's in antithetic pairs. Unscrambled ones line up in so many dimensions."""
    unit = qmc.Sobol(dimensions + 1, seed=0).random(rounds * _ROUND // 2).clip(1e-9, 1 - 1e-9)
    half = special.ndtri(unit[:, 1:]) / np.sqrt(special.chdtri(TAILS, unit[:, :1]) / TAILS)
    half = half.reshape(rounds, -1, dimensions)
    return np.concatenate([half, -half], axis=1)


def _effective(log_weights: Floats) -> float:
    return float(1 / np.sum(special.softmax(log_weights) ** 2))


def _tempered(log_weights: Floats) -> Floats:
    """In many dimensions the full weights would leave a single point, so flatten them."""
    is_usable = np.isfinite(log_weights)
    if is_usable.sum() <= _FEWEST:
        raise NumericalFailure("The hyperparameters could not be averaged over. Pin some of them.")
    usable = log_weights[is_usable]
    if _effective(usable) >= _FEWEST:
        return log_weights
    power = optimize.brentq(lambda power: _effective(power * usable) - _FEWEST, 0, 1, xtol=1e-14)
    return np.where(is_usable, power * np.nan_to_num(log_weights), -np.inf)


class _Sampler:
    def __init__(self, search: JointSearch, mode: Mapping[str, float]) -> None:
        self._search, self._mode, self._free = search, mode, search.setup.free
        self._bounds = [
            position_of(self._free, {p.name: getattr(p, end) for p in self._free})
            for end in ("low", "high")
        ]

    def values(self, position: Floats) -> dict[str, float]:
        found = values_at(self._free, position.clip(*self._bounds))
        return {**self._mode, **{name: float(value) for name, value in found.items()}}

    def _heights(self, positions: Floats, centre: Floats, sd: Floats) -> Floats:
        """They fall away past a bound, or a mode on several bounds would leave no point inside."""
        heights = -(((positions - positions.clip(*self._bounds)) / sd) ** 2).sum(axis=1) / 2
        for row in short_path(positions, centre):
            heights[row] += self._search.height(self.values(positions[row]), GLANCE)
        return heights

    def rule(self, rounds: int) -> tuple[Rule, float]:
        """And the log evidence."""
        search, free, mode = self._search, self._free, self._mode
        centre = position_of(free, mode)
        covariance = inverse_curvature(search.traced, free, mode, search.curvatures(mode))
        laplace = search.height(mode) + np.linalg.slogdet(math.tau * covariance)[1] / 2
        sd, positions = np.sqrt(covariance.diagonal()), np.empty((0, len(free)))
        heights, proposals = np.empty(0), []
        for standard in _student_points(len(free), rounds):
            fresh = centre + standard @ np.linalg.cholesky(covariance).T
            proposals.append(stats.multivariate_t(centre, covariance, TAILS, allow_singular=True))
            positions = np.vstack([positions, fresh])
            heights = np.append(heights, self._heights(fresh, centre, sd))
            proposed = special.logsumexp([each.logpdf(positions) for each in proposals], axis=0)
            log_weights = heights - proposed - math.log(_ROUND)
            rule, effective = Rule(positions, _tempered(log_weights)), _effective(log_weights)
            if effective > _ENOUGH:
                break
            centre, covariance = refitted(rule, centre, covariance, caution=1)
        # On a few effective points, the sum says less than Laplace's approximation does.
        trust = (effective - 1) / (effective + 3)
        return rule, float(laplace + trust * (special.logsumexp(log_weights) - laplace))


def averaged_together(search: JointSearch, mode: Mapping[str, float], size: int) -> Mixture:
    """`size` is the number of points in a member's factorisation."""
    sampler, setup = _Sampler(search, mode), search.setup
    rule, log_evidence = sampler.rule(4 if size <= 300 else 2 if size <= 600 else 1)
    heavy = rule.weights > 1e-4 * rule.weights.max()
    positions, weights = rule.positions[heavy], rule.weights[heavy] / rule.weights[heavy].sum()
    # Enough to keep every mean, and the variances of all but the couplings.
    wanted = np.clip(1 + 2 * len(setup.free) - len(setup.kernel.couplings), *_MEMBERS)
    affordable = max(_MAX_ENTRIES // (2 * size**2), 7)
    chosen, shares = recombine(positions, weights, int(min(wanted, affordable)))
    members = {}
    for row in chosen[short_path(positions[chosen], weights @ positions)]:
        search.tick()
        members[row] = search.evidence.member(tensors(sampler.values(positions[row])))
    middle = np.array([weighted_median(column, weights) for column in positions.T])
    return Mixture(sampler.values(middle), tuple(members[r] for r in chosen), shares, log_evidence)
