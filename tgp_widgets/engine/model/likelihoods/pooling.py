"""The training rows, reduced as far as they can be at each site."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Protocol, Self

from torch import Tensor

from tgp_widgets._types import Floats
from tgp_widgets.engine.numerics.tensors import Values, tensor


class Pooled(Protocol):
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


@dataclass(frozen=True, eq=False)
class OfLogOdds:
    pooled: Pooled

    def log_likelihood(self, f: Tensor, values: Values) -> Tensor:
        return self.pooled.log_likelihood(f.sigmoid(), values)
