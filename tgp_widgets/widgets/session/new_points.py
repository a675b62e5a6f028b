"""Held-out points that are placed by hand, typed in, or drawn from the user's truth."""

import functools
import inspect
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._notes import Note
from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis, days_since_1970
from tgp_widgets.data.columns import LARGEST
from tgp_widgets.data.dates import as_dates
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.per_row import PER_ROW, SIZES, SPREADS, is_x_error
from tgp_widgets.engine.curves.calling import OutputColumn, call_for_numbers
from tgp_widgets.widgets.session.rows import Rows

Size = float | str | None  # a new point's trials or exposure, as typed; None takes the median


def typed_number(text: str | float, name: str) -> float:
    """Return the number that was typed into the box of this name."""
    try:
        value = float(str(text).replace("−", "-"))
    except ValueError:
        # A comma may mark thousands or decimals.
        example = "without a comma: 10000 or 1.5" if "," in str(text) else "such as 1.5 or 2e-3"
        raise ValueError(f"The new point's {name} is {text!r}. Type a number, {example}.") from None
    if math.isnan(value) or abs(value) > LARGEST:
        raise ValueError(f"The new point's {name} is {text}. Type a number below {LARGEST:g}.")
    return value


def typed_x(text: str | float, axis: Axis) -> float:
    """Return the typed x in the engine's units.

    A time without a zone is on the clock of the data, summer time included.
    """
    if not (axis.is_time and isinstance(text, str)):
        return float(axis.from_numbers(np.array([typed_number(text, "x")]), "The new point")[0])
    dates = as_dates(pd.Series([text]), "The new point's x")
    if dates is None:
        raise ValueError(f"The new point's x is {text!r}. Type a date, such as 2001-12-31 14:00.")
    if dates.tz is None and axis.zone is not None:
        dates = dates.tz_localize(axis.zone, ambiguous="NaT", nonexistent="NaT")
        if dates.hasnans:
            raise ValueError(
                f"The clocks changed at {text}, so that time came twice or never. Add its offset, "
                "such as +01:00."
            )
    elif dates.tz is not None and axis.zone is None:
        raise ValueError("The data have no time zone. Type the new point's x without one.")
    return float(days_since_1970(dates)[0])


def size_name(rows: Observations) -> str | None:
    """Return "trials" or "exposure", whichever one output's rows have, or else None."""
    return next((name for name in SIZES if name in rows.per_row), None)


def new_sizes(rows: Observations, size: Size) -> dict[str, float]:
    """Return a new point's trials or exposure by that name, or nothing if the rows have none."""
    if (name := size_name(rows)) is None:
        return {}
    if size is None:
        return {name: rows.typical()[name]}
    if (size := typed_number(size, name)) <= 0:
        raise ValueError(f"The {name} of a new point must be a positive number.")
    return {name: size}


def _blank_points(rows: Observations, x: Floats, size: Size) -> Observations:
    """Return points at x that are like one output's rows, but have no y yet."""
    if rows.component:
        raise ValueError("A component's rows cannot be placed by hand. Use add_held_out.")
    quantities = rows.typical() | new_sizes(rows, size)
    notes = [
        Note("median_spread", f"New points take the median {name} of the data.")
        for name in quantities
        if name in SPREADS or is_x_error(name)
    ]
    if not np.isfinite(x).all():
        raise ValueError("A point needs a number for x and for y.")
    return replace(
        rows,
        x=x.clip(rows.axis.least),
        y=np.full(len(x), np.nan),
        covariates=np.empty((len(x), 0)),
        positions=np.arange(len(x)),
        labels=None,
        per_row={name: np.full(len(x), float(value)) for name, value in quantities.items()},
        notes=tuple(notes),
        ties=None if rows.ties is None else rows.ties.untied(len(x)),
    )


def _replaying(truth: Callable[[Any], Any], results: dict[object, Any]) -> Callable[[Any], Any]:
    """Return the truth as a function that repeats the `results` of another output's calls.

    The outputs of one measurement may share their noise, so all must come from the same call. A
    truth that takes no array is called once for each x, so the calls are told apart by count.
    """
    calls = Counter[tuple[int, ...]]()

    def call(x: Any) -> Any:
        shape = np.shape(x)
        key = shape, calls[shape]
        if key not in results:
            results[key] = truth(x)
        calls[shape] += 1
        return results[key]

    return call


class NewPoints:
    """A maker of points: a placed one is of one output, and a simulated one of them all."""

    def __init__(self, rows: Rows, truth: Callable[..., Any] | None) -> None:
        self._rows = rows
        self.truth = truth
        self._sizes_taken = set[str]()  # the truth's keywords
        if truth is None:
            return
        if rows.component:
            raise ValueError(
                "truth simulates y at one x, which a component's rows do not have. Simulate a "
                "table, and pass it as held_out."
            )
        if not callable(truth):
            raise TypeError(f"truth must be a function of x, not a {type(truth).__name__}.")
        for of_output in rows.by_output().values():
            if (name := size_name(of_output)) is None:
                continue
            if name in inspect.signature(truth).parameters:
                self._sizes_taken.add(name)
            elif np.ptp(of_output.size):
                raise ValueError(f"truth must take the {name}, which vary: truth(x, {name}).")

    def at(self, output: str, x: Floats, size: Size) -> Rows:
        """Return points of one output at x, with no y yet."""
        return self._rows.like({output: _blank_points(self._rows.of(output), x, size)})

    def require_usable(self, output: str, size: Size) -> None:
        """Refuse a size that the truth cannot be told, since the forecast was made for it."""
        rows = self._rows.of(output)
        name = size_name(rows)
        if name is None or size is None or name in self._sizes_taken:
            return
        if typed_number(size, name) != rows.typical()[name]:
            raise ValueError(
                f"Your truth does not take the {name}, so it can measure only with the data's "
                f"{rows.typical()[name]:g}. Type that, or give truth(x, {name})."
            )

    def simulate(self, output: str, x: Floats, size: Size) -> Rows:
        """Return the truth's observations of every output at x. `size` was typed for `output`."""
        if self.truth is None:
            raise ValueError("Drawing observations needs explore(..., truth=function).")
        rows = self._rows
        # The truth gets one value of each size, so outputs that have it must share that value.
        sizes: dict[str, float] = {}
        for name in (output, *rows.outputs):
            if size_name(rows.of(name)) in self._sizes_taken:
                sizes = new_sizes(rows.of(name), size if name == output else None) | sizes
        keywords = {
            name: np.full(len(x), value, dtype=int if PER_ROW[name].is_whole else float)
            for name, value in sizes.items()
        }
        truth = functools.partial(self.truth, **keywords)
        results: dict[object, Any] = {}
        cells = {}
        for index, name in enumerate(rows.outputs):
            points = _blank_points(rows.of(name), x, sizes.get(size_name(rows.of(name)) or ""))
            column = _replaying(truth, results)
            if rows.names:
                column = OutputColumn(column, rows.names, index, "truth")
            y = call_for_numbers(column, points.x, points.axis, "truth")
            if not np.isfinite(y).all():
                raise ValueError("truth returned NaN or infinity. Make it finite at these x.")
            cells[name] = replace(points, y=y)
        return rows.like(cells)
