"""Checked rows as a table again, under the names that they had in training."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from tgp_widgets.data.censoring import as_words
from tgp_widgets.data.columns import (
    is_column_name,
    lists_columns,
    with_units,
)
from tgp_widgets.data.components import Component
from tgp_widgets.data.membership import Membership
from tgp_widgets.data.observations import (
    Observations,
)
from tgp_widgets.data.per_row import CENSORED
from tgp_widgets.engine.arguments.record import Arguments, is_array_or_column


def column_names(arguments: Arguments, *parts: Observations) -> dict[str, Any]:
    """The name that each data argument had in training; for a bare array, the argument's own.

    Several inputs give a list. Any of the `parts` may be censored without that argument.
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
    if CENSORED not in names and any(CENSORED in rows.per_row for rows in parts):
        names[CENSORED] = None
    return {argument: argument if name is None else name for argument, name in names.items()}


def columns_of(rows: Observations, names: Mapping[str, Any]) -> dict[Any, Any]:
    """Checked rows as the user's columns again, given their `column_names`."""
    values: dict[str, Any] = {"y": rows.y, **rows.per_row}
    if CENSORED in names:
        values[CENSORED] = as_words(rows.censored)
    found = rows.input_columns(names["x"]) | {names[name]: each for name, each in values.items()}
    labels = rows.ties.columns() if isinstance(rows.ties, Membership) else {}
    return found | {name: each for name, each in labels.items() if name not in found}


def table_of(arguments: Arguments, rows: Observations) -> pd.DataFrame:
    """The rows, under the names that they had in training."""
    names = column_names(arguments, rows)
    inputs = rows.input_columns(names["x"])
    if any(names[name] in inputs for name in ("y", *rows.per_row)):
        raise ValueError("x has the name of another data argument. Rename one of the columns.")
    others = dict.fromkeys(["y", *rows.per_row, *names.keys() & {CENSORED}])
    units = [*rows.input_units, *map(rows.units.get, others)]
    table = pd.DataFrame(columns_of(rows, names))
    return with_units(table, units + [None] * (table.shape[1] - len(units)))


def trained_on(arguments: Arguments, rows: Observations) -> Arguments:
    """The same arguments with other training rows."""
    names = column_names(arguments, rows)
    if isinstance(arguments.x, Component):
        del names["x"]
    for name, given in arguments.per_row.items():
        if (
            name != CENSORED
            and not is_array_or_column(given)
            and (rows.per_row[name] == given).all()
        ):
            del names[name]
    if isinstance(rows.ties, Membership):
        rows = replace(rows, ties=(groups := rows.ties.with_names_for_all()))
        names["groups"] = pd.DataFrame(groups.columns()).astype("category")
    elif rows.ties is not None:
        names["noise_cov"] = rows.ties
    return replace(arguments, data=table_of(arguments, rows), **names)
