"""`ODE`: a `Curve` that is the solution of differential equations."""

import datetime
import inspect
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._text import count
from tgp_widgets._types import Floats
from tgp_widgets.data.dates import as_dates
from tgp_widgets.engine.curves.curve import Curve
from tgp_widgets.engine.curves.system import Solver, System
from tgp_widgets.formulas.declaration import Roles, declared, function_defaults
from tgp_widgets.formulas.signatures import is_number, signature_of, with_covariates


def _read_y0(given: Any) -> tuple[float | str, ...]:
    entries = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if isinstance(given, Mapping | set) or not entries:
        raise TypeError("y0 must be a list, with a number or a parameter's name for each state.")
    for entry in entries:
        if not (entry.isidentifier() if isinstance(entry, str) else is_number(entry)):
            raise ValueError(f"y0 holds {entry!r}, which is no number and no parameter's name.")
        if not (isinstance(entry, str) or np.isfinite(entry)):
            raise ValueError(f"y0 holds {entry}. To have an initial value fitted, give it a name.")
    return tuple(str(entry) if isinstance(entry, str) else float(entry) for entry in entries)


def _read_observed(given: Any, states: int) -> int | list[int]:
    listed = list(range(states)) if given is None else given
    listed = list(listed) if np.iterable(listed) else [listed]
    if not listed or not all(
        isinstance(entry, numbers.Integral) and is_number(entry) and -states <= int(entry) < states
        for entry in listed
    ):
        raise ValueError(
            f"observed must be a state's position from 0, or a list of them, not {given!r}. y0 has "
            f"{count(states, 'state')}."
        )
    positions = [int(entry) % states for entry in listed]
    return positions if len(positions) > 1 else positions[0]


def _read_t0(given: Any) -> float | pd.Timestamp | None:
    if given is None:
        return None
    if is_number(given) and not isinstance(given, np.timedelta64) and np.isfinite(given):
        return float(given)
    dates = as_dates(pd.Series([given]), "t0")
    if dates is None or dates.hasnans:
        raise ValueError(f"t0 must be a finite number, in the unit of x, or a date, not {given!r}.")
    return dates[0]


def _read_breaks(given: Any) -> tuple[float, ...]:
    times = [] if given is None else list(given) if np.iterable(given) else [given]
    for time in times:
        if not (is_number(time) and np.isfinite(time)):
            raise ValueError(
                f"breaks must be finite numbers, in the unit of x or in days from t0, not {time!r}."
            )
    return tuple(sorted(map(float, times)))


def _check_rhs(rhs: Any) -> None:
    if not callable(rhs):
        raise TypeError(f"ODE needs a function first, not a {type(rhs).__name__}.")
    if inspect.isfunction(rhs) and list(inspect.signature(rhs).parameters)[1:2] in (
        ["t"],
        ["time"],
    ):
        raise ValueError(
            "rhs takes the time second, as for odeint. Write it as for solve_ivp: "
            "rhs(t, y, *parameters)."
        )


def _parameters(
    rhs: Any, initial: list[str], p0: Any, by_name: tuple[Any, ...], roles: Roles
) -> tuple[dict[str, Any], int, Any]:
    """Return the defaults of all the parameters, how many of them rhs takes, and p0."""
    starts = p0
    if p0 is not None and not isinstance(p0, Mapping) and not roles.fixed:
        taken = list(inspect.signature(rhs).parameters)[2:]
        others = [name for name in initial if name not in taken]
        starts = np.ravel(p0)[: max(np.size(p0) - len(others), 0)]
    try:
        defaults, named = function_defaults(rhs, ("t", "y"), starts, by_name, roles, initial)
    except ValueError as error:
        if starts is p0 or len(starts) == np.size(p0):
            raise
        raise ValueError(
            f"p0 has {count(np.size(p0), 'value')}, but needs one for each parameter of rhs, and "
            "then one for each name in y0. Give it as a dict by name."
        ) from error
    every = defaults | {name: defaults.get(name) for name in initial}
    return every, len(defaults), named if starts is p0 else p0


