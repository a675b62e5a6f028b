"""A parametric model, fitted to the training rows before its discrepancy is."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tgp_widgets._keywords import suggests_keywords
from tgp_widgets._text import count, number
from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.inputs import axis_of, input_columns, read_columns
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.arguments import Arguments
from tgp_widgets.engine.curve_notes import estimate_notes
from tgp_widgets.engine.design import Design
from tgp_widgets.engine.likelihoods import Likelihood
from tgp_widgets.engine.model import Model, call_for_numbers
from tgp_widgets.engine.model_fitting import ModelFit
from tgp_widgets.engine.moves import Move, independent_moves
from tgp_widgets.engine.pairing import likelihood_pins, read_likelihood, support_of_f
from tgp_widgets.engine.parameters import read_pin
from tgp_widgets.engine.tensors import seeded_sample

_PILOT_ROWS = 2_500  # of very many, on which the starts are tried


class Curve:
    """A model with free parameters, written as for `scipy.optimize.curve_fit`.

    Args:
        function: `function(x, *parameters)`.
        p0: Starting values, in order or by name.
        bounds: `(lower, upper)`; each is one number, or one for each parameter.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        p0: Sequence[float] | Mapping[str, float] | Floats,
        bounds: tuple[Any, Any] | None = None,
    ) -> None:
        if not callable(function):
            raise TypeError(f"Curve needs a function first, not a {type(function).__name__}.")
        self._function = function
        self._names = _parameter_names(
            function, len(p0) if isinstance(p0, Mapping) else np.size(p0)
        )
        if isinstance(p0, Mapping):
            if set(p0) != set(self._names):
                raise ValueError(f"p0 names {list(p0)}, but the function takes {self._names}.")
            p0 = [p0[name] for name in self._names]
        self._p0 = np.array(p0, dtype=np.float64).reshape(-1)
        try:
            self._low, self._high = (
                np.broadcast_to(np.asarray(side, dtype=np.float64), self._p0.shape)
                for side in ((-np.inf, np.inf) if bounds is None else bounds)
            )
        except (TypeError, ValueError):
            raise ValueError(
                f"bounds must be (lower, upper), each one number or {len(self._p0)} of them."
            ) from None
        inside = (self._low <= self._p0) & (self._p0 <= self._high) & (self._low < self._high)
        if not (inside & np.isfinite(self._p0)).all():
            raise ValueError("p0 must be finite and within bounds, with lower below upper.")

    def __repr__(self) -> str:
        return f"Curve({_title(self._function)}: {', '.join(self._names)})"

    @suggests_keywords
    def fit(
        self,
        data: Any = None,
        *,
        x: Any = None,
        y: Any = None,
        likelihood: Any = None,
        noise_sd: Any = None,
        trials: Any = None,
        exposure: Any = None,
        inverse_temperature: float | None = None,
    ) -> "FittedCurve":
        """Fit by maximum likelihood. The arguments are those of `tgp.fit`."""
        given = {name: value for name, value in locals().items() if name != "self"}
        arguments = Arguments().updated("fit", **given)
        rows = arguments.read_rows()
        if len(rows) == 0:
            raise ValueError("Too few rows: none is complete.")
        chosen = read_likelihood(likelihood, rows)
        fitted = fit_curve(self, rows, chosen, model_pins(arguments, rows))
        return replace(fitted, notes=rows.notes + fitted.notes)

    def _starts(self, x: Floats, y: Floats) -> Sequence[Sequence[float] | Floats]:
        """Given the distinct x, in order, and the mean y at each."""
        return [self._p0]


@dataclass(frozen=True, eq=False, repr=False)
class FittedCurve:
    """A `Curve` with values for its parameters. Call it like any model."""

    notes: tuple[str, ...]
    _function: Callable[..., Any]
    _params: tuple[tuple[str, float], ...]
    _component_params: tuple[tuple[str, float], ...]
    _standard_errors: tuple[tuple[str, float], ...]
    _support: tuple[float, float]
    _at_bound: bool
    _steps: Floats  # the change in each parameter that would matter
    _bounds: tuple[Floats, Floats]
    _axis: Axis  # of the rows that it was fitted to

    @property
    def params(self) -> dict[str, float]:
        return dict(self._params)

    @property
    def likelihood_params(self) -> dict[str, float]:
        """Those of a component, such as the inverse temperature of choices."""
        return dict(self._component_params)

    @property
    def standard_errors(self) -> dict[str, float]:
        """From Fisher's information, if the curve is right. NaN on a bound or if unidentified."""
        return dict(self._standard_errors)

    def __call__(self, x: Any) -> Floats:
        columns = input_columns(None, x)
        axis = axis_of(columns)
        if (axis.kind, len(axis.parts)) == (self._axis.kind, len(self._axis.parts)):
            axis = replace(axis, units=self._axis.units, y_unit=self._axis.y_unit)
        inputs = read_columns(columns, axis) if axis.inputs else axis.read_complete(columns[0], "x")
        function = _with_parameters(self._function, list(self.params.values()))
        values = Model(function, axis).where_defined(inputs).clip(*self._support)
        return (
            values
            if axis.inputs
            else values.reshape(-1 if isinstance(x, list | tuple) else np.shape(x))
        )

    def _evaluate(self, x: Any) -> Any:
        """For the engine, whose x needs no reading."""
        values = self._function(x, *np.array(list(self.params.values())))
        return values if self._support == Likelihood.support else np.clip(values, *self._support)

    def _at(self, values: Floats, x: Floats, axis: Axis) -> Floats:
        """With other values of the parameters; NaN where the curve is not defined."""
        model = Model(_with_parameters(self._function, values), axis)
        return model.where_defined(x).clip(*self._support)

    def _moves(self, x: Floats, axis: Axis) -> list[Move]:
        """The independent ways in which the parameters can move the curve at these x."""
        values = np.array(list(self.params.values()))
        return independent_moves(lambda v: self._at(v, x, axis), values, self._steps, *self._bounds)

    def __repr__(self) -> str:
        errors = {n: f" ± {number(e, 2)}" for n, e in self._standard_errors if np.isfinite(e)}
        values = ", ".join(f"{n}={number(v, 5)}{errors.get(n, '')}" for n, v in self._params)
        return f"{_title(self._function)}({values})"


