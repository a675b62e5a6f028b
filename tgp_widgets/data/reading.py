"""From the user's columns to `Observations`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._notes import Note, Notes
from tgp_widgets._refusals import refuse
from tgp_widgets._text import count, listing
from tgp_widgets._types import Floats
from tgp_widgets.data.alignment import reordering_notes
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.censoring import are_signs, read_sides, require_right_way_round, split_limits
from tgp_widgets.data.columns import (
    as_series,
    column,
    describe,
    is_uncertain,
    nominal_values,
    numbers,
    own_error_bars,
    renamed,
    require_equal_lengths,
    row_label,
    unit_of,
)
from tgp_widgets.data.components import Combination, Component, combination_of
from tgp_widgets.data.dates import look_like_packed_dates
from tgp_widgets.data.headers import column_behind, header_of, require_distinct
from tgp_widgets.data.inputs import input_columns, placed, read_columns
from tgp_widgets.data.model_columns import NO_COLUMNS, ModelColumns, later_inputs
from tgp_widgets.data.observations import MAX_JOINT, ComponentObservations, Observations
from tgp_widgets.data.per_row import CENSORED, NOISE_SD, SPREADS, is_x_error
from tgp_widgets.data.ties import (
    Correlation,
    check_correlation,
    read_ties,
    require_size,
)
from tgp_widgets.data.units import Unit
from tgp_widgets.data.x_errors import parts_by_key, read_x_errors

MIN_ROWS = 3
MAX_ROWS = 5_000_000


def read_observations(
    table: pd.DataFrame | None,
    x: Any,
    y: Any,
    per_row: Mapping[str, Any],
    training: Observations | None = None,
    x_scale: Any = "linear",
    axis: Axis | None = None,
    ties: Any = None,
    of_model: ModelColumns = NO_COLUMNS,
) -> Observations:
    """Read the rows, and drop those with a missing value. The arguments have been `aligned`.

    Later rows take the axis and the units of the `training` ones. Some of a table's rows may be
    given the `axis` of them all. `ties` are the labels of groups, or a `Correlation`.
    """
    _require_distinct_names(table, x, [y, *per_row.values(), ties])
    component = combination_of(x) if isinstance(x, Component) else None
    refuse(component=component, model_columns=of_model, x_errors=any(map(is_x_error, per_row)))
    known_axis = training.axis if training else axis
    if component:
        inputs = [column(table, name, "x") for name in component.columns]
    else:
        inputs = input_columns(table, x)
    targets = column(table, y, "y")
    size = len(targets)
    arguments = {"x": x, "y": y, **per_row, "groups": ties}
    if isinstance(ties, Correlation):
        require_size(ties, size)
        arguments["noise_cov"] = arguments.pop(NOISE_SD, None)  # its diagonal
    extras = {name: per_row_column(table, value, name, size) for name, value in per_row.items()}
    if is_uncertain(targets) and NOISE_SD not in extras:
        extras[NOISE_SD] = own_error_bars(targets)
    targets = nominal_values(targets)
    _check_lengths(inputs, targets, extras, component)

    # Censoring is read apart from the quantities, since y's own text may say it too.
    flags = extras.pop(CENSORED, None)
    x_errors = {key: extras.pop(key) for key in list(extras) if is_x_error(key)}
    bare_y, written = split_limits(targets)
    quantities = {"y": bare_y, **extras}
    if training:
        units = dict(training.units)
    else:
        units = {name: unit_of(series) for name, series in quantities.items()}
        units |= dict.fromkeys(SPREADS, units["y"])
    if known_axis:
        inputs, axis = later_inputs(table, inputs, known_axis), known_axis
    elif not component:
        inputs, axis = of_model.joined(table, inputs)
        axis = replace(axis, y_unit=units["y"])
    axis, at, covariates = _read_x(inputs, component, axis)
    values = {name: numbers(series, name, units.get(name)) for name, series in quantities.items()}
    for name, series in extras.items():
        require_positive(values[name], series, name)
    for key, series in x_errors.items():
        part = parts_by_key(axis)[key]
        values[key] = read_x_errors(series, key, part)
        units[key] = part.units[0] if part.kind == "numbers" else None
        if part.kind == "numbers":
            quantities[key] = series
    if flags is not None or written.any():
        values[CENSORED] = read_sides(written, flags, targets, values["y"])

    kind = partial(ComponentObservations, combination=component) if component else Observations
    rows: Observations = kind(
        x=at,
        y=values.pop("y"),
        covariates=covariates,
        axis=axis,
        y_name="y" if targets.name is None else str(targets.name),
        positions=np.arange(size),
        labels=targets.index,
        per_row=values,
        notes=(
            *reordering_notes(arguments),
            *_unit_notes({"x": inputs[0], **quantities}, axis, units),
        ),
        units=units,
        ties=read_ties(table, ties, size, training.ties if training else None),
    )
    refuse(
        component=component,
        groups=rows.groups is not None,
        noise_cov=rows.correlation is not None,
        x_errors=x_errors,
    )
    rows = _complete_rows(rows, needs_groups=training is None)
    if rows.correlation is not None:
        check_correlation(rows.correlation, rows.positions)
    if flags is not None and not written.any():
        _check_flags(rows, flags, table, per_row[CENSORED])
    return rows if known_axis else placed(rows, x_scale)


def _require_distinct_names(table: pd.DataFrame | None, x: Any, others: list[Any]) -> None:
    """Refuse arguments whose different names mean the same column."""
    if table is not None:
        # A longer list holds values, and no names.
        inputs = x if isinstance(x, list | tuple) and len(x) <= 100 else [x]
        require_distinct(table, (name for name in (*inputs, *others) if isinstance(name, str)))


def _check_lengths(
    inputs: list[pd.Series],
    y: pd.Series,
    extras: Mapping[str, pd.Series],
    component: Combination | None,
) -> None:
    if not component and len(inputs) == len(y) != len(inputs[0]):
        raise ValueError(
            f"x has shape {len(inputs[0]), len(inputs)}, and y has {len(y)} values. Give a "
            "row for each observation and a column for each input: transpose it."
        )
    columns = {"x": inputs[0], "y": y, **extras}
    require_equal_lengths({describe(series, name): len(series) for name, series in columns.items()})
    if len(y) > MAX_ROWS:
        raise ValueError(f"There are {len(y):,} rows; the limit is {MAX_ROWS:,}. Take a sample.")


def _read_x(
    inputs: list[pd.Series], component: Combination | None, axis: Axis | None
) -> tuple[Axis, Floats, Floats]:
    """Return the axis, x and a component's covariates. Only a component may lack an `axis`."""
    if component is None:
        assert axis is not None
        return axis, read_columns(inputs, axis), np.empty((len(inputs[0]), 0))
    axis = axis or Axis(component.name, units=(unit_of(inputs[0]),))
    reads = len(component.inputs)
    units = [axis.units[0] if index < reads else None for index in range(len(inputs))]
    both = np.column_stack(
        [numbers(series, "x", unit) for series, unit in zip(inputs, units, strict=True)]
    )
    return axis, *component.tidy(both[:, :reads], both[:, reads:], inputs[0].index)


