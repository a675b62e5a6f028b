"""Python that gives the explorer's present result with `tgp.fit`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._text import number
from tgp_widgets._types import Mask
from tgp_widgets.calibration.check import Calibration
from tgp_widgets.data.columns import is_column_name, lists_columns
from tgp_widgets.data.components import Component
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.arguments import ARGUMENTS, Arguments, is_array_or_column
from tgp_widgets.engine.new_rows import column_names, columns_of
from tgp_widgets.engine.result import Fit
from tgp_widgets.export.source import Source, bracketed

_ASSIGNED = ("fit", "check", "training_rows", "held_out_rows", "is_held_out")
_IMPORTS = {"np.": "import numpy as np", "pd.": "import pandas as pd"}


def _written_out(source: Source, rows: Observations, names: Mapping[str, Any]) -> str:
    entries = []
    for name, values in columns_of(rows, names).items():
        if values.dtype.kind != "M":
            column = source.of(values)
        elif rows.axis.zone is None:
            column = f"pd.to_datetime({source.of(values.astype(str))})"
        else:
            instants = source.of(values.tz_convert(None).to_numpy().astype(str))
            zone = str(rows.axis.zone).removeprefix("tzfile('").removesuffix("')")
            column = f"pd.to_datetime({instants}, utc=True).tz_convert({zone!r})"
        entries.append(f"{source.of(name)}: {column}")
    return bracketed("pd.DataFrame({", entries, "})")


def _table_name(source: Source, given: Arguments) -> str | None:
    """Of a table in the notebook that still holds all that the fit was given."""
    data = given.data
    per_row = [value for value in given.per_row.values() if is_array_or_column(value)]
    inputs = list(given.x) if lists_columns(data, given.x) else [given.x]
    needed = [given.y, *per_row, *([] if isinstance(given.x, Component) else inputs)]
    if data is None or not all(is_column_name(value, data) for value in needed):
        return None
    return source.name_where(lambda other: isinstance(other, pd.DataFrame) and other.equals(data))


def _distinct_names(given: Arguments) -> dict[str, Any]:
    """Several inputs keep their names, since lengthscales and domains may be given by them."""
    names = column_names(given)
    inputs = names["x"] if isinstance(names["x"], list) else [names["x"]]
    others = {argument: name for argument, name in names.items() if argument != "x"}
    if len({*inputs, *others.values()}) == len(inputs) + len(others):
        return names
    if len(inputs) == 1:
        return {argument: argument for argument in names}
    longest = max(len(str(name)) for name in inputs)
    return names | {a: a.ljust(longest + 1, "_") if a in inputs else a for a in others}


def _settings(source: Source, arguments: Arguments, data: Mapping[str, Any]) -> list[str]:
    lines = []
    for name in ARGUMENTS:
        value, default = data.get(name, getattr(arguments, name)), getattr(Arguments, name)
        is_default = type(value) is type(default) and value == default
        if name == "data" or is_default or (isinstance(value, Mapping) and not value):
            continue
        text = source.of(value)
        missing = f"...,  # your {name}, which has no name in the notebook: put it here"
        lines.append(f"{name}={missing if text is None else f'{text},'}".replace("\n", "\n    "))
    return lines


def code(
    fit: Fit,
    check: Calibration | None,
    given: Arguments,
    training: Mask,
    held_out: Observations,
    basis: str,
) -> str:
    """`given` has all the user's rows, and `training` picks the fit's among them."""
    source = Source((*_ASSIGNED, "np", "pd", "tgp"))
    names = _distinct_names(given)
    table, held = _table_name(source, given), np.flatnonzero(~training)
    data = {"x": fit._problem.rows.component} if fit._problem.rows.component else {}
    if table is None:
        data = names | data
        lines = [f"training_rows = {_written_out(source, fit._problem.rows, names)}"]
    elif len(held):
        lines = [
            f"is_held_out = np.isin(np.arange(len({table})), {source.of(held)})",
            f"training_rows = {table}[~is_held_out]",
        ]
    else:
        lines = [f"training_rows = {table}"]
    if check is not None:
        is_in_table = table is not None and len(held_out) == len(held)
        rows = f"{table}[is_held_out]" if is_in_table else _written_out(source, held_out, names)
        lines.append(f"held_out_rows = {rows}")

    lines += ["", "fit = tgp.fit(", "    training_rows,"]
    lines += [f"    {line}" for line in _settings(source, fit._arguments, data)]
    lines.append(f")  # δ {number(fit.delta)}, u_δ {number(fit.u_delta)}")
    if check is not None:
        result = f"χ² {number(check.chi2)} on {check.dof}, {check.status}"
        lines.append(f"check = fit.validate(held_out_rows, basis={basis!r})  # {result}")
        lines += [f"# {note}" for note in held_out.notes if "by hand" in note]
    body = "\n".join(lines)
    imports = source.imports | {line for prefix, line in _IMPORTS.items() if prefix in body}
    return "\n".join([*sorted(imports), "import tgp_widgets as tgp", "", body, ""])
