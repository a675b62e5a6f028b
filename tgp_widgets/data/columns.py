"""Find a column, and read it as numbers."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch

from tgp_widgets._text import suggestion
from tgp_widgets._types import Floats

_MISSING_TEXT = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none")
_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


def is_table(value: object) -> bool:
    has_fields = isinstance(value, np.ndarray) and value.dtype.names is not None
    return isinstance(value, Mapping) or hasattr(value, "columns") or has_fields


def as_table(data: Any, argument: str = "data") -> pd.DataFrame | None:
    """A private copy of the user's table, so that later edits do not reach a result."""
    if data is None:
        return None
    if isinstance(data, pd.DataFrame):
        return data.copy()
    if not is_table(data):
        raise TypeError(
            f"{argument} must be a table (a DataFrame or a dict of columns), not a "
            f"{type(data).__name__}. Pass arrays by keyword: x=..., y=..."
        )
    if isinstance(data, np.ndarray):
        return pd.DataFrame(data)
    names = data if isinstance(data, Mapping) else getattr(data, "column_names", data.columns)
    columns = {name: as_series(data[name], f"column {name!r}") for name in names}
    require_equal_lengths({f"column {name!r}": len(values) for name, values in columns.items()})
    return pd.DataFrame({name: values.reset_index(drop=True) for name, values in columns.items()})


def require_equal_lengths(lengths: Mapping[str, int]) -> None:
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise ValueError(f"The lengths differ: {found}. Give one value per row in each.")


def is_column_name(value: object, table: pd.DataFrame | None) -> bool:
    return isinstance(value, str) or (table is not None and isinstance(value, int | np.integer))


def column(table: pd.DataFrame | None, value: Any, argument: str) -> pd.Series:
    """The values of a data argument, which is a column name or an array."""
    if value is None:
        raise TypeError(f"{argument} is missing. Give a column name or an array as {argument}=...")
    if not is_column_name(value, table):
        return as_series(value, argument)
    if table is None:
        raise ValueError(
            f"{argument}={value!r} names a column, but there is no table. Pass the table first."
        )
    return _named_column(table, value, argument)


def _named_column(table: pd.DataFrame, name: Hashable, argument: str) -> pd.Series:
    if name in table.columns:
        found: Any = table[name]
        if isinstance(found, pd.DataFrame):
            raise ValueError(f"{argument}: several columns are named {name!r}. Rename them.")
        return found
    if isinstance(name, str) and name in table.index.names:
        return pd.Series(table.index.get_level_values(name), index=table.index, name=name)
    raise ValueError(
        f"{argument}: the table has no column {name!r}. {suggestion(name, table.columns)}"
    )


def as_series(values: Any, argument: str) -> pd.Series:
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values, copy=True)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        return values.iloc[:, 0].copy()
    if isinstance(values, torch.Tensor):
        values = values.detach().numpy()
    plain = isinstance(values, list | tuple)
    array = np.atleast_1d(np.array(values, dtype=object) if plain else np.asanyarray(values))
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(
            f"{argument} has shape {array.shape}, but must be one column: shape (n,) or (n, 1)."
        )
    return pd.Series(array, copy=True).infer_objects()


def describe(series: pd.Series, argument: str) -> str:
    return argument if series.name in (None, argument) else f"{argument} (column {series.name!r})"


def row_label(series: pd.Series, position: int | np.integer[Any]) -> str:
    return f"row {series.index[int(position)]}"


def stripped_text(series: pd.Series) -> pd.Series:
    """Text without surrounding space, with the usual spellings of "missing" made missing."""
    text = series.astype("string").str.strip()
    return text.mask(text.str.lower().isin(_MISSING_TEXT))


def numbers(series: pd.Series, argument: str) -> Floats:
    """float64 values, NaN where missing."""
    name = describe(series, argument)
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object)
    kind = pd.api.types.infer_dtype(series, skipna=True)
    if kind in _NUMBER_KINDS:
        values = series.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    elif kind.startswith("timedelta"):
        raise TypeError(f"{name} holds durations. Divide by a unit, such as pd.Timedelta('1h').")
    elif kind in ("string", "mixed", "mixed-integer"):
        values = _parse_numbers(series, name)
    else:
        raise TypeError(f"{name} holds {kind} values, but must hold real numbers.")
    infinite = np.flatnonzero(np.isinf(values))
    if len(infinite):
        raise ValueError(
            f"{name} is infinite in {row_label(series, infinite[0])}. Remove the infinite "
            "values, or replace them with NaN to have those rows dropped."
        )
    return values


def _parse_numbers(series: pd.Series, name: str) -> Floats:
    text = stripped_text(series)
    for word, digit in (("false", "0"), ("true", "1")):
        text = text.mask(text.str.lower().isin([word]), digit)
    unreadable = np.flatnonzero(text.notna() & pd.to_numeric(text, errors="coerce").isna())
    if len(unreadable):
        example = text.iloc[unreadable[0]]
        remedy = (
            "Say what the comma means when reading the file: pd.read_csv(..., decimal=',') "
            "or thousands=','."
            if "," in example
            else "Correct it, or replace it with NaN to have the row dropped."
        )
        raise ValueError(
            f"{name} holds the text {example!r} in {row_label(series, unreadable[0])}, which "
            f"is not a number. {remedy}"
        )
    return np.array(text.fillna("nan").tolist(), dtype=np.float64)


def lists_columns(table: pd.DataFrame | None, value: Any) -> bool:
    """Whether a list holds names of columns, and not data."""
    if table is None or not isinstance(value, list | tuple) or not 0 < len(value) <= 100:
        return False
    if all(isinstance(name, str) for name in value):
        return any(name in table.columns or name in table.index.names for name in value)
    return len(value) != len(table) and all(
        isinstance(name, int) and name in table.columns for name in value
    )