def _complete_rows(rows: Observations, needs_groups: bool) -> Observations:
    """Return the rows that have no missing value, with a note if any were dropped.

    Only training rows need a group. A later row without one is a group of its own.
    """
    lacks_x = np.isnan(np.column_stack([rows.x, rows.covariates]))
    missing: list[tuple[str, Any]] = [(rows.axis.name, lacks_x.any(axis=1))]
    if rows.axis.inputs:
        missing = list(zip(rows.axis.inputs, lacks_x.T, strict=True))
    missing.append((rows.y_name, np.isnan(rows.y)))
    missing += [(name, np.isnan(values)) for name, values in rows.per_row.items()]
    if rows.groups is not None and needs_groups:
        missing.append((rows.groups.name, rows.groups.is_missing))
    is_incomplete = np.any([mask for _, mask in missing], axis=0)
    if not is_incomplete.any():
        return rows
    names = listing([name for name, mask in missing if mask.any()], "or")
    dropped = count(int(is_incomplete.sum()), "row")
    note = Note("dropped_rows", f"Dropped {dropped} with a missing value in {names}.")
    return replace(rows.take(~is_incomplete), notes=(note, *rows.notes))


def per_row_column(table: pd.DataFrame | None, value: Any, argument: str, size: int) -> pd.Series:
    """Return a per-row argument as a column. A single number is repeated for every row."""
    if isinstance(value, str) or np.ndim(value) > 0:
        return column(table, value, argument)
    one = as_series(value, argument)
    return renamed(pd.Series(np.repeat(one.to_numpy(), size)), None, unit_of(one))


