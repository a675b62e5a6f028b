"""Everything about a fit that its hyperparameters do not touch, checked once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from torch import Tensor

from tgp_widgets._text import choice, suggestion
from tgp_widgets._types import Floats, Indices, Mask
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.observations import Observations, check_trainable
from tgp_widgets.engine.arguments import Arguments
from tgp_widgets.engine.corrections import CORRECTIONS, Prior, transformed
from tgp_widgets.engine.curve import Curve, fit_curve
from tgp_widgets.engine.kernels import Kernel, read_kernel
from tgp_widgets.engine.likelihoods import Gaussian, Likelihood, Pooled
from tgp_widgets.engine.model import Model
from tgp_widgets.engine.parameters import Parameter, Scales, read_pin
from tgp_widgets.engine.ranges import check_range, check_transform, pinned_note
from tgp_widgets.engine.tensors import Values, array, tensor
from tgp_widgets.engine.transforms import Identity, Sigmoid, Warp, read_limits, read_transform

TOP_LEVEL = ("lengthscale", "amplitude", "noise_sd")


@dataclass(frozen=True, eq=False)
class Sites:
    """The distinct training x, at which the data see f."""

    x: Tensor
    model: Floats
    of_row: Indices
    pooled: Pooled


@dataclass(frozen=True, eq=False)
class Problem:
    rows: Observations
    model: Model
    warp: Warp
    correction: str
    kernel: Kernel
    likelihood: Likelihood
    domain: tuple[float, float]
    seed: int
    notes: tuple[str, ...]

    @property
    def is_gaussian(self) -> bool:
        """Whether the posterior and the predictions are exactly Gaussian."""
        return isinstance(self.warp, Identity) and isinstance(self.likelihood, Gaussian)

    @cached_property
    def sites(self) -> Sites:
        x, of_row = np.unique(self.rows.x, return_inverse=True)
        return Sites(tensor(x), self.model(x), of_row, self.likelihood.pool(self.rows, of_row))

    def on_sites(self, kept: Mask) -> Self:
        return replace(self, rows=self.rows.take(kept[self.sites.of_row]))

    def prior(self, values: Values, x: Tensor, model: Floats) -> Prior:
        return Prior.at(self.warp, self.correction, model, self.kernel.diagonal(values, x))

    def model_at(self, x: Floats) -> Floats:
        model = self.model(x)
        check_range(self.warp, model, x, self.rows.axis)
        return model

    @cached_property
    def scales(self) -> Scales:
        sites, rows = self.sites, self.rows
        errors = rows.y - sites.model[sites.of_row]
        means = np.bincount(sites.of_row, errors) / np.bincount(sites.of_row)
        repeats = len(rows) - len(means)
        floor = 1e-11 * float(np.abs(rows.y).max() or 1)
        size = max(float(np.sqrt(np.mean(errors**2))), 100 * floor)
        within = np.sqrt(np.sum((errors - means[sites.of_row]) ** 2) / max(repeats, 1))
        between = np.sqrt(np.mean(np.diff(means) ** 2) / 2)
        measured = repeats >= 3 and within > floor
        slope = array(self.warp.derivatives(transformed(self.warp, sites.model))[0])
        return Scales(
            x=array(sites.x),
            residuals=means,
            amplitude=size / max(float(np.sqrt(np.mean(slope**2))), 1e-200),
            max_amplitude=self.warp.max_amplitude,
            noise=max(
                float(within if measured else between), 1e-4 * size * (between <= floor), floor
            ),
            resolution=floor,
            residual_size=size,
            rows=len(rows),
            noise_is_measured=bool(measured) or "noise_sd" in rows.per_row,
        )

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        found = self.kernel.parameters(self.scales)
        found += self.likelihood.parameters(self.scales, self.rows)
        return {parameter.name: parameter for parameter in found}

    def read_pins(self, arguments: Arguments) -> dict[str, float]:
        """The hyperparameters that are not to be estimated."""
        others = {} if arguments.kernel_params is None else arguments.kernel_params
        if not isinstance(others, Mapping):
            raise TypeError("kernel_params must be a dict, such as {'periodic.period': 1.0}.")
        known = [name for name in self.parameters if name not in TOP_LEVEL]
        for name in others:
            if name not in known:
                remedy = f"Pass it as {name}=..." if name in TOP_LEVEL else suggestion(name, known)
                raise ValueError(f"kernel_params: {self.kernel.name} has no {name!r}. {remedy}")
        given = {n: getattr(arguments, n) for n in TOP_LEVEL if n not in arguments.per_row}
        pins = {name: p.starts[0] for name, p in self.parameters.items() if p.frozen}
        for name, value in {**given, **others}.items():
            if value is None:
                continue
            if name not in self.parameters:
                raise ValueError(f"{name}: the kernel {self.kernel.name} has none. Leave it None.")
            parameter = self.parameters[name]
            along_time = self.rows.axis.is_time and parameter.role in ("lengthscale", "period")
            pins[name] = read_pin(name, value, parameter.positive, along_time)
        if pins.get("amplitude", 0) > 2 * self.warp.max_amplitude:
            raise ValueError(
                f"amplitude={pins['amplitude']:g} is too large for the {self.warp.name} transform, "
                f"where it is in {self.warp.amplitude_unit} and not in the units of y. Use at "
                f"most {2 * self.warp.max_amplitude:g}; 0.1 moves f by up to about 10%."
            )
        return pins


def _read_domain(domain: object, rows: Observations) -> tuple[float, float]:
    if domain is None:
        return float(rows.x.min()), float(rows.x.max())
    axis: Axis = rows.axis
    ends = axis.read_complete(domain, "domain")
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError(f"domain must be (start, end), with start below end, not {domain!r}.")
    return float(ends[0]), float(ends[1])


def read_seed(seed: object) -> int:
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"seed must be a whole number, zero or more, not {seed!r}.")
    return int(seed)


def prepare(arguments: Arguments) -> Problem:
    """Check the arguments, and fit the model if it is a `Curve`."""
    rows = arguments.read_rows()
    notes = rows.notes + check_trainable(rows)
    limits = read_limits(arguments.limits)
    warp = read_transform(
        "identity" if arguments.transform is None else arguments.transform, limits
    )
    if limits and not isinstance(warp, Sigmoid):
        notes += (f"limits were not used: they rescale the sigmoid, not {warp.name}.",)
    correction = choice("correction", arguments.correction, CORRECTIONS)
    kernel = read_kernel(arguments.kernel, rows.x)
    domain = _read_domain(arguments.domain, rows)

    source = arguments.model
    if isinstance(source, Curve):
        source = fit_curve(source, rows)
        notes += source.notes
    model = Model(source, rows.axis)
    x = np.union1d(rows.x, midpoints(domain, 243))
    model.check_pointwise(x)
    values = model(x)
    check_range(warp, values, x, rows.axis)
    check_transform(warp, correction, values)
    notes += kernel.notes + pinned_note(warp, model(rows.x), rows)
    seed = read_seed(arguments.seed)
    return Problem(rows, model, warp, correction, kernel, Gaussian(), domain, seed, notes)


def midpoints(domain: tuple[float, float], cells: int) -> Floats:
    return domain[0] + (np.arange(cells) + 0.5) / cells * (domain[1] - domain[0])
