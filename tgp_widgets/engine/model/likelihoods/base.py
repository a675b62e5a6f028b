"""What a likelihood provides. Each is parameterised by its mean."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from tgp_widgets._types import Floats, Indices
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.per_row import NOISE_SD, SIZES
from tgp_widgets.engine.model.likelihoods.pooling import OfLogOdds, Pooled
from tgp_widgets.engine.model.parameters import Parameter, Role, read_pin
from tgp_widgets.engine.numerics.tensors import Values, tensor

# What fixes the scatter besides f: hyperparameters, and per-row quantities that override them.
Scatter = Mapping[str, float | Floats]


def size_of(settings: Scatter) -> float | Floats:
    """The trials or the exposure: y has mean size·f."""
    return next((settings[name] for name in SIZES if name in settings), 1.0)


@dataclass(frozen=True)
class OwnParameter:
    """A hyperparameter of a likelihood. It gets a slider, and a class in `tgp.likelihoods`."""

    name: str
    label: str
    meaning: str
    bounds: tuple[float, float]
    start: float
    role: Role = "spread"


class Tails(Protocol):
    """Heavy tails that were fitted to a curve's errors."""

    @property
    def cost(self) -> float:
        """The negative log likelihood of those errors."""

    def residuals(self, errors: Floats) -> Floats:
        """Least squares on these maximises the likelihood."""

    def information(self, weights: Floats) -> Floats:
        """Fisher's, about the mean of rows with these weights."""


@dataclass(frozen=True, eq=False)
class _EachRow:
    likelihood: "Likelihood"
    y: Tensor
    per_row: Tensor
    site: Tensor

    def log_likelihood(self, f: Tensor, values: Values) -> Tensor:
        return self.likelihood.log_likelihood(self.y, f[..., self.site], self.per_row, values)


class Likelihood(ABC):
    """All that the package knows of one. Nothing else tests which one it has."""

    name: str
    summary: str  # follows the name, in the explorer's help
    per_row: str | None = None  # the one per-row quantity that it takes
    own_parameters: tuple[OwnParameter, ...] = ()
    support = (-math.inf, math.inf)  # of f
    default_transform = "identity"
    is_gaussian = False
    is_discrete = False
    is_binary = False  # an observation is 0 or 1
    counts_successes = False  # so f is a probability, and log-odds can stand for it
    has_heavy_tails = False  # so it has `fit_tails`, and may have several modes
    can_pool = False  # it overrides `pool`, and then needs no `log_likelihood`

    @property
    def has_noise(self) -> bool:
        """Whether its scatter is a standard deviation in the units of y."""
        return self.per_row == NOISE_SD

    @property
    def needs_positive_y(self) -> bool:
        return self.support[0] == 0 and not self.is_discrete

    def check(self, rows: Observations) -> None:  # noqa: B027
        """Refuse an observation that this likelihood could not have produced."""

    def check_pin(self, name: str, value: Any) -> None:
        """Of one of its own parameters."""
        read_pin(name, value)

    def nearest_possible(self, rate: Floats, settings: Scatter) -> Floats:
        """The observation nearest to a height on the plot."""
        return rate

    def parameters(self, rows: Observations) -> list[Parameter]:
        return [Parameter(p.name, p.role, *p.bounds, (p.start,)) for p in self.own_parameters]

    def pool(self, rows: Observations, site: Indices) -> Pooled:
        per_row = rows.per_row.get(self.per_row or "", np.ones(len(rows)))
        return _EachRow(self, tensor(rows.y), tensor(per_row), torch.from_numpy(site))

    def pool_log_odds(self, rows: Observations, site: Indices) -> Pooled:
        """The result takes log-odds in place of f."""
        return OfLogOdds(self.pool(rows, site))

    def log_likelihood(self, y: Tensor, f: Tensor, per_row: Tensor, values: Values) -> Tensor:
        """Differentiable, and summed over the last axis, which runs over the rows."""
        raise NotImplementedError

    @abstractmethod
    def log_density(self, y: Floats, f: Floats, settings: Scatter) -> Floats:
        """Up to a term that does not depend on f."""

    @abstractmethod
    def log_normaliser(self, y: Floats, settings: Scatter) -> Floats:
        """That term."""

    @abstractmethod
    def cdf(self, y: Floats, f: Floats, settings: Scatter) -> Floats: ...

    @abstractmethod
    def quantile(self, level: float | Floats, f: Floats, settings: Scatter) -> Floats: ...

    @abstractmethod
    def mean_variance(self, f_mean: Floats, f_variance: Floats, settings: Scatter) -> Floats:
        """E[Var(y | f)]."""

    def simulate(self, f: Floats, settings: Scatter, random: np.random.Generator) -> Floats:
        # One uniform for each draw, so that the draws hardly change as a slider moves f.
        return self.quantile(random.uniform(1e-12, 1 - 1e-12, f.shape), f, settings)

    # Under M alone: for fitting a curve, and for the test of whether there is any discrepancy.

    def deviance(self, rate: Floats, f: Floats) -> Floats:
        """Twice the log likelihood that f loses to the observed rate, for one unit of weight."""
        return (rate - f) ** 2

    def unit_variance(self, f: Floats) -> Floats:
        return np.ones_like(f)

    def known_precision(self, rows: Observations, pins: Mapping[str, float]) -> float | None:
        """`unit_variance` over the real one. None leaves it to a curve's residuals."""
        return None if self.own_parameters else 1.0

    def fit_tails(self, errors: Floats, level: float | None, pins: Mapping[str, float]) -> Tails:
        raise NotImplementedError

    def fit_scatter(
        self, rows: Observations, mean: Floats, level: float | None, pins: Mapping[str, float]
    ) -> tuple[Scatter, bool]:
        """The scatter of the rows around a mean, and whether a test may take its size as known.

        `level` is that of the noise, if there is one and it is known.
        """
        free = [p for p in self.parameters(rows) if p.name not in pins]

        def settings(logs: Floats) -> Scatter:
            found = {p.name: float(np.exp(log)) for p, log in zip(free, logs, strict=True)}
            return {**pins, **found, **rows.per_row}

        def cost(logs: Floats) -> float:
            own = settings(logs)
            return -np.sum(self.log_density(rows.y, mean, own) + self.log_normaliser(rows.y, own))

        best = np.log([p.starts[0] for p in free])
        if free:
            best = optimize.minimize(
                cost, best, bounds=[(math.log(p.low), math.log(p.high)) for p in free]
            ).x
        return settings(best), not free

    def score(self, z: Floats, settings: Scatter) -> Floats:
        """The slope of the log likelihood along the mean, from standardised residuals."""
        return z


def refuse(rows: Observations, impossible: np.ndarray, rule: str) -> None:
    if impossible.any():
        first = int(np.argmax(impossible))
        raise ValueError(f"{rows.y_name} is {rows.y[first]:g}{rows.locate(first)}, but {rule}")