class ODE(Curve):
    """A `Curve` that solves differential equations, stiff or not. x is the time.

    The solver is SciPy's LSODA. A solve fails if `rhs` raises or returns NaN or complex slopes, if
    the solution blows up, or if it takes too many steps; the curve is NaN from there on. So a state
    that runs out under a root needs `np.maximum(y, 0)`. A system that decays fast is unstable
    backwards, so put its t0 at or before the first row. One that oscillates needs a `p0` with
    about the right period.

    Args:
        rhs: `rhs(t, y, *parameters)`, the slope of each state, as for SciPy's `solve_ivp`.
        y0: The states at t0. Each is a number, or the name of a parameter, which is then fitted.
        p0: Starting values, as for a `Curve`. In a list, the names in y0 come last.
        t0: The time of y0. Rows may lie on either side of it. None is 0 or, where x holds dates,
            the earliest of them. For dates and durations, t and `breaks` are days since t0, and
            rates are per day. For x in calendar years, give the first year.
        observed: The position of the state that y measures, or a list of them. None is all.
        bounds: As for a `Curve`.
        priors: As for a `Curve`.
        breaks: Times at which `rhs` jumps, as where a dose starts. Jumps are found without it,
            except those of a pulse that is shorter than 1/10,000 of the time solved for.
        by: As for a `Curve`. Each level is solved on its own.
        covariates: Columns that `rhs` gets as keywords, or that y0 names. Each is one number
            during a solve, and each combination of them is solved on its own.
        fixed: As for a `Curve`.
        random: As for a `Curve`.

    Example:
        >>> def cooling(t, y, rate, room):
        ...     return -rate * (y - room)
        >>> model = tgp.ODE(cooling, y0=["start"], p0={"rate": 0.1, "room": 15, "start": 80})
        >>> fitted = model.fit(x=[0, 5, 10, 20, 40], y=[90.2, 62.3, 45.9, 29.4, 21.3])
        >>> round(fitted.params["room"])
        20
    """

    def __init__(
        self,
        rhs: Callable[..., Any],
        y0: Sequence[float | str] | Floats | float | str,
        p0: Sequence[float] | Mapping[str, float] | Floats | None = None,
        t0: float | str | datetime.date | np.datetime64 | None = None,
        observed: int | Sequence[int] | None = None,
        bounds: tuple[Any, Any] | Mapping[str, tuple[float | None, float | None]] | None = None,
        priors: Mapping[str, Any] | None = None,
        breaks: Sequence[float] | Floats | float | None = None,
        *,
        by: Mapping[str, str] | None = None,
        covariates: Sequence[str] | str | None = None,
        fixed: Mapping[str, float] | None = None,
        random: Sequence[str] | Mapping[str, str] | str | None = None,
    ) -> None:
        _check_rhs(rhs)
        roles = Roles.read(by, covariates, fixed, random)
        start = _read_t0(t0)
        states = _read_y0(y0)
        names = dict.fromkeys(state for state in states if isinstance(state, str))
        initial = [name for name in names if name not in roles.covariates]
        keywords = tuple(
            name
            for name in roles.covariates
            if name not in names or name in signature_of(rhs).parameters
        )
        rhs = with_covariates(rhs, keywords, leading=2)
        is_named = isinstance(p0, pd.Series) and p0.index.inferred_type == "string"
        starts = dict(p0) if is_named or isinstance(p0, Mapping) else p0  # type: ignore[arg-type]
        defaults, taken, starts = _parameters(rhs, initial, starts, (bounds, priors), roles)
        positions = _read_observed(observed, len(states))
        times = _read_breaks(breaks)
        system = System(rhs, states, start, positions, list(defaults), taken, times, keywords)
        self._declaration = declared(Solver(system), defaults, starts, bounds, priors, roles)
