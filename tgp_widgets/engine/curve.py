"""A parametric model, fitted to the training rows before its discrepancy is."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tgp_widgets._keywords import suggests_keywords
from tgp_widgets._text import count, listing, number
from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.columns import as_series, as_table
from tgp_widgets.data.observations import Observations, read_observations
from tgp_widgets.engine.arguments import per_row_arguments
from tgp_widgets.engine.least_squares import minimise
from tgp_widgets.engine.model import Model, call_for_numbers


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
        self, data: Any = None, *, x: Any = None, y: Any = None, noise_sd: Any = None
    ) -> "FittedCurve":
        """Least squares, weighted where `noise_sd` gives error bars."""
        rows = read_observations(as_table(data), x, y, per_row_arguments(noise_sd))
        return fit_curve(self, rows, rows.notes)

    def _starts(self, x: Floats, y: Floats) -> Sequence[Sequence[float] | Floats]:
        """Given the distinct x, in order, and the mean y at each."""
        return [self._p0]


@dataclass(frozen=True, eq=False, repr=False)
class FittedCurve:
    """A `Curve` with values for its parameters. Call it like any model."""

    notes: tuple[str, ...]
    _function: Callable[..., Any]
    _params: tuple[tuple[str, float], ...]

    @property
    def params(self) -> dict[str, float]:
        return dict(self._params)

    def __call__(self, x: Any) -> Floats:
        series = as_series(x, "x")
        axis = Axis.of(series)
        function = _with_parameters(self._function, list(self.params.values()))
        values = Model(function, axis).where_defined(axis.read_complete(series, "x"))
        return values.reshape(np.shape(x))

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={number(value, 5)}" for name, value in self._params)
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


def fit_curve(curve: Curve, rows: Observations, notes: tuple[str, ...] = ()) -> FittedCurve:
    if len(rows) == 0:
        raise ValueError("Too few rows: none is complete.")
    x, site = np.unique(rows.x, return_inverse=True)
    row_weights = rows.per_row.get("noise_sd", np.ones(len(rows))) ** -2.0
    weights = np.bincount(site, row_weights)
    means = np.bincount(site, row_weights * rows.y) / weights
    spread = float(means.std() or np.abs(means).max() or 1)
    roots = np.sqrt(weights / weights.sum()) / spread

    def residuals(values: Floats) -> Floats:
        function = _with_parameters(curve._function, values)
        return roots * (call_for_numbers(function, x, rows.axis, "model") - means)

    starts = [np.clip(start, curve._low, curve._high) for start in curve._starts(x, means)]
    usable = [start for start in starts if np.isfinite(residuals(start)).all()]
    if not usable:
        raise ValueError(
            f"model: {curve!r} returns NaN or infinity at its starting values. Check p0, and "
            "that the curve is defined at every x."
        )
    values, converged, at_bound = minimise(residuals, usable, curve._low, curve._high)

    if len(values) >= len(x):
        notes += (
            f"The model has {count(len(values), 'parameter')} but the data have only {len(x)} "
            f"distinct values of {rows.axis.name}, so it can pass through them all. It is "
            "untestable here: a small δ says nothing in its favour.",
        )
    if not converged:
        notes += ("The fit of the model's own parameters did not converge. Try another p0.",)
    if at_bound.any():
        names = listing([name for name, hit in zip(curve._names, at_bound, strict=True) if hit])
        notes += (f"The model's {names} reached a bound.",)
    return FittedCurve(
        notes, curve._function, tuple(zip(curve._names, values.tolist(), strict=True))
    )
