"""Checked rows: what the engine is allowed to assume about its input."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from tgp_widgets._notes import Note, Notes
from tgp_widgets._text import count, labelled, listing
from tgp_widgets._types import Floats, Indices, Mask
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.columns import (
    as_series,
    column,
    describe,
    numbers,
    renamed,
    require_equal_lengths,
    row_label,
    unit_of,
)
from tgp_widgets.data.components import Combination, Component, combination_of
from tgp_widgets.data.dates import look_like_packed_dates
from tgp_widgets.data.headers import require_distinct
from tgp_widgets.data.inputs import axis_of, input_columns, read_columns
from tgp_widgets.data.per_row import PER_ROW, SIZES, SPREADS
from tgp_widgets.data.spacing import Spacing
from tgp_widgets.data.units import Unit, label_of

MIN_ROWS = 3
MAX_ROWS = 5_000_000
MAX_JOINT = 5_000  # points in one dense covariance matrix


@dataclass(frozen=True, eq=False)
class Observations:
    """Finite float64 rows. `per_row` holds what else a likelihood needs, such as error bars."""

    x: Floats  # (n,); or (n, d), for several inputs or for where a component reads f
    y: Floats
    covariates: Floats  # (n, a component's covariates)
    axis: Axis
    y_name: str
    positions: Indices  # among the rows that the user gave
    labels: pd.Index | None  # of those rows
    per_row: Mapping[str, Floats]
    component: Combination | None
    notes: Notes
    units: Mapping[str, Unit | None]  # of y and of the per-row quantities

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def size(self) -> Floats:
        return next((self.per_row[n] for n in SIZES if n in self.per_row), np.ones(len(self)))

    @cached_property
    def rate(self) -> Floats:
        """y on the scale of its mean: a proportion for binomial counts."""
        return self.y / self.size if self.per_row else self.y

    @property
    def f_name(self) -> str:
        if self.component:
            return self.component.f_name
        per = [name.removesuffix("s") for name in SIZES if name in self.per_row]
        return " per ".join([labelled(self.y_name, label_of(self.axis.y_unit)), *per])

    @cached_property
    def _medians(self) -> dict[str, float]:
        return {name: float(np.median(values)) for name, values in self.per_row.items()}

    def typical(self) -> dict[str, float]:
        """The median of each per-row quantity."""
        return {n: float(round(v)) if PER_ROW[n].is_whole else v for n, v in self._medians.items()}

    def locate(self, row: int) -> str:
        if self.labels is not None:
            return f" in row {self.labels[self.positions[row]]}"
        return "" if self.component else f" for the point at {self.axis.locate(self.x, row)}"

    @cached_property
    def _sites(self) -> tuple[Indices, Indices]:
        keys = self.x if self.is_plottable else np.column_stack([self.x, self.covariates])
        _, first, site = np.unique(
            keys, return_index=True, return_inverse=True, axis=0 if keys.ndim > 1 else None
        )
        return first, site.reshape(-1)

    def sites(self) -> tuple[Indices, Indices]:
        """Rows with the same inputs share a site: a row for each site, and each row's site."""
        return self._sites

    @property
    def inputs(self) -> Floats:
        """Every place at which a row reads f, in the shape that the model takes."""
        return self.x.ravel() if self.component else self.x

    def distinct_inputs(self) -> Floats:
        return np.unique(self.x) if self.component else self.x[self.sites()[0]]

    @cached_property
    def spacings(self) -> tuple[Spacing, ...]:
        """Of each input."""
        x = self.distinct_inputs()
        return (Spacing(x),) if x.ndim == 1 else tuple(Spacing(np.unique(each)) for each in x.T)

    @property
    def is_plottable(self) -> bool:
        """Whether each row is a point in the plane of one x and y."""
        return self.x.ndim == 1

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
    training: Observations | None = None,
) -> Observations:
    """Rows are matched by position, and those with a missing value are dropped.

    Later rows take the axis and the units of the `training` ones.
    """
    if table is not None:
        named = [
            *(x if isinstance(x, list | tuple) and len(x) <= 100 else [x]),
            y,
            *per_row.values(),
        ]
        require_distinct(table, (name for name in named if isinstance(name, str)))
    component = combination_of(x) if isinstance(x, Component) else None
    if component:
        inputs = [column(table, name, "x") for name in component.columns]
    else:
        inputs = input_columns(table, x)
    targets = column(table, y, "y")
    extras = {name: per_row_column(table, v, name, len(targets)) for name, v in per_row.items()}
    series = {"x": inputs[0], "y": targets, **extras}
    if not component and len(inputs) == len(targets) != len(inputs[0]):
        raise ValueError(
            f"x has shape {len(inputs[0]), len(inputs)}, and y has {len(targets)} values. Give a "
            "row for each observation and a column for each input: transpose it."
        )
    require_equal_lengths({describe(s, argument): len(s) for argument, s in series.items()})
    if len(targets) > MAX_ROWS:
        raise ValueError(
            f"There are {len(targets):,} rows; the limit is {MAX_ROWS:,}. Take a sample."
        )

    units = {name: unit_of(s) for name, s in series.items() if name != "x"}
    units = dict(training.units) if training else units | dict.fromkeys(SPREADS, units["y"])
    if component:
        size = len(component.inputs)
        axis = training.axis if training else Axis(component.name, units=(unit_of(inputs[0]),))
        both = np.column_stack(
            [numbers(s, "x", axis.units[0] if i < size else None) for i, s in enumerate(inputs)]
        )
        at, covariates = component.tidy(both[:, :size], both[:, size:], inputs[0].index)
    else:
        axis = training.axis if training else replace(axis_of(inputs), y_unit=units["y"])
        at, covariates = read_columns(inputs, axis), np.empty((len(targets), 0))
    values = {name: numbers(s, name, units.get(name)) for name, s in series.items() if name != "x"}
    for name, extra in extras.items():
        require_positive(values[name], extra, name)
    y_name = "y" if targets.name is None else str(targets.name)
    missing: list[tuple[str, Any]] = [
        *_missing_inputs(axis, np.isnan(np.column_stack([at, covariates]))),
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
        notes=(
            *_dropped_note(missing, complete),
            *_order_note(inputs[0], targets),
            *_unit_notes(series, axis, units),
        ),
        units=units,
    )
    return rows if complete.all() else rows.take(complete)


