"""Checked rows: what the engine is allowed to assume about its input."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tgp_widgets._text import count, listing
from tgp_widgets._types import Floats, Indices, Mask
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.columns import (
    column,
    describe,
    numbers,
    require_equal_lengths,
    row_label,
)
from tgp_widgets.data.dates import look_like_packed_dates

MIN_ROWS = 3
MAX_ROWS = 2_000_000
MAX_DISTINCT_X = 5_000


@dataclass(frozen=True, eq=False)
class Observations:
    """Finite float64 rows. `per_row` holds what else a likelihood needs, such as error bars."""

    x: Floats
    y: Floats
    axis: Axis
    y_name: str
    positions: Indices  # among the rows that the user gave
    per_row: Mapping[str, Floats] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Indices | Mask) -> Self:
        return replace(
            self,
            x=self.x[rows],
            y=self.y[rows],
            positions=self.positions[rows],
            per_row={name: values[rows] for name, values in self.per_row.items()},
        )

    def joined(self, other: Self) -> Self:
        return replace(
            self,
            x=np.append(self.x, other.x),
            y=np.append(self.y, other.y),
            positions=np.append(self.positions, other.positions),
            per_row={name: np.append(v, other.per_row[name]) for name, v in self.per_row.items()},
            notes=tuple(dict.fromkeys(self.notes + other.notes)),
        )


def read_observations(
    table: pd.DataFrame | None,
    x: Any,
    y: Any,
    per_row: Mapping[str, Any],
    axis: Axis | None = None,
) -> Observations:
    """Rows are matched by position, and those with a missing value are dropped."""
    given = {"x": only_input(table, x), "y": y, **per_row}
    series = {argument: column(table, value, argument) for argument, value in given.items()}
    require_equal_lengths({describe(s, argument): len(s) for argument, s in series.items()})
    if len(series["y"]) > MAX_ROWS:
        raise ValueError(
            f"There are {len(series['y']):,} rows; the limit is {MAX_ROWS:,}. Take a sample."
        )
    axis = axis or Axis.of(series["x"])
    values = {
        argument: axis.read(s) if argument == "x" else numbers(s, argument)
        for argument, s in series.items()
    }
    for argument in per_row:
        require_positive(values[argument], series[argument], argument)
    complete = ~np.isnan(np.array(list(values.values()))).any(axis=0)
    return Observations(
        x=values["x"][complete],
        y=values["y"][complete],
        axis=axis,
        y_name="y" if series["y"].name is None else str(series["y"].name),
        positions=np.flatnonzero(complete),
        per_row={argument: values[argument][complete] for argument in per_row},
        notes=(*_dropped_note(values, series, complete), *_order_note(series["x"], series["y"])),
    )


def require_positive(values: Floats, series: pd.Series, argument: str) -> None:
    bad = np.flatnonzero(values <= 0)
    if len(bad):
        raise ValueError(
            f"{describe(series, argument)} is {values[bad[0]]:g} in "
            f"{row_label(series, bad[0])}, but must be positive. Correct or drop that row."
        )


def only_input(table: pd.DataFrame | None, x: Any) -> Any:
    if table is None or not isinstance(x, list) or not x:
        return x
    if not all(isinstance(name, str) and name in table.columns for name in x):
        return x
    if len(x) > 1:
        raise ValueError(f"x lists {len(x)} columns, but only one input is supported. Choose one.")
    return x[0]


def _dropped_note(
    values: Mapping[str, Floats], series: Mapping[str, pd.Series], complete: Mask
) -> list[str]:
    if complete.all():
        return []
    names = [
        argument if series[argument].name is None else str(series[argument].name)
        for argument in values
        if np.isnan(values[argument]).any()
    ]
    dropped = count(int((~complete).sum()), "row")
    return [f"Dropped {dropped} with a missing value in {listing(names, 'or')}."]


def _order_note(x: pd.Series, y: pd.Series) -> list[str]:
    unlabelled = any(s.index.equals(pd.RangeIndex(len(s))) and s.name is None for s in (x, y))
    if unlabelled or x.index.equals(y.index) or not x.index.isin(y.index).all():
        return []
    return ["x and y list the same index in different orders. They were paired by position."]


def check_trainable(rows: Observations) -> tuple[str, ...]:
    """Refuse rows from which no discrepancy can be learnt; return notes on doubtful ones."""
    if len(rows) < MIN_ROWS:
        raise ValueError(
            f"Too few rows: {len(rows)} complete, and a fit needs at least {MIN_ROWS}. "
            + " ".join(rows.notes)
        )
    name, distinct = rows.axis.name, np.unique(rows.x)
    if len(distinct) == 1:
        raise ValueError(
            f"x ({name}) is constant: every row has {rows.axis.format(distinct[0], 0)}. "
            "Choose an input that varies."
        )
    if len(distinct) > MAX_DISTINCT_X:
        raise ValueError(
            f"x ({name}) has {len(distinct):,} distinct values in {len(rows):,} rows; the limit "
            f"is {MAX_DISTINCT_X:,}. Round x, since repeats cost nothing, or take a sample."
        )
    if rows.axis.is_time and np.median(np.diff(distinct)) * 86_400 < 1e-4:
        raise ValueError(
            f"x ({name}) has times less than 0.1 ms apart, which dates cannot resolve here. "
            "Give x as a number, such as seconds from the start."
        )
    if not rows.axis.is_time and look_like_packed_dates(distinct):
        return (
            f"{name} looks like dates written YYYYMMDD, but was used as plain numbers. If so, "
            "convert it: pd.to_datetime(column, format='%Y%m%d').",
        )
    return ()
