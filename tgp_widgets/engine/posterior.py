"""The posterior of f and of new observations, on the engine's numeric x."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy import special
from torch import Tensor

from tgp_widgets._types import Floats
from tgp_widgets.engine.corrections import Prior
from tgp_widgets.engine.inference import Latent
from tgp_widgets.engine.likelihoods import Likelihood, Settings, size_of
from tgp_widgets.engine.problem import Problem, midpoints
from tgp_widgets.engine.quadrature import normal_lattice
from tgp_widgets.engine.search import evidence_of
from tgp_widgets.engine.tensors import array, tensor, tensors

LEVELS = (0.025, 0.975)
_MAX_CELLS = 60_000


@dataclass(frozen=True, eq=False)
class Marginals:
    """r at each of some inputs, and what follows for f."""

    prior: Prior
    r_mean: Tensor
    r_variance: Tensor

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        mean, variance = self.prior.moments(self.r_mean, self.r_variance)
        return array(mean), array(variance)

    @property
    def model(self) -> Floats:
        return array(self.prior.model)

    def r_quantile(self, level: float) -> Tensor:
        return self.r_mean + float(special.ndtri(level)) * self.r_variance.sqrt()

    def quantile(self, level: float) -> Floats:
        return array(self.prior.f(self.r_quantile(level)))

    def observation_quantile(
        self, level: float, likelihood: Likelihood, settings: Settings
    ) -> Floats:
        """Bisection on the CDF of y, a mixture over f."""
        # A node at the quantile of f keeps this accurate however small the noise is.
        spacing = 0.35 if likelihood.is_discrete else 0.2
        nodes, weights = normal_lattice(spacing, 4.5, through=float(special.ndtri(level)))
        f = array(self.prior.f(self.r_mean + self.r_variance.sqrt() * tensor(nodes)[:, None]))
        # y rises with f and with the noise, which bounds its quantile by theirs.
        tail = min(level, 1 - level)
        bracket = (
            (tail / 2, math.sqrt(tail)) if level < 0.5 else (1 - math.sqrt(tail), 1 - tail / 2)
        )
        low, high = (likelihood.quantile(p, self.quantile(p), settings) for p in bracket)
        if not likelihood.is_discrete:
            for _ in range(13):
                middle = (low + high) / 2
                reached = (
                    np.einsum("k,kn->n", weights, likelihood.cdf(middle, f, settings)) >= level
                )
                low, high = np.where(reached, low, middle), np.where(reached, middle, high)
            return (low + high) / 2
        resolution = np.maximum(1e-4 * (high - low), 0.5)
        while len(open_ := np.flatnonzero(high - low > resolution)):
            middle = np.floor((low + high) / 2)[open_]
            there = {n: v[open_] if isinstance(v, np.ndarray) else v for n, v in settings.items()}
            reached = (
                np.einsum("k,kn->n", weights, likelihood.cdf(middle, f[:, open_], there)) >= level
            )
            high[open_[reached]], low[open_[~reached]] = middle[reached], middle[~reached] + 1
        return high


@dataclass(frozen=True, eq=False)
class Joint:
    """r at some inputs together."""

    marginals: Marginals
    r_covariance: Tensor

    def covariance(self) -> Floats:
        return array(self.marginals.prior.covariance(self.marginals.r_mean, self.r_covariance))

    def sample(self, size: int, random: np.random.Generator) -> Floats:
        # The symmetric root is unique, so the draws move smoothly with a slider.
        values, vectors = torch.linalg.eigh(self.r_covariance)
        normal = tensor(random.standard_normal((size, len(values))))
        r = self.marginals.r_mean + (normal @ vectors * values.clamp_min(0).sqrt()) @ vectors.T
        return array(self.marginals.prior.f(r))


@dataclass(frozen=True, eq=False)
class Averages:
    """Means over the domain, with the grid of cell midpoints that they were taken on."""

    x: Floats
    marginals: Marginals

    @property
    def delta(self) -> float:
        return float(np.abs(self.marginals.moments[0] - self.marginals.model).mean())

    @property
    def u_delta(self) -> float:
        lower, upper = map(self.marginals.quantile, LEVELS)
        return float((upper - lower).mean())


@dataclass(frozen=True, eq=False)
class Posterior:
    problem: Problem
    values: Mapping[str, float]
    latent: Latent

    @classmethod
    def at(cls, problem: Problem, values: Mapping[str, float]) -> Self:
        return cls(problem, dict(values), evidence_of(problem).latent(tensors(values)))

    def _prior(self, x: Floats) -> Prior:
        return self.problem.prior(self.latent.values, tensor(x), self.problem.model_at(x))

    def marginals(self, x: Floats) -> Marginals:
        prior = self._prior(x)
        mean, variance = self.latent.marginals(tensor(x))
        return Marginals(prior, prior.mean + mean, variance)

    def joint(self, x: Floats) -> Joint:
        prior = self._prior(x)
        mean, covariance = self.latent.joint(tensor(x))
        return Joint(Marginals(prior, prior.mean + mean, covariance.diagonal()), covariance)

    def settings(self, per_row: Mapping[str, Floats]) -> Settings:
        """Per-row quantities that are not given take their training median."""
        return {**self.values, **self.problem.rows.typical(), **per_row}

    def observation_band(self, at: Marginals, per_row: Mapping[str, Floats]) -> list[Floats]:
        likelihood, settings = self.problem.likelihood, self.settings(per_row)
        if self.problem.rows.component:  # no observation is of f at one x
            return [np.full(len(at.model), np.nan)] * 2
        if not self.problem.is_gaussian:
            ends = (at.observation_quantile(level, likelihood, settings) for level in LEVELS)
            return [end / size_of(settings) for end in ends]
        mean, variance = at.moments
        sd = np.sqrt(variance + likelihood.mean_variance(mean, variance, settings))
        return [mean + special.ndtri(level) * sd for level in LEVELS]

    @property
    def finest_scale(self) -> float:
        """The shortest distance over which r changes much."""
        scales = [self.problem.scales.span]
        for name, parameter in self.problem.parameters.items():
            if parameter.role in ("lengthscale", "period"):
                scales.append(self.values[name] / (6 if parameter.role == "period" else 1))
        return min(scales)

    def averages(self, refine: bool = True) -> Averages:
        """Triples the cells, which keeps the old midpoints, until δ and u_δ stop changing."""
        domain = self.problem.domain
        cells = int(np.clip(6 * (domain[1] - domain[0]) / self.finest_scale, 243, _MAX_CELLS // 9))
        x = midpoints(domain, cells)
        averages = Averages(x, self.marginals(x))
        # Each cell costs the square of the number of anchors.
        affordable = min(_MAX_CELLS, max(3 * cells, 2e10 / len(self.latent.anchors) ** 2))
        while refine and 3 * len(x) <= affordable:
            x = midpoints(domain, 3 * len(x))
            coarse, averages = averages, Averages(x, self.marginals(x))
            width = averages.u_delta
            if math.isclose(coarse.u_delta, width, rel_tol=3e-4) and math.isclose(
                coarse.delta, averages.delta, rel_tol=3e-4, abs_tol=1e-9 * width
            ):
                break
        return averages
