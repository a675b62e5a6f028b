"""Checked rows: what the engine is allowed to assume about its input."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tgp_widgets._text import count, listing
from tgp_widgets._types import Floats, Indices, Mask
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.columns import (
    as_series,
    column,
    describe,
    lists_columns,
    numbers,
    require_equal_lengths,
    row_label,
)
from tgp_widgets.data.components import Component
from tgp_widgets.data.dates import look_like_packed_dates

MIN_ROWS = 3
MAX_ROWS = 2_000_000
MAX_DISTINCT_X = 5_000


SIZES = ("trials", "exposure")  # y has mean size·f


@dataclass(frozen=True, eq=False)
class Observations:
    """Finite float64 rows. `per_row` holds what else a likelihood needs, such as error bars."""

    x: Floats  # (n,), or with a component (n, its inputs)
    y: Floats
    covariates: Floats  # (n, a component's covariates)
    axis: Axis
    y_name: str
    positions: Indices  # among the rows that the user gave
    labels: pd.Index | None  # of those rows
    per_row: Mapping[str, Floats]
    component: Component | None
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.y)

    @property
    def size(self) -> Floats:
        return next((self.per_row[n] for n in SIZES if n in self.per_row), np.ones(len(self)))

    @property
    def rate(self) -> Floats:
        """y on the scale of its mean: a proportion for binomial counts."""
        return self.y / self.size

    @property
    def f_name(self) -> str:
        if self.component:
            return self.component._f_name
        per = [name.removesuffix("s") for name in SIZES if name in self.per_row]
        return " per ".join([self.y_name, *per])

    def typical(self) -> dict[str, float]:
        """The median of each per-row quantity."""
        medians = {name: float(np.median(values)) for name, values in self.per_row.items()}
        return {name: float(round(v)) if name == "trials" else v for name, v in medians.items()}

    def locate(self, row: int) -> str:
        return "" if self.labels is None else f" in row {self.labels[self.positions[row]]}"

    def sites(self) -> tuple[Indices, Indices]:
        """Rows with the same inputs share a site: a row for each site, and each row's site."""
        keys = np.column_stack([self.x, self.covariates]) if self.component else self.x
        _, first, site = np.unique(
            keys, return_index=True, return_inverse=True, axis=0 if self.component else None
        )
        return first, site.reshape(-1)

    def order(self) -> Indices:
        """An order that does not depend on the user's."""
        return np.lexsort([self.y, *self.per_row.values(), self.sites()[1]])

    def take(self, rows: Indices | Mask) -> Self:
        return replace(
            self,
            x=self.x[rows],
            y=self.y[rows],
            covariates=self.covariates[rows],
            positions=self.positions[rows],
            per_row={name: values[rows] for name, values in self.per_row.items()},
        )

    def joined(self, other: Self) -> Self:
        return replace(
            self,
            x=np.concatenate([self.x, other.x]),
            y=np.append(self.y, other.y),
            covariates=np.concatenate([self.covariates, other.covariates]),
            positions=np.append(self.positions, other.positions),
            labels=None,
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
    component = x if isinstance(x, Component) else None
    if component:
        inputs = [column(table, name, "x") for name in component._inputs + component._covariates]
    else:
        inputs = [column(table, only_input(table, x), "x")]
    targets = column(table, y, "y")
    extras = {name: per_row_column(table, v, name, len(targets)) for name, v in per_row.items()}
    series = {"x": inputs[0], "y": targets, **extras}
    require_equal_lengths({describe(s, argument): len(s) for argument, s in series.items()})
    if len(targets) > MAX_ROWS:
        raise ValueError(
            f"There are {len(targets):,} rows; the limit is {MAX_ROWS:,}. Take a sample."
        )

    if component:
        axis = Axis(component._name)
        both = np.column_stack([numbers(s, "x") for s in inputs])
        size = len(component._inputs)
        at, covariates = component._tidy(both[:, :size], both[:, size:], inputs[0].index)
    else:
        axis = axis or Axis.of(inputs[0])
        at, covariates = axis.read(inputs[0]), np.empty((len(targets), 0))
    values = {name: numbers(s, name) for name, s in series.items() if name != "x"}
    for name, extra in extras.items():
        require_positive(values[name], extra, name)
    y_name = "y" if targets.name is None else str(targets.name)
    missing: list[tuple[str, Any]] = [
        (axis.name, np.isnan(np.column_stack([at, covariates])).any(axis=1)),
        (y_name, np.isnan(values["y"])),
        *((name, np.isnan(values[name])) for name in extras),
    ]
    complete = ~np.any([mask for _, mask in missing], axis=0)
    rows = Observations(
        x=at,
        y=values["y"],
        covariates=covariates,
        axis=axis,
        y_name=y_name,
        positions=np.arange(len(targets)),
        labels=targets.index,
        per_row={name: values[name] for name in extras},
        component=component,
        notes=(*_dropped_note(missing, complete), *_order_note(inputs[0], targets)),
    )
    return rows.take(complete)


def per_row_column(table: pd.DataFrame | None, value: Any, argument: str, size: int) -> pd.Series:
    """One number stands for every row."""
    if isinstance(value, str) or np.ndim(value) > 0:
        return column(table, value, argument)
    return pd.Series(np.repeat(as_series(value, argument).to_numpy(), size))


def require_positive(values: Floats, series: pd.Series, argument: str) -> None:
    bad = np.flatnonzero(values <= 0)
    if len(bad):
        raise ValueError(
            f"{describe(series, argument)} is {values[bad[0]]:g} in "
            f"{row_label(series, bad[0])}, but must be positive. Correct or drop that row."
        )


def only_input(table: pd.DataFrame | None, x: Any) -> Any:
    if not lists_columns(table, x):
        return x
    if len(x) > 1:
        raise ValueError(f"x lists {len(x)} columns, but only one input is supported. Choose one.")
    return x[0]


def _dropped_note(missing: list[tuple[str, Mask]], complete: Mask) -> list[str]:
    if complete.all():
        return []
    names = listing([name for name, mask in missing if mask.any()], "or")
    return [f"Dropped {count(int((~complete).sum()), 'row')} with a missing value in {names}."]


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
    if rows.component:
        sites = len(rows.sites()[0])
        if sites > MAX_DISTINCT_X:
            raise ValueError(
                f"x has {sites:,} distinct combinations of inputs; the limit is "
                f"{MAX_DISTINCT_X:,}. Take a sample, or fit each subject with tgp.fit_groups."
            )
        return ()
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