def require_positive(values: Floats, series: pd.Series, argument: str) -> None:
    """Refuse a value that is not positive. `series` is the column that they were read from."""
    bad = np.flatnonzero(values <= 0)
    if len(bad):
        raise ValueError(
            f"{describe(series, argument)} is {values[bad[0]]:g} in "
            f"{row_label(series, bad[0])}, but must be positive. Correct or drop that row."
        )


def _unit_notes(
    series: Mapping[str, pd.Series], axis: Axis, units: Mapping[str, Unit | None]
) -> list[Note]:
    """Return a note for each column that has a unit, where the training rows have none."""
    wanted = {"x": next(filter(None, axis.units), None), **units}

    def measured(name: str) -> str:
        return "y" if name in SPREADS else "x" if is_x_error(name) else name

    return [
        Note(
            "unconverted_unit",
            f"{name} is in {unit.label}, but the training {measured(name)} has "
            "no unit to convert it to, so its numbers were used as they are.",
        )
        for name, values in series.items()
        if (unit := unit_of(values)) and unit.label and not wanted.get(name)
    ]


def _check_flags(
    rows: Observations, flags: pd.Series, table: pd.DataFrame | None, given: Any
) -> None:
    """Refuse flags that were read backwards. `given` is the argument that they came from."""
    if are_signs(flags):
        return
    source = None
    if table is not None and isinstance(given, str):
        name = column_behind(given) if header_of(table, given) is None else given
        source = column(table, name, CENSORED).iloc[rows.positions]
    require_right_way_round(rows, flags, source)


def require_measured(rows: Observations) -> None:
    """Refuse rows that are all censored."""
    if rows.is_censored and rows.censored.all():
        raise ValueError(
            f"Every row of {rows.y_name} is censored, and limits alone cannot fix a curve. If "
            "the column marks the rows that were measured, as a column of events does, negate it."
        )


def _constant_note(rows: Observations, index: int) -> Note:
    part = rows.axis.parts[index]
    return Note(
        "constant_input",
        f"{part.name} is {part.format(rows.x[0, index], 0)} in every row. The model gets it, but "
        f"the kernel leaves it out, so the discrepancy and its bands hold only for that value.",
    )


def _distinct_sample(x: Floats) -> Floats:
    """Return the distinct values in a sample, which tells as much as sorting a million rows."""
    return np.unique(np.append(x[:: 1 + len(x) // 20_000], [x.min(), x.max()]))


def _require_resolved(part: Axis, days: Floats) -> None:
    """Refuse times that lie too close together to be told apart as float64 days."""
    if len(days) > 1 and np.median(np.diff(days)) * 86_400 < 1e-4:
        raise ValueError(
            f"x ({part.name}) has times less than 0.1 ms apart, which cannot be resolved here. "
            "Give x as a number, such as seconds from the start."
        )


def check_trainable(rows: Observations) -> Notes:
    """Refuse rows from which no discrepancy can be learnt; return notes on doubtful ones."""
    if len(rows) < MIN_ROWS:
        raise ValueError(
            f"Too few rows: {len(rows)} complete, and a fit needs at least {MIN_ROWS}. "
            + " ".join(rows.notes)
        )
    require_measured(rows)
    rows = rows.named
    parts = rows.axis.parts
    for index, values in enumerate(rows.x.reshape(-1, len(parts)).T):
        if not np.ptp(values) and index not in rows.axis.inputs.constant:
            part = parts[index]
            raise ValueError(
                f"x ({part.name}) is constant: every row has {part.format(values[0], 0)}. "
                "Choose an input that varies."
            )
    if rows.component and (sites := len(rows.sites()[0])) > MAX_JOINT:
        raise ValueError(
            f"x has {sites:,} distinct combinations of inputs; the limit is "
            f"{MAX_JOINT:,}. Take a sample, or fit each subject with tgp.fit_groups."
        )
    for part, values in zip(parts, rows.x.reshape(-1, len(parts)).T, strict=True):
        if part.kind != "numbers" and not part.is_log:
            _require_resolved(part, _distinct_sample(values))
    if not rows.is_plottable or rows.axis.is_log:
        return tuple(_constant_note(rows, index) for index in rows.axis.inputs.constant)
    name = rows.axis.name
    if rows.axis.kind == "numbers" and look_like_packed_dates(_distinct_sample(rows.x)):
        return (
            Note(
                "packed_dates",
                f"{name} looks like dates written YYYYMMDD, but was used as plain numbers. If so, "
                "convert it: pd.to_datetime(column, format='%Y%m%d').",
            ),
        )
    return ()
