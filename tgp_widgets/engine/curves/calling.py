"""Call the user's model or envelope as a function of the engine's x, and check what comes back.

A function gets a plain array if it can take one. Failing that it gets x with its unit, labels as
numbers, or one row at a time. A model of several outputs is read one column at a time.
"""

import contextlib
import inspect
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from tgp_widgets._errors import ModelError
from tgp_widgets._memo import Memo
from tgp_widgets._text import count, listing
from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.inputs import is_unnamed
from tgp_widgets.data.outputs import output_meant
from tgp_widgets.data.units import PURE_NUMBER, Unit, UnitMismatch, convert, filled, unwrap
from tgp_widgets.engine.curves.own_error import (
    Borrowed,
    Covariance,
    borrowed_fit,
    of_regressor,
    returns_covariance,
)
from tgp_widgets.engine.numerics.tensors import array, runs, tensor, thinned
from tgp_widgets.formulas.binding import BoundCurve

# Set by whoever wants to see a model that hangs: when each call under way began.
CALLS: ContextVar[list[float]] = ContextVar("calls")

_PROBES = 40  # rows on which a result in whole numbers is checked
_ROWS_AT_ONCE = 5_000  # between checkpoints, for a function that takes one at a time

Result = tuple[Any, Unit | None]  # an array, with NaN where it was masked, and its unit


class UnsuitableInput(ModelError):
    """A refusal by one of the package's own functions, whose message needs no added hint."""


class _Raised(ModelError):
    """The error for a function that raised for one form of x, and may take another."""


