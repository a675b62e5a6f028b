"""State-space forms of the named kernels on one input.

A few numbers, the state, carry all the covariance across a cut.

For x ≤ c ≤ c′ ≤ x′, k(x′, x) = reading(x′, c′) · transition(c, c′) · writing(x, c), to rounding.
Points have the shape (runs, points), and cuts (runs, 1).
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from gpytorch import kernels
from scipy import special
from torch import Tensor

from tgp_widgets.engine.model.kernels import EnvelopeFactor, Kernel
from tgp_widgets.engine.numerics.tensors import Values, arange, eye, tensor

_MATERN_WEIGHTS = {0.5: (1.0,), 1.5: (1.0, 1.0), 2.5: (1.0, 1.0, 2 / 3)}
_FADED = 60.0  # e-folds; beyond them lie only subnormal numbers, which are very slow
# In lengthscales. Both the gaps between bumps and those left out cost under 1e-15.
_BUMP_SPACING, _BUMPS_ASIDE = 0.375, 16
_MAX_HARMONICS = 400


class State(Protocol):
    """A kernel in state-space form, whose state has `size` numbers."""

    @property
    def size(self) -> int: ...

    def reading(self, x: Tensor, cut: Tensor) -> Tensor:
        """Return the factor for points after the cut, shape (runs, points, size)."""

    def writing(self, x: Tensor, cut: Tensor) -> Tensor:
        """Return the factor for points before the cut, shape (runs, points, size)."""

    def transition(self, earlier: Tensor, later: Tensor) -> Tensor:
        """Return the matrices that carry the state between two cuts, shape (runs, size, size)."""


@dataclass(frozen=True, eq=False)
class _Matern(State):
    """A Matérn kernel: a polynomial times an exponential, as the exponential of a Jordan block."""

    weights: Tensor
    rate: Tensor

    @property
    def size(self) -> int:
        return len(self.weights)

    def _powers(self, distance: Tensor) -> Tensor:
        t = (distance * self.rate).clamp(0, _FADED)
        powers = [(-t).exp()]
        for degree in range(1, self.size):
            powers.append(powers[-1] * t / degree)
        return torch.stack(powers, dim=-1)

    def _diagonals(self) -> Tensor:
        return tensor([np.eye(self.size, k=k) for k in range(self.size)])

    def reading(self, x: Tensor, cut: Tensor) -> Tensor:
        return self._powers(x - cut)

    def writing(self, x: Tensor, cut: Tensor) -> Tensor:
        return self._powers(cut - x) @ (self._diagonals() @ self.weights)

    def transition(self, earlier: Tensor, later: Tensor) -> Tensor:
        return torch.tensordot(self._powers(later - earlier)[:, 0], self._diagonals(), 1)


@dataclass(frozen=True, eq=False)
class _Bumps(State):
    """The RBF kernel, as that of Gaussian bumps on a fine grid. Few of them reach across a cut."""

    centre: Tensor
    lengthscale: Tensor

    @property
    def size(self) -> int:
        return 2 * _BUMPS_ASIDE + 1

    def _near(self, cut: Tensor) -> Tensor:
        nearest = ((cut - self.centre) / self.lengthscale.detach() / _BUMP_SPACING).round()
        return (nearest + arange(2 * _BUMPS_ASIDE + 1) - _BUMPS_ASIDE) * _BUMP_SPACING

    def reading(self, x: Tensor, cut: Tensor) -> Tensor:
        offsets = ((x - self.centre) / self.lengthscale)[..., None] - self._near(cut)[:, None]
        height = math.log(_BUMP_SPACING / math.sqrt(math.pi / 2)) / 2
        return (height - offsets.square().clamp_max(_FADED)).exp()

    writing = reading

    def transition(self, earlier: Tensor, later: Tensor) -> Tensor:
        return (self._near(later)[:, :, None] == self._near(earlier)[:, None]).double()


@dataclass(frozen=True, eq=False)
class _Features(State):
    """A weighted sum of products of a few functions of x, which no cut changes."""

    at: Callable[[Tensor], Tensor]
    weights: Tensor

    @property
    def size(self) -> int:
        return len(self.weights)

    def reading(self, x: Tensor, cut: Tensor) -> Tensor:
        return self.at(x)

    def writing(self, x: Tensor, cut: Tensor) -> Tensor:
        return self.at(x) * self.weights

    def transition(self, earlier: Tensor, later: Tensor) -> Tensor:
        return eye(self.size).expand(len(later), -1, -1)


def _harmonics(centre: Tensor, period: Tensor, shape: Tensor) -> State | None:
    """Return the periodic kernel's Fourier series, down to rounding; None if it is too long."""
    heights = special.ive(np.arange(_MAX_HARMONICS), 1 / float(shape.detach()))
    if not heights[-1] < 1e-16:
        return None
    orders = tensor(np.arange(max(int(np.sum(heights >= 1e-16)), 2)))
    angles = tensor(np.linspace(0, 2 * np.pi, 2 * len(orders), endpoint=False))
    weights = (orders[:, None] * angles).cos() @ ((angles.cos() - 1) / shape).exp() / len(orders)

    def at(x: Tensor) -> Tensor:
        phases = ((x - centre) / period).frac()[..., None] * (2 * math.pi * orders)
        return torch.cat([phases.cos(), phases[..., 1:].sin()], dim=-1)

    return _Features(at, torch.cat([weights[:1] / 2, weights[1:], weights[1:]]))


