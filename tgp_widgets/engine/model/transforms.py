"""The transform h, and the moments of h(Z) for Gaussian Z."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from tgp_widgets._text import choice
from tgp_widgets.data.units import Unit, UnitMismatch, in_unit
from tgp_widgets.engine.numerics.progress import checkpoint
from tgp_widgets.engine.numerics.quadrature import in_blocks, lattice_for, normal_lattice
from tgp_widgets.engine.numerics.tensors import lifted, outer, recording, tensor

Limits = tuple[float, float]


@dataclass(frozen=True)
class Transform:
    """A transform of your own: f = forward(inverse(M) + r).

    Args:
        name: Shown in reprs and in the explorer.
        forward: A smooth, increasing function of a torch tensor, defined on the whole real line.
        inverse: Its inverse, also written with torch.
        limits: The range of `forward`; either end may be infinite.

    Example:
        >>> import torch
        >>> sinh = tgp.Transform("sinh", torch.sinh, torch.asinh)
        >>> rates, model = tgp.datasets.puromycin(), tgp.models.michaelis_menten
        >>> fit = tgp.fit(rates, x="conc", y="rate", model=model, transform=sinh)
    """

    name: str
    forward: Callable[[Tensor], Tensor]
    inverse: Callable[[Tensor], Tensor]
    limits: Limits = (-math.inf, math.inf)


class Bijector:
    """What the engine needs of a transform. Subclasses replace quadrature by closed forms."""

    amplitude_unit = "transformed units"
    max_amplitude = math.inf
    has_constant_correction = False  # `exact_mean` is the same for every base

    def __init__(self, transform: Transform) -> None:
        self.name = transform.name
        self.forward = transform.forward
        self.inverse = transform.inverse
        self.low, self.high = transform.limits

    def is_same_as(self, other: "Bijector") -> bool:
        is_alike = type(self) is type(other) and (self.low, self.high) == (other.low, other.high)
        return is_alike and (type(self) is not Bijector or self.forward is other.forward)

    def at(self, points: Tensor | int) -> "Bijector":
        """Return the transform at some of the points, which matters if it differs among them."""
        return self

    def derivatives(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Return h′(z) and h″(z)."""
        with recording():
            point = z.detach().clone().requires_grad_()
            (first,) = torch.autograd.grad(self.forward(point).sum(), point, create_graph=True)
            # The added zero keeps a linear transform in the graph.
            (second,) = torch.autograd.grad((first + 0 * point).sum(), point)
        return first.detach(), second

    def analytic_mean(self, base: Tensor, variance: Tensor) -> Tensor:
        raise ValueError(
            f"correction='analytic' needs a closed form, and the transform {self.name!r} has "
            "none. Use correction='exact'."
        )

    def exact_mean(self, base: Tensor, variance: Tensor) -> Tensor:
        """Return μ such that E[h(base + μ + √variance·Z)] = h(base), by Newton's method.

        It is differentiable in the variance.
        """
        return in_blocks(self._exact_mean, base, variance)

    def _exact_mean(self, base: Tensor, variance: Tensor) -> Tensor:
        sd = variance.sqrt()
        nodes, weights = lattice_for(sd)

        def miss(mean: Tensor, sd: Tensor) -> Tensor:
            expected = torch.tensordot(weights, self.forward(base + mean + sd * nodes), 1)
            return self.inverse(expected.clamp(self.low, self.high)) - base

        fixed_sd = sd.detach()
        mean = torch.zeros_like(fixed_sd)
        above = nodes.max() * fixed_sd
        below = -above
        for _ in range(60):
            with recording():
                trial = mean.clone().requires_grad_()
                error = miss(trial, fixed_sd)
                (slope,) = torch.autograd.grad(error.sum(), trial)
            error = error.detach()
            if bool((error.abs() <= 1e-7 * fixed_sd + 1e-13 * base.abs() + 1e-15).all()):
                break
            above = above.where(error <= 0, mean)
            below = below.where(error >= 0, mean)
            newton = mean - error / slope
            mean = newton.where((newton >= below) & (newton <= above), (above + below) / 2)
        # One more Newton step carries the implicit derivative.
        return mean - miss(mean, sd) / slope

    def moments(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """Return mean and variance of h(Z)."""
        both = in_blocks(self._moments, mean, variance)
        return both[0], both[1]

    def _moments(self, mean: Tensor, variance: Tensor) -> Tensor:
        sd = variance.sqrt()
        nodes, weights = lattice_for(sd)
        values = self.forward(mean + sd * nodes)
        expected = weights @ values
        return torch.stack([expected, weights @ (values - expected) ** 2])

    def covariance(self, mean: Tensor, covariance: Tensor) -> Tensor:
        """Return the covariance of h(Z), by Mehler's Hermite series in the correlations.

        Any leading axes are those of a batch.
        """
        sd = covariance.diagonal(0, -2, -1).clamp_min(1e-300).sqrt()
        correlation = (covariance / sd[..., None, :] / sd[..., None]).clamp(-1, 1)
        nodes, weights = map(tensor, normal_lattice(0.05, 12))
        values = self.forward(mean + sd * lifted(nodes, mean.ndim)).movedim(0, -1)
        values = values - (values @ weights)[..., None]
        variance = values.square() @ weights
        enough = variance * (1 - 1e-9) - 1e-26 * variance.max()
        total = torch.zeros_like(covariance)
        power = torch.ones_like(covariance)
        previous = torch.ones_like(nodes)
        hermite = nodes
        for degree in range(1, 300):
            checkpoint()
            coefficient = values @ (weights * hermite)
            power *= correlation
            total += outer(coefficient) * power
            if bool((total.diagonal(0, -2, -1) >= enough).all()):
                break
            following = (nodes * hermite - math.sqrt(degree) * previous) / math.sqrt(degree + 1)
            previous, hermite = hermite, following
        total.diagonal(0, -2, -1).copy_(variance)
        return total


class Identity(Bijector):
    amplitude_unit = ""  # those of y
    has_constant_correction = True

    def __init__(self) -> None:
        super().__init__(Transform("identity", torch.clone, torch.clone))

    def exact_mean(self, base: Tensor, variance: Tensor) -> Tensor:
        return torch.zeros_like(variance)

    analytic_mean = exact_mean

    def derivatives(self, z: Tensor) -> tuple[Tensor, Tensor]:
        return torch.ones_like(z), torch.zeros_like(z)

    def moments(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        return mean, variance

    def covariance(self, mean: Tensor, covariance: Tensor) -> Tensor:
        return covariance


class Exp(Bijector):
    amplitude_unit = "log units"
    max_amplitude = 5.0
    has_constant_correction = True

    def __init__(self) -> None:
        super().__init__(Transform("exp", torch.exp, torch.log, (0.0, math.inf)))

    def exact_mean(self, base: Tensor, variance: Tensor) -> Tensor:
        return -variance / 2

    analytic_mean = exact_mean

    def moments(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        expected = (mean + variance / 2).exp()
        return expected, expected**2 * variance.expm1()

    def covariance(self, mean: Tensor, covariance: Tensor) -> Tensor:
        expected, _ = self.moments(mean, covariance.diagonal(0, -2, -1))
        return outer(expected) * covariance.expm1()


class Sigmoid(Bijector):
    amplitude_unit = "log-odds"
    max_amplitude = 10.0

    def __init__(self, limits: Limits = (0.0, 1.0)) -> None:
        super().__init__(Transform("sigmoid", self._squash, self._stretch, limits))

    def _squash(self, z: Tensor) -> Tensor:
        if (self.low, self.high) == (0, 1):
            return torch.sigmoid(z)
        return self.low + (self.high - self.low) * torch.sigmoid(z)

    def _stretch(self, f: Tensor) -> Tensor:
        return (f - self.low).log() - (self.high - f).log()

    def _exact_mean(self, base: Tensor, variance: Tensor) -> Tensor:
        # By symmetry, solve in the lower half, where floating point has digits to spare.
        target = -base.abs()
        sd = variance.sqrt()
        nodes, weights = lattice_for(sd)

        def newton_step(centre: Tensor, offsets: Tensor) -> Tensor:
            values = torch.sigmoid(centre + offsets)
            expected = torch.tensordot(weights, values, 1)
            fixed = expected.detach()
            squares = torch.tensordot(weights, values.detach().square(), 1)
            slope = (fixed - squares) / (fixed * (1 - fixed))
            return (expected.logit() - target) / slope

        # The probit approximation suits the middle, and the log-normal one the tail.
        fixed = variance.detach()
        centre = torch.maximum(target * (1 + fixed * math.pi / 8).sqrt(), target - fixed / 2)
        offsets = sd.detach() * nodes
        for _ in range(60):
            step = newton_step(centre, offsets)
            centre = centre - step
            if float(step.abs().max()) < 3e-3:
                break
        # One more step gives full precision, and carries the implicit derivative.
        return -base.sign() * (centre - target - newton_step(centre, sd * nodes))

    def analytic_mean(self, base: Tensor, variance: Tensor) -> Tensor:
        probit: Tensor = -base.sign() * torch.special.ndtri(torch.sigmoid(-base.abs()))
        return probit * (0.588**-2 + variance).sqrt() - base


class Piecewise(Bijector):
    """The transforms of several outputs, each at its own points. It serves a `Prior` alone."""

    def __init__(self, transforms: Sequence[Bijector], output: Tensor) -> None:
        """`output` has, for each point, the position of its transform."""
        self._transforms = transforms
        self._output = output
        self._masks = [(each, output == index) for index, each in enumerate(transforms)]
        self._masks = [(each, mask) for each, mask in self._masks if mask.any()]
        self.has_constant_correction = all(
            transform.has_constant_correction for transform in transforms
        )
        self.forward = functools.partial(self._elementwise, lambda h, z: h.forward(z))

    def _elementwise(self, function: Callable[..., Tensor], *arguments: Tensor) -> Tensor:
        result = None
        for transform, mask in self._masks:
            part = function(transform, *(argument[..., mask] for argument in arguments))
            if result is None:
                result = part.new_zeros(part.shape[:-1] + mask.shape)
            result[..., mask] = part
        return cast(Tensor, result)

    def at(self, points: Tensor | int) -> Bijector:
        output = self._output[points]
        return Piecewise(self._transforms, output) if output.ndim else self._transforms[int(output)]

    def exact_mean(self, base: Tensor, variance: Tensor) -> Tensor:
        return self._elementwise(lambda h, *at: h.exact_mean(*at), base, variance)

    def moments(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        both = self._elementwise(lambda h, *at: torch.stack(h.moments(*at)), mean, variance)
        return both[0], both[1]


TRANSFORMS: dict[str, type[Identity | Exp | Sigmoid]] = {
    "identity": Identity,
    "exp": Exp,
    "sigmoid": Sigmoid,
}


def read_limits(limits: Any, unit: Unit | None) -> Limits | None:
    if limits is None:
        return None
    try:
        low, high = (float(in_unit(limit, unit, "limits")) for limit in limits)
    except UnitMismatch:
        raise
    except (TypeError, ValueError):
        raise TypeError(f"limits must be two numbers, (low, high), not {limits!r}.") from None
    if not (low < high and np.isfinite([low, high]).all()):
        raise ValueError(f"limits must be finite, with low below high, not {limits!r}.")
    return low, high


def read_transform(transform: str | Transform, limits: Limits | None) -> Bijector:
    if isinstance(transform, Transform):
        return Bijector(transform)
    kind = TRANSFORMS[choice("transform", transform, TRANSFORMS)]
    return Sigmoid(limits) if kind is Sigmoid and limits else kind()