def per_row_column(table: pd.DataFrame | None, value: Any, argument: str, size: int) -> pd.Series:
    """One number stands for every row."""
    if isinstance(value, str) or np.ndim(value) > 0:
        return column(table, value, argument)
    one = as_series(value, argument)
    return renamed(pd.Series(np.repeat(one.to_numpy(), size)), None, unit_of(one))


def require_positive(values: Floats, series: pd.Series, argument: str) -> None:
    bad = np.flatnonzero(values <= 0)
    if len(bad):
        raise ValueError(
            f"{describe(series, argument)} is {values[bad[0]]:g} in "
            f"{row_label(series, bad[0])}, but must be positive. Correct or drop that row."
        )


def _missing_inputs(axis: Axis, missing: Mask) -> list[tuple[str, Any]]:
    if axis.inputs:
        return list(zip(axis.inputs, missing.T, strict=True))
    return [(axis.name, missing.any(axis=1))]


def _dropped_note(missing: list[tuple[str, Mask]], complete: Mask) -> list[Note]:
    if complete.all():
        return []
    names = listing([name for name, mask in missing if mask.any()], "or")
    dropped = count(int((~complete).sum()), "row")
    return [Note("dropped_rows", f"Dropped {dropped} with a missing value in {names}.")]


def _unit_notes(
    series: Mapping[str, pd.Series], axis: Axis, units: Mapping[str, Unit | None]
) -> list[Note]:
    wanted = {"x": next(filter(None, axis.units), None), **units}
    return [
        Note(
            "unconverted_unit",
            f"{name} is in {unit.label}, but the training {'y' if name in SPREADS else name} has "
            "no unit to convert it to, so its numbers were used as they are.",
        )
        for name, values in series.items()
        if (unit := unit_of(values)) and unit.label and not wanted.get(name)
    ]


def _order_note(x: pd.Series, y: pd.Series) -> list[Note]:
    unlabelled = any(s.index.equals(pd.RangeIndex(len(s))) and s.name is None for s in (x, y))
    if unlabelled or x.index.equals(y.index) or not x.index.isin(y.index).all():
        return []
    return [
        Note(
            "index_order",
            "x and y list the same index in different orders. They were paired by position.",
        )
    ]


def check_trainable(rows: Observations) -> Notes:
    """Refuse rows from which no discrepancy can be learnt; return notes on doubtful ones."""
    if len(rows) < MIN_ROWS:
        raise ValueError(
            f"Too few rows: {len(rows)} complete, and a fit needs at least {MIN_ROWS}. "
            + " ".join(rows.notes)
        )
    parts = rows.axis.parts
    for part, values in zip(parts, rows.x.reshape(-1, len(parts)).T, strict=True):
        if not np.ptp(values):
            raise ValueError(
                f"x ({part.name}) is constant: every row has {part.format(values[0], 0)}. "
                "Choose an input that varies."
            )
    if rows.component and (sites := len(rows.sites()[0])) > MAX_JOINT:
        raise ValueError(
            f"x has {sites:,} distinct combinations of inputs; the limit is "
            f"{MAX_JOINT:,}. Take a sample, or fit each subject with tgp.fit_groups."
        )
    if not rows.is_plottable:
        return ()
    # A sample tells as much, and spares sorting a million rows.
    sample = np.append(rows.x[:: 1 + len(rows) // 20_000], [rows.x.min(), rows.x.max()])
    name, distinct = rows.axis.name, np.unique(sample)
    if rows.axis.kind != "numbers" and np.median(np.diff(distinct)) * 86_400 < 1e-4:
        raise ValueError(
            f"x ({name}) has times less than 0.1 ms apart, which cannot be resolved here. "
            "Give x as a number, such as seconds from the start."
        )
    if rows.axis.kind == "numbers" and look_like_packed_dates(distinct):
        return (
            Note(
                "packed_dates",
                f"{name} looks like dates written YYYYMMDD, but was used as plain numbers. If so, "
                "convert it: pd.to_datetime(column, format='%Y%m%d').",
            ),
        )
    return ()
