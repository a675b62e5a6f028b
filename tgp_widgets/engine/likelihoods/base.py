"""What a likelihood provides. Each is parameterised by its mean."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
from torch import Tensor

from tgp_widgets._types import Floats, Indices
from tgp_widgets.data.observations import SIZES, Observations
from tgp_widgets.engine.parameters import Parameter, Scales
from tgp_widgets.engine.tensors import Values, tensor

# What fixes the scatter besides f: hyperparameters, and per-row quantities that override them.
Settings = Mapping[str, float | Floats]


def size_of(settings: Settings) -> float | Floats:
    """The trials or the exposure: y has mean size·f."""
    return next((settings[name] for name in SIZES if name in settings), 1.0)


class Pooled(Protocol):
    """The training rows, reduced as far as they can be at each site."""

    def log_likelihood(self, f: Tensor, values: Values) -> Tensor:
        """Summed over the last axis of f, which runs over the sites."""


@dataclass(frozen=True, eq=False)
class Totals(ABC):
    """Rows that reduce to a weight and a mean at each site, and lose nothing by it."""

    means: Tensor
    weights: Tensor
    constant: float  # added to `fit`

    @abstractmethod
    def fit(self, f: Tensor) -> Tensor:
        """The part of the log likelihood that depends on f, at unit precision."""

    def precision(self, values: Values) -> Tensor:
        return tensor(1)

    def log_likelihood(self, f: Tensor, values: Values) -> Tensor:
        return self.fit(f) + self.constant

    def regrouped(self, means: Floats, weights: Floats, before: Floats, after: Floats) -> Self:
        """On other sites. The log likelihood of f = `after` is what that of `before` was."""
        moved = replace(self, means=tensor(means), weights=tensor(weights))
        change = float(self.fit(tensor(before)) - moved.fit(tensor(after)))
        return replace(moved, constant=self.constant + change)


class Likelihood(ABC):
    name: str
    per_row: str | None = None  # the one per-row argument that it takes
    support = (-math.inf, math.inf)  # of f
    default_transform = "identity"
    is_discrete = False

    def check(self, rows: Observations) -> None:  # noqa: B027
        """Refuse an observation that this likelihood could not have produced."""

    def nearest_possible(self, rate: Floats, settings: Settings) -> Floats:
        """The observation nearest to a height on the plot."""
        return rate

    def parameters(self, scales: Scales, rows: Observations) -> list[Parameter]:
        return []

    @abstractmethod
    def pool(self, rows: Observations, site: Indices) -> Pooled: ...

    @abstractmethod
    def log_density(self, y: Floats, f: Floats, settings: Settings) -> Floats:
        """Up to a term that does not depend on f."""

    @abstractmethod
    def log_normaliser(self, y: Floats, settings: Settings) -> Floats:
        """That term."""

    @abstractmethod
    def cdf(self, y: Floats, f: Floats, settings: Settings) -> Floats: ...

    @abstractmethod
    def quantile(self, level: float | Floats, f: Floats, settings: Settings) -> Floats: ...

    @abstractmethod
    def mean_variance(self, f_mean: Floats, f_variance: Floats, settings: Settings) -> Floats:
        """E[Var(y | f)]."""

    @abstractmethod
    def simulate(self, f: Floats, settings: Settings, random: np.random.Generator) -> Floats: ...

    def deviance(self, rate: Floats, f: Floats) -> Floats:
        """Twice the log likelihood that f loses to the observed rate, for one unit of weight."""
        return (rate - f) ** 2

    def unit_variance(self, f: Floats) -> Floats:
        return np.ones_like(f)


def refuse(rows: Observations, impossible: np.ndarray, rule: str) -> None:
    if impossible.any():
        first = int(np.argmax(impossible))
        raise ValueError(f"{rows.y_name} is {rows.y[first]:g}{rows.locate(first)}, but {rule}")