@dataclass(frozen=True, eq=False)
class _Caller:
    function: Callable[[Any], Any]
    axis: Axis
    role: str

    @property
    def _advice(self) -> str:
        axis = self.axis
        if axis.is_table:
            lookups = listing([f"x[{name!r}]" for name in axis.inputs])
            cause = "is categorical" if axis.categorical else f"holds {axis.timed[0].kind}"
            return f"a DataFrame, because an input {cause}; take its columns as {lookups}"
        if axis.inputs:
            return (
                f"an array of shape (n, {len(axis.inputs)}); its columns are {axis.name}, so take "
                "them as x[:, 0], x[:, 1] and so on"
            )
        return f"an array of {axis.kind} or, failing that, with one at a time"

    def _call(self, function: Callable[[Any], Any], given: Any) -> Result:
        calls = CALLS.get([])
        calls.append(time.monotonic())
        try:
            with np.errstate(all="ignore"):
                result = function(given)
        except UnsuitableInput:
            raise
        except Exception as error:
            raise _Raised(
                f"{self.role} raised {type(error).__name__}: {error}. It is called with "
                f"{self._advice}."
            ) from error
        finally:
            calls.pop()
        if result is None:
            raise TypeError(f"{self.role} returned None, but must return real numbers.")
        values, unit = unwrap(result, self.role)
        if isinstance(result, list | tuple):
            values = np.array([np.nan if value is None else value for value in values.tolist()])
        return filled(values), unit

    def _plain(self, x: Floats) -> Result:
        return self._call(self.function, self.axis.to_user(x))

    def _with_unit(self, x: Floats, unit: Unit) -> Result:
        return self._call(self.function, unit.attached(self.axis.to_numbers(x).copy()))

    def _by_row(self, x: Floats) -> Result:
        def each(given: Any) -> list[Any]:
            rows = (row for _, row in given.iterrows()) if self.axis.is_table else given
            return [self.function(row) for row in rows]

        parts = [self._call(each, self.axis.to_user(x[run])) for run in runs(len(x), _ROWS_AT_ONCE)]
        return np.concatenate([values for values, _ in parts]), parts[0][1]

    @property
    def _quantity_unit(self) -> Unit | None:
        """The unit of x, if it can be attached to an array."""
        unit = self.axis.x_unit
        return unit if unit and unit.quantity and not self.axis.is_table else None

    def _other_forms(self, x: Floats) -> Iterator[Callable[[], Result]]:
        """Yield the calls to try, for a function that refused the usual form of x."""
        if unit := self._quantity_unit:
            # A formula with constants such as 2 km/s works only if x has its unit too.
            yield lambda: self._with_unit(x, unit)
        if self.axis.categorical and not self.axis.timed:
            # Labels such as 1 and 2, or true and false, suit a function that takes an array.
            by_input = zip(self.axis.parts, self.axis.to_numbers(x).T, strict=True)
            columns = [
                part.levels.as_numbers(own) if part.levels else own for part, own in by_input
            ]
            numeric = [column for column in columns if column is not None]
            if len(numeric) == len(columns):
                yield lambda: self._call(self.function, np.column_stack(numeric))
        if len(x):
            yield lambda: self._by_row(x)

    def _in_another_form(self, x: Floats, first: _Raised) -> Result:
        failures = [first]
        for call in self._other_forms(x):
            try:
                return call()
            except _Raised as failure:
                failures.append(failure)
        if self.axis.inputs:
            raise first from first.__cause__
        # With its unit, or one row at a time, it got as far as its real mistake.
        told = failures[min(1, len(failures) - 1)]
        if not self._quantity_unit and isinstance(
            told.__cause__, TypeError | LookupError | AttributeError
        ):
            told = first
        raise told from told.__cause__

    def _untruncated(self, x: Floats, values: Any) -> Any:
        """Return the values, evaluated again row by row if they were truncated to integers.

        np.vectorize keeps the type of its first result, so a 0 there cuts all to integers.
        """
        if values.dtype.kind not in "iub" or values.shape != (len(x),):
            return values
        with contextlib.suppress(_Raised):
            probes = np.concatenate([thinned(x, _PROBES), x[-1:]])
            if any(self._plain(row[None])[0].dtype.kind == "f" for row in probes):
                return np.concatenate([self._plain(row[None])[0] for row in x])
        return values

    def _check_angle(self, x: Floats, unit: Unit, plain: Any) -> None:
        """Refuse a function whose result depends on whether an angle x comes with its unit.

        np.sin(x) and np.sin(x * np.pi / 180) both run, but only one form of x suits each.
        """
        with contextlib.suppress(_Raised, UnitMismatch):
            values, result_unit = self._with_unit(x, unit)
            if result_unit and result_unit.shares_a_symbol_with(unit):
                return  # it treats x as a plain number
            other = self._in_unit_of_y((values, result_unit), is_plain_allowed=True)
            if np.shape(other) == np.shape(plain) and not np.allclose(other, plain, equal_nan=True):
                raise UnsuitableInput(
                    f"{self.role} gives one result for {self.axis.name} in {unit.label}, and "
                    "another for the same as plain numbers. If it takes radians, as np.sin(x) "
                    "does, give x in radians. If it converts x itself, give x as plain numbers."
                )

    def _in_unit_of_y(self, result: Result, is_plain_allowed: bool = False) -> Any:
        (values, unit), what = result, f"What {self.role} returned"
        if unit is None:
            return values
        if unit.is_ratio and (self.axis.y_unit is None or is_plain_allowed):
            return convert(values, unit, PURE_NUMBER, what)
        if self.axis.y_unit is None and self._is_unreduced(unit):
            raise UnitMismatch(
                f"{what} is in {unit.label}, and y has no unit to convert that to. Give y its "
                "unit, or return plain numbers."
            )
        return convert(values, unit, self.axis.y_unit, what)

    def _is_unreduced(self, unit: Unit) -> bool:
        """Return whether a result such as m·ms/s holds a factor that x's unit should cancel."""
        if quantity_unit := self._quantity_unit:
            return (
                unit.shares_a_symbol_with(quantity_unit)
                and not unit.symbols <= quantity_unit.symbols
            )
        return any(unit and unit.quantity for unit in self.axis.units)

    def _with_constants(self, x: Floats, plain: Result, unit: Unit) -> Any:
        """Return the result in the unit of y, calling again with x's unit attached if need be.

        The plain result has a unit, so the formula has constants with units, and may need x's.
        """
        if self.axis.y_unit is not None:
            with contextlib.suppress(UnitMismatch):
                return self._in_unit_of_y(plain)
        try:
            return self._in_unit_of_y(self._with_unit(x, unit))
        except _Raised:
            return self._in_unit_of_y(plain)

    def __call__(self, x: Floats) -> Any:
        try:
            values, result_unit = self._plain(x)
        except _Raised as first:
            return self._in_unit_of_y(self._in_another_form(x, first))
        plain = (self._untruncated(x, values), result_unit)
        unit = self._quantity_unit
        if unit is None:
            return self._in_unit_of_y(plain)
        answer = self._with_constants(x, plain, unit) if result_unit else plain[0]
        if unit.is_angle:
            self._check_angle(x, unit, answer)
        return answer