def _title(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", "curve")).strip("_").replace("<lambda>", "curve")


def _with_parameters(function: Callable[..., Any], values: Any) -> Callable[[Any], Any]:
    return lambda x: function(x, *np.asarray(values))


def _parameter_names(function: Callable[..., Any], size: int) -> list[str]:
    signature = inspect.signature(function)
    if size == 0:
        raise ValueError("p0 is empty. A model without parameters needs no Curve.")
    try:
        signature.bind(None, *range(size))
    except TypeError:
        raise ValueError(
            f"p0 has {count(size, 'value')}, which does not suit the function {signature}. "
            "It takes x, then one argument for each value."
        ) from None
    named = [p.name for p in signature.parameters.values() if p.kind < p.VAR_POSITIONAL][1:]
    return (named + [f"p{index}" for index in range(len(named), size)])[:size]


def model_pins(arguments: Arguments, rows: Observations) -> dict[str, float]:
    """The pins that can have a say in the fit of the model."""
    pins = likelihood_pins(arguments.likelihood)
    is_one_value = "noise_sd" not in arguments.per_row and not arguments.noise_varies
    if arguments.noise_sd is not None and is_one_value:
        pins["noise_sd"] = read_pin("noise_sd", arguments.noise_sd, unit=rows.axis.y_unit)
    if arguments.inverse_temperature is not None:
        if not (rows.component and "inverse_temperature" in rows.component._parameters):
            raise ValueError("inverse_temperature is for choices (x=tgp.Lotteries). Leave it out.")
        pins["inverse_temperature"] = read_pin("inverse_temperature", arguments.inverse_temperature)
    return pins


class FixedModel(Curve):
    """A curve without parameters, so that a component's can be fitted under any model."""

    def __init__(self, model: Model) -> None:
        self._function, self._names = model.predict, []
        self._p0 = self._low = self._high = np.empty(0)


def fit_curve(
    curve: Curve, rows: Observations, likelihood: Likelihood, pins: Mapping[str, float]
) -> FittedCurve:
    design = Design.of(rows)

    def model(values: Floats) -> Floats:
        return call_for_numbers(
            _with_parameters(curve._function, values), design.x, rows.axis, "model"
        )

    fitter = ModelFit(model, rows, design, likelihood, pins)
    if len(design.reads) > 4 * _PILOT_ROWS and curve._names:
        pilot = rows.take(rows.order()[seeded_sample(len(rows), _PILOT_ROWS)])
        guesses: Sequence[Any] = [list(fit_curve(curve, pilot, likelihood, pins).params.values())]
    else:
        # A component's observations are not values of M, so a straight line stands in for them.
        guesses = curve._starts(design.x, design.x if rows.component else fitter.rates)
    starts = [np.clip(start, curve._low, curve._high) for start in guesses]
    found = fitter.run(starts, curve._low, curve._high, may_be_noisy=type(curve) is Curve)
    if found is None:
        raise ValueError(
            f"model: {curve!r} returns NaN or infinity at its starting values. Check p0, and "
            "that the curve is defined at every x."
        )

    size, names = len(curve._names), [*curve._names, *fitter.free]
    values = dict(zip(names, found.values.tolist(), strict=True))
    support, fitted = support_of_f(likelihood, rows), model(found.values[:size])
    notes = estimate_notes(found, values, size, len(design.reads), rows)
    if (fitted != fitted.clip(*support)).any():
        notes.append(
            f"The fitted curve leaves the range of a {likelihood.name} mean, and is cut off at its "
            "limit there."
        )
    return FittedCurve(
        tuple(notes),
        curve._function,
        tuple(values.items())[:size],
        (*fitter.pinned.items(), *tuple(values.items())[size:]),
        tuple(zip(names, found.standard_errors.tolist(), strict=True)),
        support,
        bool(found.at_bound.any()),
        found.steps[:size],
        (curve._low, curve._high),
        rows.axis,
    )
