"""Read `x_sd`, the errors in x, as per-row quantities: one for each input that has them.

A single input's is named "x_sd". Among several inputs, that of `load` is named "x_sd[load]".
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._text import listing, suggestion
from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis, as_days
from tgp_widgets.data.columns import describe, numbers, row_label
from tgp_widgets.data.dates import as_durations
from tgp_widgets.data.per_row import X_SD, is_x_error


def key_of(name: str, inputs: Sequence[str]) -> str:
    """Return the name of the quantity that holds the errors of one of these inputs."""
    return f"{X_SD}[{name}]" if len(inputs) > 1 else X_SD


def _input_meant(name: Any, inputs: Sequence[str]) -> str:
    alike = [own for own in inputs if own.strip().lower() == str(name).strip().lower()]
    if str(name) not in inputs and len(alike) != 1:
        raise ValueError(f"x_sd: there is no input {name!r}. {suggestion(name, inputs)}")
    return str(name) if str(name) in inputs else alike[0]


def with_each_input(keywords: Mapping[str, Any], names: Callable[[], list[str]]) -> dict[str, Any]:
    """Return per-row arguments with `x_sd` taken apart. `names` gives the names of the inputs."""
    quantities = dict(keywords)
    if (given := quantities.pop(X_SD, None)) is None:
        return quantities
    inputs = names()
    if isinstance(given, pd.DataFrame) and len(inputs) > 1:
        given = dict(given.items())
    if not isinstance(given, Mapping):
        if len(inputs) > 1:
            raise ValueError(
                f"x_sd must say which of {listing(inputs)} have errors. Give a dict by input, such "
                f"as x_sd={{{inputs[0]!r}: ...}}."
            )
        given = {inputs[0]: given}
    by_name = {_input_meant(name, inputs): value for name, value in given.items()}
    known = [name for name in inputs if by_name.get(name) is not None]
    return quantities | {key_of(name, inputs): by_name[name] for name in known}


def as_keywords(quantities: Mapping[str, Any]) -> dict[str, Any]:
    """Return per-row quantities as keywords of `tgp.fit`, which undoes `with_each_input`."""
    keywords = dict[str, Any]()
    for key, value in quantities.items():
        if is_x_error(key) and key != X_SD:
            keywords.setdefault(X_SD, {})[key[len(X_SD) + 1 : -1]] = value
        else:
            keywords[key] = value
    return keywords


def parts_by_key(axis: Axis) -> dict[str, Axis]:
    """Return the axis of each named input, under the name that its errors would have."""
    parts = axis.named.parts
    return {key_of(part.name, [each.name for each in parts]): part for part in parts}


def read_x_errors(series: pd.Series, key: str, part: Axis) -> Floats:
    """Return one input's errors in its own unit, or in days; NaN where they are missing."""
    if part.levels:
        raise ValueError(f"x_sd: {part.name} is categorical, so it can have no error bar.")
    durations = None if part.kind == "numbers" else as_durations(series)
    values = numbers(series, key, part.units[0]) if durations is None else as_days(durations)
    if len(negative := np.flatnonzero(values < 0)):
        raise ValueError(
            f"{describe(series, key)} is {values[negative[0]]:g} in "
            f"{row_label(series, negative[0])}, but cannot be negative. Zero marks an exact x."
        )
    return values


def x_error_matrix(per_row: Mapping[str, Floats], axis: Axis, size: int) -> Floats:
    """Return the errors of every input, shape (size, inputs), with zero where it has none."""
    errors = np.zeros((size, len(axis.parts)))
    for index, key in enumerate(parts_by_key(axis)):
        errors[:, index] = per_row.get(key, 0.0)
    return errors
