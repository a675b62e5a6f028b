"""Everything about a fit that its hyperparameters do not touch, checked once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from torch import Tensor

from tgp_widgets._text import choice, number, suggestion
from tgp_widgets._types import Floats, Mask
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.columns import column, require_equal_lengths
from tgp_widgets.data.components import Component
from tgp_widgets.data.observations import Observations, check_trainable, only_input
from tgp_widgets.engine.arguments import Arguments, is_array_or_column
from tgp_widgets.engine.corrections import CORRECTIONS, Prior
from tgp_widgets.engine.curve import Curve, FixedModel, fit_curve, model_pins
from tgp_widgets.engine.design import Design
from tgp_widgets.engine.guard import EPSILON, guard_limits
from tgp_widgets.engine.kernels import Kernel, read_kernel
from tgp_widgets.engine.likelihoods import Binomial, Gaussian, Likelihood, Pooled
from tgp_widgets.engine.model import Model
from tgp_widgets.engine.pairing import (
    check_pairing,
    default_transform,
    likelihood_pins,
    read_likelihood,
)
from tgp_widgets.engine.parameters import Parameter, Scales, read_pin
from tgp_widgets.engine.ranges import check_range, check_transform, pinned_note
from tgp_widgets.engine.scales import measure_scales
from tgp_widgets.engine.tensors import Values, tensor
from tgp_widgets.engine.transforms import Identity, Sigmoid, Warp, read_limits, read_transform

TOP_LEVEL = ("lengthscale", "amplitude", "noise_sd")


@dataclass(frozen=True, eq=False)
class Sites:
    """The distinct training x, with M there, and the rows pooled by site."""

    x: Tensor
    model: Floats
    pooled: Pooled


@dataclass(frozen=True, eq=False)
class Problem:
    rows: Observations
    model: Model
    warp: Warp
    correction: str
    kernel: Kernel
    likelihood: Likelihood
    component_params: dict[str, float]  # fitted under M, and then held
    model_at_bound: bool
    domain: tuple[float, float]
    seed: int
    notes: tuple[str, ...]

    @property
    def is_gaussian(self) -> bool:
        """Whether the posterior and the predictions are exactly Gaussian."""
        linear = isinstance(self.warp, Identity) and self.rows.component is None
        return linear and isinstance(self.likelihood, Gaussian)

    @cached_property
    def design(self) -> Design:
        return Design.of(self.rows)

    @cached_property
    def sites(self) -> Sites:
        design, likelihood = self.design, self.likelihood
        if design.log_odds and isinstance(likelihood, Binomial):
            pooled = likelihood.pool(self.rows, design.of_row, log_odds=True)
        else:
            pooled = likelihood.pool(self.rows, design.of_row)
        return Sites(tensor(design.x), self.model(design.x), pooled)

    def on_sites(self, kept: Mask) -> Self:
        return replace(self, rows=self.rows.take(kept[self.design.of_row]))

    def prior(self, values: Values, x: Tensor, model: Floats) -> Prior:
        return Prior.at(self.warp, self.correction, model, self.kernel.diagonal(values, x))

    def model_at(self, x: Floats) -> Floats:
        model = self.model(x)
        check_range(self.warp, model, x, self.rows.axis)
        return model

    @cached_property
    def scales(self) -> Scales:
        design, model = self.design, self.sites.model
        expected = design.mean(design.predict(model, self.component_params))
        return measure_scales(self.rows, design, model, expected, self.warp, self.likelihood)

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
        known = [name for name in self.kernel.names if name not in TOP_LEVEL]
        for name in others:
            if name not in known:
                remedy = f"Pass it as {name}=..." if name in TOP_LEVEL else suggestion(name, known)
                raise ValueError(f"kernel_params: {self.kernel.name} has no {name!r}. {remedy}")
        given = {n: getattr(arguments, n) for n in TOP_LEVEL if n not in arguments.per_row}
        pins = {name: p.starts[0] for name, p in self.parameters.items() if p.frozen}
        for name, value in {**given, **others, **likelihood_pins(arguments.likelihood)}.items():
            if value is None:
                continue
            if name not in self.parameters:
                owner = f"kernel {self.kernel.name}"
                if name == "noise_sd":
                    owner = f"{self.likelihood.name} likelihood"
                raise ValueError(f"{name}: the {owner} has none. Leave it None.")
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


def _guarded(
    model: Model, likelihood: Likelihood, rows: Observations
) -> tuple[Model, tuple[str, ...]]:
    if rows.component:
        return model, ()
    values = model(rows.x)
    guard = guard_limits(likelihood.support, values, rows.rate, likelihood.is_discrete)
    moved = values != values.clip(*guard)
    if not moved.any():
        return model, ()
    first = rows.axis.format(rows.x[moved].min(), float(np.ptp(rows.x)))
    return replace(model, guard=guard), (
        f"The model all but rules out some of the observations, so it was moved inside its limit "
        f"by ε = {EPSILON:g} (from {rows.axis.name} = {first}). The amplitude depends on that ε.",
    )


def check_settings(arguments: Arguments) -> None:
    """Raise what would be wrong with any rows at all."""
    series = {"y": arguments.y, **arguments.per_row}
    if not isinstance(arguments.x, Component):
        series["x"] = only_input(arguments.data, arguments.x)
    lengths = {
        n: len(column(arguments.data, v, n)) for n, v in series.items() if is_array_or_column(v)
    }
    require_equal_lengths(lengths)
    rows = arguments.take(np.arange(0)).read_rows()
    likelihood = read_likelihood(arguments.likelihood, rows)
    _read_warp(arguments, likelihood, rows)
    read_kernel(arguments.kernel, np.arange(2.0))
    read_seed(arguments.seed)
    model_pins(arguments, rows)
    if not isinstance(arguments.model, Curve):
        Model(arguments.model, rows.axis)


def _read_warp(
    arguments: Arguments, likelihood: Likelihood, rows: Observations
) -> tuple[Warp, str]:
    """The transform and its correction."""
    transform = arguments.transform
    transform = default_transform(likelihood, rows) if transform is None else transform
    warp = read_transform(transform, read_limits(arguments.limits))
    correction = choice("correction", arguments.correction, CORRECTIONS)
    check_pairing(warp, correction, likelihood, rows)
    return warp, correction


def prepare(arguments: Arguments) -> Problem:
    """Check the arguments, and fit whatever parameters the model has."""
    rows = arguments.read_rows()
    notes = rows.notes + check_trainable(rows)
    likelihood = read_likelihood(arguments.likelihood, rows)
    warp, correction = _read_warp(arguments, likelihood, rows)
    if arguments.limits is not None and not isinstance(warp, Sigmoid):
        notes += (f"limits were not used: they rescale the sigmoid, not {warp.name}.",)
    kernel = read_kernel(arguments.kernel, rows.x)
    domain, seed = _read_domain(arguments.domain, rows), read_seed(arguments.seed)

    source, pins, fitted = arguments.model, model_pins(arguments, rows), None
    if isinstance(source, Curve):
        source = fitted = fit_curve(source, rows, likelihood, pins)
    model = Model(source, rows.axis)
    x = np.union1d(rows.x, midpoints(domain, 243))
    model.check_pointwise(x)
    check_range(warp, model(x), x, rows.axis)
    if fitted is None and rows.component:
        fitted = fit_curve(FixedModel(model), rows, likelihood, pins)
    model, guard_note = _guarded(model, likelihood, rows)
    check_transform(warp, correction, model(x))
    held = fitted.likelihood_params if fitted else {}
    notes += (fitted.notes if fitted else ()) + guard_note + kernel.notes
    notes += pinned_note(warp, model(x), x, rows.axis) + tuple(
        f"δ depends on {name} = {number(value)}, which was "
        f"{'pinned' if name in pins else 'fitted under the model and then held'}."
        for name, value in held.items()
    )
    at_bound = fitted is not None and fitted._at_bound
    return Problem(
        rows, model, warp, correction, kernel, likelihood, held, at_bound, domain, seed, notes
    )


def midpoints(domain: tuple[float, float], cells: int) -> Floats:
    return domain[0] + (np.arange(cells) + 0.5) / cells * (domain[1] - domain[0])
