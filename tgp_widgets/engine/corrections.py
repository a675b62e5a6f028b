"""The prior of f at some inputs: M, the transform, and the correction that keeps E[f] = M."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from tgp_widgets._types import Floats, Mask
from tgp_widgets.engine.tensors import array, tensor
from tgp_widgets.engine.transforms import Warp

CORRECTIONS = ("exact", "analytic", "taylor", "none")


def outside_range(warp: Warp, model: Floats) -> Mask:
    """Where M leaves the range of the transform by more than rounding."""
    slack = 1e-12 * np.abs(model[np.isfinite(model)]).max(initial=0)
    return (model < warp.low - slack) | (model > warp.high + slack)


def on_limit(warp: Warp, model: Floats) -> Mask:
    return (model <= warp.low + 1e-250) | (model >= warp.high - 1e-250)


def transformed(warp: Warp, model: Floats) -> Tensor:
    """h⁻¹(M). On a limit that is infinite, so zero stands in; f is pinned there anyway."""
    pinned = torch.from_numpy(on_limit(warp, model))
    return warp.inverse(tensor(model)).masked_fill(pinned, 0)


def slope_at(warp: Warp, f: Floats) -> Floats:
    """Of f along r; zero where f is pinned."""
    return np.where(on_limit(warp, f), 0, array(warp.derivatives(transformed(warp, f))[0]))


@dataclass(frozen=True, eq=False)
class Prior:
    """f = h(base + r) - shift, where r has the given mean and variance; f = M where pinned."""

    warp: Warp
    model: Tensor
    pinned: Tensor
    base: Tensor
    mean: Tensor
    variance: Tensor
    shift: Tensor

    @classmethod
    def at(cls, warp: Warp, correction: str, model: Floats, variance: Tensor) -> Self:
        base = transformed(warp, model)
        # The linear kernel has no variance at its centre, where √ has no gradient.
        variance = variance.clamp_min(1e-200)
        mean = shift = torch.zeros_like(base)
        if correction == "exact":
            mean = warp.exact_mean(base, variance)
        elif correction == "analytic":
            mean = warp.analytic_mean(base, variance)
        elif correction == "taylor":
            shift = variance / 2 * warp.derivatives(base)[1]
        pinned = torch.from_numpy(on_limit(warp, model))
        return cls(warp, tensor(model), pinned, base, mean, variance, shift)

    def take(self, index: Tensor) -> Self:
        fields = ("model", "pinned", "base", "mean", "variance", "shift")
        return replace(self, **{name: getattr(self, name)[index] for name in fields})

    @cached_property
    def _is_plain(self) -> bool:
        return not (self.pinned.any() or self.shift.requires_grad or self.shift.any())

    def f(self, r: Tensor) -> Tensor:
        """The last axes of r are those of the inputs."""
        if self._is_plain:
            return self.warp.forward(self.base + r)
        free = self.warp.forward(self.base + r.where(~self.pinned, 0)) - self.shift
        return self.model.where(self.pinned, free)

    def at_one(self, r: Floats, index: int) -> Floats:
        """f for several values of r, at one of the inputs."""
        if self._is_plain:
            return array(self.warp.forward(self.base[index] + torch.from_numpy(r)))
        return array(self.take(torch.tensor(index)).f(torch.from_numpy(r)))

    def moments(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """Of f, given those of r."""
        f_mean, f_variance = self.warp.moments(self.base + mean, variance)
        return (
            self.model.where(self.pinned, f_mean - self.shift),
            f_variance.masked_fill(self.pinned, 0),
        )

    def covariance(self, mean: Tensor, covariance: Tensor) -> Tensor:
        """Of f, given the moments of r."""
        either = self.pinned | self.pinned[:, None]
        return self.warp.covariance(self.base + mean, covariance).masked_fill(either, 0)
