"""Gamma observations."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import special
from torch import Tensor

from tgp_widgets._types import Floats, Indices
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.model.likelihoods.base import Likelihood, OwnParameter, Scatter, refuse
from tgp_widgets.engine.model.likelihoods.pooling import Pooled, Totals
from tgp_widgets.engine.model.parameters import Parameter
from tgp_widgets.engine.numerics.tensors import Values, tensor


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
    """Positive observations, with a standard deviation of f / √shape."""

    name = "gamma"
    summary = "is positive, with scatter that grows with the value"
    own_parameters = (
        OwnParameter(
            "shape",
            "Shape",
            "How tightly observations follow the curve: their standard deviation is f / √shape.",
            (0.02, 1e5),
            10.0,
        ),
    )
    can_pool = True
    support = (0.0, math.inf)
    default_transform = "exp"

    def check(self, rows: Observations) -> None:
        refuse(rows, rows.y <= 0, "gamma observations must be positive. Use another likelihood.")

    def parameters(self, rows: Observations) -> list[Parameter]:
        (shape,) = super().parameters(rows)
        steps = np.diff(np.log(rows.y[rows.order()]))
        start = float(np.clip(2 / max(np.mean(steps**2), 1e-12), 0.5, 1e7))
        return [replace(shape, high=max(1e3 * start, shape.high), starts=(start,))]

    def pool_measured(self, rows: Observations, site: Indices) -> Pooled:
        counts = np.bincount(site)
        means = np.bincount(site, rows.y) / counts
        scatter, log_y = np.log(rows.y / means[site]).sum(), np.log(rows.y).sum()
        return _PooledGamma(tensor(means), tensor(counts), float(scatter), len(rows), float(log_y))

    def log_density(self, y: Floats, f: Floats, settings: Scatter) -> Floats:
        return -settings["shape"] * (np.log(f) + y / f)

    def log_normaliser(self, y: Floats, settings: Scatter) -> Floats:
        shape = settings["shape"]
        return np.asarray(shape * np.log(shape * y) - np.log(y) - special.gammaln(shape))

    def cdf(self, y: Floats, f: Floats, settings: Scatter) -> Floats:
        shape = settings["shape"]
        return np.asarray(special.gammainc(shape, shape * y / np.maximum(f, 1e-300)))

    def survival(self, y: Floats, f: Floats, settings: Scatter) -> Floats:
        shape = settings["shape"]
        return np.asarray(special.gammaincc(shape, shape * y / np.maximum(f, 1e-300)))

    def quantile(self, level: float | Floats, f: Floats, settings: Scatter) -> Floats:
        return f * special.gammaincinv(settings["shape"], level) / settings["shape"]

    def mean_variance(self, f_mean: Floats, f_variance: Floats, settings: Scatter) -> Floats:
        return (f_mean**2 + f_variance) / settings["shape"]

    def simulate(self, f: Floats, settings: Scatter, random: np.random.Generator) -> Floats:
        return f * random.standard_gamma(settings["shape"], f.shape) / settings["shape"]

    def deviance(self, rate: Floats, f: Floats) -> Floats:
        excess = (rate - f) / f
        return 2 * (excess - np.where(excess > -0.5, np.log1p(excess), np.log(rate / f)))

    def unit_variance(self, f: Floats) -> Floats:
        return f**2

    def known_precision(self, rows: Observations, pins: Mapping[str, float]) -> float | None:
        return pins.get("shape")

    def fit_scatter(
        self, rows: Observations, mean: Floats, level: float | None, pins: Mapping[str, float]
    ) -> tuple[Scatter, bool]:
        if rows.is_censored:
            return super().fit_scatter(rows, mean, level, pins)
        spread = max(float(np.mean(((rows.rate - mean) / mean) ** 2)), 1e-14)
        return {"shape": pins.get("shape", 1 / spread)}, "shape" in pins