def call_for_numbers(function: Callable[..., Any], x: Floats, axis: Axis, role: str) -> Floats:
    """Return one float64 for each x, in the unit of y. It may be NaN."""
    if isinstance(function, BoundCurve):
        return function(x, axis, partial(call_for_numbers, role=role))
    x, axis = axis.inputs.named_part(x), axis.named
    values = _Caller(function, axis, role)(x)
    if values.dtype.kind not in "fiub":
        raise TypeError(
            f"{role} returned values of type {values.dtype}, but must return real numbers."
        )
    if values.shape not in ((), (len(x),), (len(x), 1)):
        message = (
            f"{role} returned shape {values.shape} for x of shape {x.shape}. It must return "
            f"one value for each {'row of x' if axis.inputs else 'x'}, or a single constant."
        )
        if values.ndim == 2 and len(values) == len(x) and not axis.inputs:
            message += " For a tgp.ODE, say which state y measures, as in observed=0."
        raise ModelError(message)
    return np.broadcast_to(values.reshape(-1), len(x)).astype(np.float64)


def _required(function: Callable[..., Any]) -> list[str]:
    """Return the names of the function's required arguments.

    It does not look through a decorator, which may supply some of them.
    """
    parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
    is_variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return [p.name for p in parameters if p.default is p.empty and p.kind not in is_variadic]


def _is_lmfit_result(source: Any) -> bool:
    return hasattr(source, "userkws") and hasattr(source, "eval")


def _each_input(x: Any, axis: Axis) -> Any:
    if isinstance(x, pd.DataFrame):
        return [values.to_numpy() for _, values in x.items()]
    return x.T if axis.inputs else [x]


def _lmfit_values(result: Any, x: Any, axis: Axis) -> Any:
    """Evaluate an lmfit result, matching its independent variables by name, or else in order."""
    names = [name for name in result.model.independent_vars if np.ndim(result.userkws.get(name))]
    order = axis.inputs if set(names) == set(axis.inputs) else names
    return result.eval(**dict(zip(order, _each_input(x, axis), strict=True)))


