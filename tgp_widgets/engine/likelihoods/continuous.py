"""Gaussian, Student-t and gamma observations."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import special
from torch import Tensor

from tgp_widgets._types import Floats, Indices
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.likelihoods.base import Likelihood, Pooled, Settings, Totals, refuse
from tgp_widgets.engine.parameters import Parameter, Scales
from tgp_widgets.engine.tensors import Values, tensor

DOF_BOUNDS = (2.1, 100.0)


@dataclass(frozen=True, eq=False)
class PooledGaussian(Totals):
    """Error bars are in the weights, with a noise_sd of 1."""

    rows: int
    log_weights: float

    def precision(self, values: Values) -> Tensor:
        return values["noise_sd"] ** -2 if "noise_sd" in values else tensor(1)

    def noise_variance(self, values: Values) -> Tensor:
        """Of each mean."""
        return (self.precision(values) * self.weights).reciprocal()

    def fit(self, f: Tensor) -> Tensor:
        return (self.means - f).square() @ self.weights / -2

    def log_likelihood(self, f: Tensor, values: Values) -> Tensor:
        precision = self.precision(values)
        normaliser = (self.rows * (precision / (2 * math.pi)).log() + self.log_weights) / 2
        return precision * (self.fit(f) + self.constant) + normaliser


class Gaussian(Likelihood):
    name = "gaussian"
    per_row = "noise_sd"

    def parameters(self, scales: Scales, rows: Observations) -> list[Parameter]:
        return [] if "noise_sd" in rows.per_row else [scales.parameter("noise_sd", "noise")]

    def pool(self, rows: Observations, site: Indices) -> PooledGaussian:
        weights = rows.per_row.get("noise_sd", np.ones(len(rows))) ** -2.0
        totals = np.bincount(site, weights)
        means = np.bincount(site, weights * rows.y) / totals
        scatter = float(weights @ (rows.y - means[site]) ** 2)
        log_weights = float(np.log(weights).sum())
        return PooledGaussian(tensor(means), tensor(totals), -scatter / 2, len(rows), log_weights)

    def log_density(self, y: Floats, f: Floats, settings: Settings) -> Floats:
        return -(((y - f) / settings["noise_sd"]) ** 2) / 2

    def log_normaliser(self, y: Floats, settings: Settings) -> Floats:
        return np.asarray(-np.log(settings["noise_sd"] * math.sqrt(2 * math.pi)))

    def cdf(self, y: Floats, f: Floats, settings: Settings) -> Floats:
        return np.asarray(special.ndtr((y - f) / settings["noise_sd"]))

    def quantile(self, level: float | Floats, f: Floats, settings: Settings) -> Floats:
        return np.asarray(f + special.ndtri(level) * settings["noise_sd"])

    def mean_variance(self, f_mean: Floats, f_variance: Floats, settings: Settings) -> Floats:
        return np.broadcast_to(settings["noise_sd"] ** 2, f_mean.shape)

    def simulate(self, f: Floats, settings: Settings, random: np.random.Generator) -> Floats:
        return f + settings["noise_sd"] * random.standard_normal(f.shape)


@dataclass(frozen=True, eq=False)
class _StudentRows:
    """Nothing can be pooled: each row counts on its own."""

    y: Tensor
    bars: Tensor
    site: Tensor

    def log_likelihood(self, f: Tensor, values: Values) -> Tensor:
        dof = values["dof"]
        width = (values.get("noise_sd", tensor(1)) * self.bars) ** 2 * (dof - 2)
        normaliser = ((dof + 1) / 2).lgamma() - (dof / 2).lgamma() - (math.pi * width).log() / 2
        tails = ((self.y - f[..., self.site]) ** 2 / width).log1p().sum(-1)
        return normaliser.sum() - (dof + 1) / 2 * tails


class StudentT(Likelihood):
    """`noise_sd` is its standard deviation, so the degrees of freedom exceed 2."""

    name = "student_t"
    per_row = "noise_sd"

    @staticmethod
    def scale(settings: Settings) -> Floats:
        return np.asarray(settings["noise_sd"] * np.sqrt(1 - 2 / settings["dof"]))

    def parameters(self, scales: Scales, rows: Observations) -> list[Parameter]:
        tails = Parameter("dof", "tails", *DOF_BOUNDS, (5.0,))
        return [*Gaussian().parameters(scales, rows), tails]

    def pool(self, rows: Observations, site: Indices) -> Pooled:
        bars = rows.per_row.get("noise_sd", np.ones(len(rows)))
        return _StudentRows(tensor(rows.y), tensor(bars), torch.from_numpy(site))

    def log_density(self, y: Floats, f: Floats, settings: Settings) -> Floats:
        dof = settings["dof"]
        return -(dof + 1) / 2 * np.log1p(((y - f) / self.scale(settings)) ** 2 / dof)

    def log_normaliser(self, y: Floats, settings: Settings) -> Floats:
        dof = settings["dof"]
        return np.asarray(-special.betaln(dof / 2, 0.5) - np.log(self.scale(settings) * dof**0.5))

    def cdf(self, y: Floats, f: Floats, settings: Settings) -> Floats:
        return np.asarray(special.stdtr(settings["dof"], (y - f) / self.scale(settings)))

    def quantile(self, level: float | Floats, f: Floats, settings: Settings) -> Floats:
        return f + self.scale(settings) * special.stdtrit(settings["dof"], level)

    def mean_variance(self, f_mean: Floats, f_variance: Floats, settings: Settings) -> Floats:
        return Gaussian().mean_variance(f_mean, f_variance, settings)

    def simulate(self, f: Floats, settings: Settings, random: np.random.Generator) -> Floats:
        return f + self.scale(settings) * random.standard_t(settings["dof"], f.shape)


@dataclass(frozen=True, eq=False)
class _PooledGamma(Totals):
    rows: int
    log_y: float

    def precision(self, values: Values) -> Tensor:
        return values["shape"]

    def fit(self, f: Tensor) -> Tensor:
        ratio = self.means / f.clamp_min(1e-300)
        return (ratio.log() - ratio + 1) @ self.weights

    def log_likelihood(self, f: Tensor, values: Values) -> Tensor:
        shape = values["shape"]
        normaliser = self.rows * (shape * shape.log() - shape - shape.lgamma())
        return normaliser + shape * (self.fit(f) + self.constant) - self.log_y


class Gamma(Likelihood):
    """The standard deviation is f / √shape."""

    name = "gamma"
    support = (0.0, math.inf)
    default_transform = "exp"

    def check(self, rows: Observations) -> None:
        refuse(rows, rows.y <= 0, "gamma observations must be positive. Use another likelihood.")

    def parameters(self, scales: Scales, rows: Observations) -> list[Parameter]:
        steps = np.diff(np.log(rows.y[rows.order()]))
        start = float(np.clip(2 / max(np.mean(steps**2), 1e-12), 0.5, 1e7))
        return [Parameter("shape", "spread", 0.02, max(1e3 * start, 1e5), (start,))]

    def pool(self, rows: Observations, site: Indices) -> Pooled:
        counts = np.bincount(site)
        means = np.bincount(site, rows.y) / counts
        scatter, log_y = np.log(rows.y / means[site]).sum(), np.log(rows.y).sum()
        return _PooledGamma(tensor(means), tensor(counts), float(scatter), len(rows), float(log_y))

    def log_density(self, y: Floats, f: Floats, settings: Settings) -> Floats:
        return -settings["shape"] * (np.log(f) + y / f)

    def log_normaliser(self, y: Floats, settings: Settings) -> Floats:
        shape = settings["shape"]
        return np.asarray(shape * np.log(shape * y) - np.log(y) - special.gammaln(shape))

    def cdf(self, y: Floats, f: Floats, settings: Settings) -> Floats:
        shape = settings["shape"]
        return np.asarray(special.gammainc(shape, shape * y / np.maximum(f, 1e-300)))

    def quantile(self, level: float | Floats, f: Floats, settings: Settings) -> Floats:
        return f * special.gammaincinv(settings["shape"], level) / settings["shape"]

    def mean_variance(self, f_mean: Floats, f_variance: Floats, settings: Settings) -> Floats:
        return (f_mean**2 + f_variance) / settings["shape"]

    def simulate(self, f: Floats, settings: Settings, random: np.random.Generator) -> Floats:
        return f * random.standard_gamma(settings["shape"], f.shape) / settings["shape"]

    def deviance(self, rate: Floats, f: Floats) -> Floats:
        excess = (rate - f) / f
        return 2 * (excess - np.where(excess > -0.5, np.log1p(excess), np.log(rate / f)))

    def unit_variance(self, f: Floats) -> Floats:
        return f**2