@dataclass(frozen=True, eq=False)
class _Product(State):
    first: State
    second: State

    @property
    def size(self) -> int:
        return self.first.size * self.second.size

    def reading(self, x: Tensor, cut: Tensor) -> Tensor:
        left = self.first.reading(x, cut)
        right = self.second.reading(x, cut)
        return (left[..., None] * right[..., None, :]).flatten(-2)

    def writing(self, x: Tensor, cut: Tensor) -> Tensor:
        left = self.first.writing(x, cut)
        right = self.second.writing(x, cut)
        return (left[..., None] * right[..., None, :]).flatten(-2)

    def transition(self, earlier: Tensor, later: Tensor) -> Tensor:
        left = self.first.transition(earlier, later)
        right = self.second.transition(earlier, later)
        return torch.einsum("nab,ncd->nacbd", left, right).reshape(-1, self.size, self.size)


@dataclass(frozen=True, eq=False)
class _Sum(State):
    terms: list[tuple[Tensor, State]]  # each with its variance

    @property
    def size(self) -> int:
        return sum(term.size for _, term in self.terms)

    def reading(self, x: Tensor, cut: Tensor) -> Tensor:
        return torch.cat([term.reading(x, cut) for _, term in self.terms], dim=-1)

    def writing(self, x: Tensor, cut: Tensor) -> Tensor:
        return torch.cat([scale * term.writing(x, cut) for scale, term in self.terms], dim=-1)

    def transition(self, earlier: Tensor, later: Tensor) -> Tensor:
        whole = later.new_zeros(len(later), self.size, self.size)
        start = 0
        for _, term in self.terms:
            block = slice(start, start := start + term.size)
            whole[:, block, block] = term.transition(earlier, later)
        return whole


def _of_factor(kernel: Kernel, position: int, values: Values) -> State | None:
    factor = kernel.factors[position]
    if isinstance(factor, EnvelopeFactor):
        return _Features(lambda x: factor.at(x.flatten()).view(*x.shape, 1), tensor([1]))
    module, centre, scale = factor.pure.module, factor.centre, factor.scale
    by_label = {factor.pure.slots[slot].label: values[name] for slot, name in factor.names.items()}
    match type(module):
        case kernels.RBFKernel:
            return _Bumps(centre, by_label["lengthscale"])
        case kernels.MaternKernel:
            rate = math.sqrt(2 * module.nu) / by_label["lengthscale"]
            return _Matern(tensor(_MATERN_WEIGHTS[module.nu]), rate)
        case kernels.PeriodicKernel:
            return _harmonics(centre, by_label["period"], by_label["shape"])
        case kernels.LinearKernel:
            return _Features(lambda x: ((x - centre) / scale)[..., None], tensor([1]))
    return None


def state_of(kernel: Kernel, values: Values) -> State | None:
    """Return the kernel's state-space form, without its `curve_term`; None if it has none."""
    if kernel.is_users or kernel.known_term:
        return None
    factors = [_of_factor(kernel, position, values) for position in range(len(kernel.factors))]
    known = [factor for factor in factors if factor is not None]
    if len(known) < len(factors):
        return None
    return _Sum(
        [
            (
                values[amplitude].square() if amplitude else tensor(1),
                functools.reduce(_Product, (known[position] for position in positions)),
            )
            for amplitude, positions in kernel.terms
        ]
    )
