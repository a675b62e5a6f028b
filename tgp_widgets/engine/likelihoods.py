"""How an observation scatters around f. Every likelihood is parameterised by its mean."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special
from torch import Tensor

from tgp_widgets._types import Floats, Indices
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.parameters import Parameter, Scales
from tgp_widgets.engine.tensors import Values, tensor

# What fixes the scatter besides f: hyperparameters, and per-row quantities that override them.
Settings = Mapping[str, float | Floats]


class Pooled(Protocol):
    """The training rows, reduced as far as they can be at each site (a distinct x)."""

    def log_likelihood(self, f: Tensor, values: Values) -> Tensor:
        """Summed over the last axis of f, which runs over the sites."""


class Likelihood(ABC):
    name: str

    @abstractmethod
    def parameters(self, scales: Scales, rows: Observations) -> list[Parameter]: ...

    @abstractmethod
    def pool(self, rows: Observations, site: Indices) -> Pooled: ...

    @abstractmethod
    def cdf(self, y: Floats, f: Floats, settings: Settings) -> Floats: ...

    @abstractmethod
    def quantile(self, level: float, f: Floats, settings: Settings) -> Floats: ...

    @abstractmethod
    def mean_variance(self, f_mean: Floats, f_variance: Floats, settings: Settings) -> Floats:
        """E[Var(y | f)]."""

    @abstractmethod
    def simulate(self, f: Floats, settings: Settings, random: np.random.Generator) -> Floats: ...


@dataclass(frozen=True, eq=False)
class PooledGaussian:
    """Weighted means, which lose nothing. Error bars are in the weights, with a noise_sd of 1."""

    means: Tensor
    weights: Tensor
    scatter: float  # weighted sum of squares within the sites
    rows: int
    log_weights: float

    def noise_variance(self, values: Values) -> Tensor:
        """Of each mean."""
        return values.get("noise_sd", tensor(1)) ** 2 / self.weights

    def log_likelihood(self, f: Tensor, values: Values) -> Tensor:
        variance = values.get("noise_sd", tensor(1)) ** 2
        squares = (self.means - f) ** 2 @ self.weights + self.scatter
        normaliser = self.rows * (2 * math.pi * variance).log() - self.log_weights
        return -(squares / variance + normaliser) / 2


class Gaussian(Likelihood):
    name = "gaussian"

    def parameters(self, scales: Scales, rows: Observations) -> list[Parameter]:
        return [] if "noise_sd" in rows.per_row else [scales.parameter("noise_sd", "noise")]

    def pool(self, rows: Observations, site: Indices) -> PooledGaussian:
        weights = rows.per_row.get("noise_sd", np.ones(len(rows))) ** -2.0
        totals = np.bincount(site, weights)
        means = np.bincount(site, weights * rows.y) / totals
        scatter = float(weights @ (rows.y - means[site]) ** 2)
        log_weights = float(np.log(weights).sum())
        return PooledGaussian(tensor(means), tensor(totals), scatter, len(rows), log_weights)

    def cdf(self, y: Floats, f: Floats, settings: Settings) -> Floats:
        return np.asarray(special.ndtr((y - f) / settings["noise_sd"]))

    def quantile(self, level: float, f: Floats, settings: Settings) -> Floats:
        return np.asarray(f + special.ndtri(level) * settings["noise_sd"])

    def mean_variance(self, f_mean: Floats, f_variance: Floats, settings: Settings) -> Floats:
        return np.broadcast_to(settings["noise_sd"] ** 2, f_mean.shape)

    def simulate(self, f: Floats, settings: Settings, random: np.random.Generator) -> Floats:
        return f + settings["noise_sd"] * random.standard_normal(f.shape)