@dataclass(frozen=True, eq=False)
class Model:
    """M as a function of the engine's x. With one input, it sees each x once and in order."""

    source: Any
    axis: Axis
    guard: tuple[float, float] = (-np.inf, np.inf)
    shortcut: Callable[..., Any] | None = None  # a quicker way to call the source

    def __post_init__(self) -> None:
        if hasattr(self.source, "predict") or _is_lmfit_result(self.source):
            return
        if not callable(self.source):
            raise TypeError(
                "model must be a function of x, an object with a predict method, or a tgp.Curve, "
                f"not a {type(self.source).__name__}. For a constant c, use lambda x: c."
            )
        if inspect.isfunction(self.source) and len(needed := _required(self.source)) > 1:
            inputs = ""
            if self.axis.is_table:
                inputs = f" All the inputs come in one DataFrame: x[{self.axis.inputs[0]!r}]."
            elif self.axis.inputs:
                inputs = " All the inputs come in one array: x[:, 0], x[:, 1]."
            raise ValueError(
                f"model takes {listing(needed)}, but is called with x alone.{inputs} To have "
                "parameters fitted, give tgp.Curve(function, p0=[...])."
            )

    @cached_property
    def _borrowed(self) -> Borrowed | None:
        return borrowed_fit(self.source, self.axis)

    def own_error(self, output: str, column: int) -> Covariance | None:
        """Return the covariance of one output's error, if the source is a fit or a regressor."""
        if self._borrowed:
            return self._borrowed.own_error(output)
        if not returns_covariance(self.source):
            return None
        return partial(of_regressor, self._with_covariance, column)

    def _with_covariance(self, x: Floats) -> Any:
        return self.predict(self.axis.to_user(x), return_cov=True)

    def predict(self, x: Any, **keywords: Any) -> Any:
        if self._borrowed:
            return self._borrowed(x)
        if _is_lmfit_result(self.source):
            return _lmfit_values(self.source, x, self.axis)
        if self.shortcut or not hasattr(self.source, "predict"):
            return (self.shortcut or self.source)(x)
        # scikit-learn and statsmodels formulas look their inputs up by name.
        input_names = [part.name for part in self.axis.parts]
        names = getattr(self.source, "feature_names_in_", None)
        if names is None and getattr(getattr(self.source, "model", None), "formula", None):
            names = input_names
        if names is None:
            return self.source.predict(np.asarray(x).reshape(len(x), -1), **keywords)
        if not self.axis.inputs:
            return self.source.predict(pd.DataFrame({names[0]: x}), **keywords)
        table = pd.DataFrame(x).set_axis(
            list(names) if is_unnamed(input_names) else input_names, axis=1
        )
        return self.source.predict(table[list(names)], **keywords)

    @property
    def _function(self) -> Callable[..., Any]:
        function = self.shortcut or self.source
        return function if isinstance(function, BoundCurve) else self.predict

    def where_defined(self, x: Floats) -> Floats:
        """Return M at x, with NaN where the model has no finite value."""
        distinct = x
        position = np.arange(len(x))
        if x.ndim == 1 and not (x[1:] > x[:-1]).all():
            distinct, position = np.unique(x, return_inverse=True)
        values = call_for_numbers(self._function, distinct, self.axis, "model")
        return np.where(np.isfinite(values), values.clip(*self.guard), np.nan)[position]

    def __call__(self, x: Floats) -> Floats:
        values = self.where_defined(x)
        if np.isnan(values).any():
            if isinstance(self._function, BoundCurve):
                self._function.binding.require_fitted(x)
            where = self.axis.locate(x, np.argmax(np.isnan(values)))
            raise ModelError(
                f"model returned NaN or infinity at {where}. Make it finite "
                "there, or leave out those x."
            )
        return values

    def check_pointwise(self, x: Floats) -> None:
        """Refuse a model whose value at one x depends on the others, or on chance.

        A model such as x / x.max() would mean something else on every grid.
        """
        values = self(x)
        middle = slice(len(x) // 3, 2 * len(x) // 3)
        tolerance = 1e-3 * np.ptp(values) + 1e-6 * np.abs(values).max()
        if np.abs(self(x[middle]) - values[middle]).max() > tolerance:
            raise ValueError(
                "model gives different values at the same x from one call to the next. It must "
                "not be random, nor use the other x in the array (x.mean(), x[0]); put such "
                "numbers in as constants."
            )


class OutputColumn:
    """A function that picks one output's column from a model's result.

    The model may return an (n, k) array, a tuple, a table by name, or one constant.
    """

    def __init__(
        self, function: Callable[..., Any], names: Sequence[str], index: int, role: str = "model"
    ) -> None:
        self._function = function
        self._names = names
        self._index = index
        self._role = role
        self.__name__ = str(getattr(function, "__name__", "curve"))

    def _refusal(self, found: str, size: int) -> UnsuitableInput:
        names = self._names
        return UnsuitableInput(
            f"{self._role} returned {found} for {count(size, 'x', 'x')}, but y has "
            f"{count(len(names), 'output')}. It must return shape {size, len(names)}, with columns "
            f"for {listing(names)}, as np.column_stack gives."
        )

    def __call__(self, x: Any, *parameters: Any) -> Any:
        result = self._function(x, *parameters)
        size = len(self._names)
        if np.ndim(x) == 0:  # one x at a time, for a function that takes no array
            x = [x]
            result = [result] if np.ndim(result) == 1 else result
        if isinstance(result, pd.DataFrame) and isinstance(result.columns, pd.RangeIndex):
            result = result.to_numpy()
        if isinstance(result, Mapping | pd.DataFrame):
            by_name = {output_meant(name, self._names): result[name] for name in result}
            if not set(self._names) <= set(by_name):
                raise self._refusal(f"the columns {listing(list(by_name))}", len(x))
            return by_name[self._names[self._index]]
        if isinstance(result, tuple):
            if len(result) != size:
                raise self._refusal(f"a tuple of {len(result)}", len(x))
            return result[self._index]
        result = np.asarray(result) if isinstance(result, list) else result
        shape = tuple(np.shape(result))
        if shape == () or (size == 1 and len(shape) == 1):
            return result
        if shape != (len(x), size):
            raise self._refusal(f"shape {shape}", len(x))
        return result[:, self._index]


_MAX_KEPT = 20_000  # numbers in one x


def check_envelope(function: Any) -> None:
    if function is not None and not callable(function):
        raise TypeError(
            f"envelope must be a function of x, such as lambda x: x**2, not a "
            f"{type(function).__name__}. It is also needed between and beyond the rows."
        )


def envelope_values(function: Callable[[Any], Any], x: Floats, axis: Axis) -> Floats:
    """Return the envelope at x, with NaN where it has no finite value.

    Like the model, it sees each x of one input once.
    """
    distinct, position = np.unique(x, return_inverse=True) if x.ndim == 1 else (x, slice(None))
    values = call_for_numbers(function, distinct, replace(axis, y_unit=None), "envelope")
    return np.where(np.isfinite(values), values, np.nan)[position]


class Envelope:
    """The user's envelope on the engine's x, scaled to a root mean square of 1 over `seen`."""

    def __init__(self, function: Any, axis: Axis, seen: Floats) -> None:
        check_envelope(function)
        self._function = function
        self._axis = axis
        self._scale = 1.0
        self._known = Memo[Tensor](16)
        values = self.at(seen)
        if not (largest := float(np.abs(values).max())):
            raise ValueError(
                "envelope is zero at every training x, so the data could show no discrepancy. "
                "Make it zero only where the model is known to be right."
            )
        some = thinned(seen, 5_000)
        middle = slice(len(some) // 3, 2 * len(some) // 3 + 1)
        if np.abs(self.at(some[middle]) - self.at(some)[middle]).max() > 1e-9 * largest:
            raise ValueError(
                "envelope gives different values at the same x from one call to the next. It must "
                "not be random, nor use the other x in the array (x.max(), x[0]). It needs no "
                "scaling, and other such numbers can go in as constants."
            )
        self._scale = largest * float(np.sqrt(np.mean((values / largest) ** 2)))

    def where_defined(self, x: Floats) -> Floats:
        return envelope_values(self._function, x, self._axis) / self._scale

    def at(self, x: Floats) -> Floats:
        values = self.where_defined(x)
        if np.isnan(values).any():
            where = self._axis.locate(x, np.argmax(np.isnan(values)))
            raise ValueError(f"envelope returned NaN or infinity at {where}. Make it finite there.")
        return values

    def __call__(self, x: Tensor) -> Tensor:
        points = array(x) if self._axis.inputs else array(x).reshape(-1)
        if not 0 < points.size <= _MAX_KEPT:
            return tensor(self.at(points) if points.size else [])
        return self._known.get(points.tobytes(), lambda: tensor(self.at(points)))
