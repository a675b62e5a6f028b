"""Read inputs and held-out rows that arrive after training, by the training rows' rules."""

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
    numbers,
    require_equal_lengths,
)
from tgp_widgets.data.observations import (
    MAX_DISTINCT_X,
    Observations,
    only_input,
    read_observations,
    require_positive,
)
from tgp_widgets.engine.arguments import Arguments, per_row_arguments
from tgp_widgets.engine.parameters import read_pin
from tgp_widgets.engine.problem import Problem


def column_names(arguments: Arguments) -> dict[str, Any]:
    """The name that each data argument had in training; for a bare array, the argument's own."""
    given = {"x": only_input(arguments.data, arguments.x), "y": arguments.y, **arguments.per_row}
    names = {
        argument: value if is_column_name(value, arguments.data) else getattr(value, "name", None)
        for argument, value in given.items()
    }
    return {argument: argument if name is None else name for argument, name in names.items()}


def _with_defaults(
    arguments: Arguments, table: pd.DataFrame | None, given: dict[str, Any]
) -> dict[str, Any]:
    """Arguments that were left out name the same columns as in training."""
    found = {argument: value for argument, value in given.items() if value is not None}
    if table is not None:
        for argument, name in column_names(arguments).items():
            if argument in ("x", "y") or name in table.columns:
                found.setdefault(argument, name)
    return found


def read_held_out(
    arguments: Arguments, training: Observations, data: Any, columns: dict[str, Any]
) -> Observations:
    table = as_table(data)
    given = _with_defaults(arguments, table, columns)
    noise_sd = given.get("noise_sd")
    if noise_sd is None and "noise_sd" in training.per_row:
        raise ValueError(
            "noise_sd is missing: the training rows have error bars, so held-out rows need them "
            "too. Pass noise_sd=, as a column name, an array or one number."
        )
    per_row = per_row_arguments(noise_sd)
    rows = read_observations(table, given.get("x"), given.get("y"), per_row, training.axis)
    if noise_sd is None or per_row:
        return rows
    return replace(rows, per_row={"noise_sd": np.full(len(rows), read_pin("noise_sd", noise_sd))})


def read_inputs(
    arguments: Arguments, problem: Problem, x: Any, noise_sd: Any = None
) -> tuple[Floats, dict[str, Floats], pd.Index]:
    """From values of x or a table that has them: x, the per-row quantities, and an index."""
    table = as_table(x, "x") if is_table(x) else None
    if table is None or (table.shape[1] == 1 and column_names(arguments)["x"] == "x"):
        given = {"x": [x] if np.ndim(x) == 0 and table is None else x, "noise_sd": noise_sd}
    else:
        given = _with_defaults(arguments, table, {"noise_sd": noise_sd})
    series = column(table, given["x"], "x")
    inputs = problem.rows.axis.read_complete(series, "x")
    if not len(inputs):
        raise ValueError("x is empty. Give at least one value.")
    noise_sd = given.get("noise_sd")
    if noise_sd is None:
        return inputs, {}, series.index
    if not per_row_arguments(noise_sd):
        return (
            inputs,
            {"noise_sd": np.full(len(inputs), read_pin("noise_sd", noise_sd))},
            series.index,
        )
    bars = column(table, noise_sd, "noise_sd")
    require_equal_lengths({"x": len(inputs), "noise_sd": len(bars)})
    values = numbers(bars, "noise_sd")
    require_positive(values, bars, "noise_sd")
    if np.isnan(values).any():
        raise ValueError("noise_sd has missing values. Give one for every x.")
    return inputs, {"noise_sd": values}, series.index


def read_joint_inputs(arguments: Arguments, problem: Problem, x: Any) -> Floats:
    inputs, _, _ = read_inputs(arguments, problem, x)
    if len(inputs) > MAX_DISTINCT_X:
        raise ValueError(
            f"x has {len(inputs):,} values; the limit for a joint distribution is "
            f"{MAX_DISTINCT_X:,}. Use fewer."
        )
    return inputs
