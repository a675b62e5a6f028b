"""Read inputs and held-out rows that arrive after training, by the training rows' rules."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._types import Floats
from tgp_widgets.data.columns import (
    as_table,
    column,
    is_column_name,
    is_table,
    lists_columns,
    numbers,
    require_equal_lengths,
    row_label,
    with_units,
)
from tgp_widgets.data.components import Component
from tgp_widgets.data.headers import header_of
from tgp_widgets.data.inputs import input_columns, is_unnamed, read_columns
from tgp_widgets.data.observations import (
    MAX_JOINT,
    Observations,
    per_row_column,
    read_observations,
    require_positive,
)
from tgp_widgets.engine.arguments import Arguments, is_array_or_column
from tgp_widgets.engine.likelihoods import Likelihood
from tgp_widgets.engine.problem import Problem


def column_names(arguments: Arguments) -> dict[str, Any]:
    """The name that each data argument had in training; for a bare array, the argument's own.

    Several inputs give a list.
    """
    given = {"x": arguments.x, "y": arguments.y, **arguments.per_row}
    single = {name for name, value in arguments.per_row.items() if not is_array_or_column(value)}
    given = {name: None if name in single else value for name, value in given.items()}
    names = {
        argument: value if is_column_name(value, arguments.data) else getattr(value, "name", None)
        for argument, value in given.items()
    }
    if isinstance(arguments.x, pd.DataFrame) or lists_columns(arguments.data, arguments.x):
        inputs = list(arguments.x)
        names["x"] = inputs if len(inputs) > 1 else inputs[0]
    return {argument: argument if name is None else name for argument, name in names.items()}


def _with_defaults(
    arguments: Arguments, table: pd.DataFrame | None, given: dict[str, Any]
) -> dict[str, Any]:
    """What was left out names the same column as in training, or is the same single number."""
    found = {argument: value for argument, value in given.items() if value is not None}
    if table is not None:
        if isinstance(arguments.x, Component):
            found.setdefault("x", arguments.x)
        for argument, name in column_names(arguments).items():
            if isinstance(name, list) and argument not in found:
                found[argument] = [column(table, each, "x") for each in name]
            elif argument in ("x", "y") or header_of(table, name) is not None:
                found.setdefault(argument, name)
    for argument, value in arguments.per_row.items():
        if not is_array_or_column(value):
            found.setdefault(argument, value)
    return found


def _per_row(given: dict[str, Any], likelihood: Likelihood) -> dict[str, Any]:
    per_row = {name: value for name, value in given.items() if name not in ("x", "y")}
    for name in per_row:
        if name != likelihood.per_row:
            raise ValueError(f"{name} has no meaning for a {likelihood.name} fit. Leave it out.")
    return per_row


def read_held_out(
    arguments: Arguments,
    training: Observations,
    likelihood: Likelihood,
    data: Any,
    columns: dict[str, Any],
) -> Observations:
    table = as_table(data)
    given = _with_defaults(arguments, table, columns)
    per_row = _per_row(given, likelihood)
    for name in training.per_row:
        if name not in per_row:
            raise ValueError(
                f"{name} is missing: the training rows have "
                f"{'error bars' if name == 'noise_sd' else name}, so held-out rows need the same. "
                f"Pass {name}=, as a column name, an array or one number."
            )
    x = given.get("x")
    if training.component and not isinstance(x, Component):
        raise TypeError("The fit has a component as x, so give a table with its columns.")
    rows = read_observations(table, x, given.get("y"), per_row, training)
    likelihood.check(rows)
    return rows


def _dimensions(x: Any) -> int:
    """np.ndim, which refuses a list of quantities."""
    return 1 + _dimensions(x[0]) if isinstance(x, list | tuple) and x else int(np.ndim(x))


def read_inputs(
    arguments: Arguments, problem: Problem, x: Any, columns: dict[str, Any]
) -> tuple[Floats, dict[str, Floats], pd.Index]:
    """From values of x or a table that has them: x, the per-row quantities, and an index."""
    table = as_table(x, "x") if is_table(x) else None
    axis = problem.rows.axis
    by_position = (
        is_unnamed(list(axis.inputs)) if axis.inputs else column_names(arguments)["x"] == "x"
    )
    if table is None or (table.shape[1] == len(axis.parts) and by_position):
        # One point may come without its brackets.
        is_point = table is None and _dimensions(x) == int(bool(axis.inputs))
        table, columns = None, {**columns, "x": [x] if is_point else x}
    elif problem.rows.component:
        raise TypeError(
            f"x must be the values of {problem.rows.axis.name} to give f at, not a table."
        )
    given = _with_defaults(arguments, table, columns)
    series = input_columns(table, given["x"])
    inputs = read_columns(series, axis)
    if len(missing := np.nonzero(np.isnan(inputs))[0]):
        raise ValueError(f"x is missing in {row_label(series[0], missing[0])}. Drop it.")
    if not len(inputs):
        raise ValueError("x is empty. Give at least one value.")
    per_row = {}
    for name, value in _per_row(given, problem.likelihood).items():
        extra = per_row_column(table, value, name, len(inputs))
        require_equal_lengths({"x": len(inputs), name: len(extra)})
        per_row[name] = numbers(extra, name, problem.rows.units.get(name))
        require_positive(per_row[name], extra, name)
        if np.isnan(per_row[name]).any() or (name == "trials" and (per_row[name] % 1).any()):
            kind = "a whole number" if name == "trials" else "a number"
            raise ValueError(f"{name} must be {kind} for every x. Correct it, or leave it out.")
    return inputs, per_row, series[0].index


def read_joint_inputs(arguments: Arguments, problem: Problem, x: Any) -> Floats:
    inputs, _, _ = read_inputs(arguments, problem, x, {})
    if len(inputs) > MAX_JOINT:
        raise ValueError(
            f"x has {len(inputs):,} values; the limit for a joint distribution is "
            f"{MAX_JOINT:,}. Use fewer."
        )
    return inputs


def _input_columns(rows: Observations, names: Mapping[str, Any]) -> dict[Any, Any]:
    if component := rows.component:
        headings = component._inputs + component._covariates
        return dict(zip(headings, np.hstack([rows.x, rows.covariates]).T, strict=True))
    if rows.axis.inputs:
        return dict(zip(names["x"], rows.x.T, strict=True))
    return {names["x"]: rows.axis.to_user(rows.x)}


def columns_of(rows: Observations, names: Mapping[str, Any]) -> dict[Any, Any]:
    """Checked rows as the user's columns again, given their `column_names`."""
    values = {"y": rows.y, **rows.per_row}
    return _input_columns(rows, names) | {names[name]: each for name, each in values.items()}


def table_of(arguments: Arguments, rows: Observations) -> pd.DataFrame:
    """The rows, under the names that they had in training."""
    names = column_names(arguments)
    inputs = _input_columns(rows, names)
    if any(names[name] in inputs for name in ("y", *rows.per_row)):
        raise ValueError("x has the name of another data argument. Rename one of the columns.")
    along_x = [None] * len(inputs) if rows.component else rows.axis.units
    units = [*along_x, *(rows.units.get(name) for name in ("y", *rows.per_row))]
    return with_units(pd.DataFrame(columns_of(rows, names)), units)


def trained_on(arguments: Arguments, rows: Observations) -> Arguments:
    """The same arguments with other training rows."""
    names = column_names(arguments)
    if rows.component:
        del names["x"]
    for name, given in arguments.per_row.items():
        if not is_array_or_column(given) and (rows.per_row[name] == given).all():
            del names[name]
    return replace(arguments, data=table_of(arguments, rows), **names)
