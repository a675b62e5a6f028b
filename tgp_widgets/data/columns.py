"""Find a column in the user's table, and read it as numbers, error bars or labels of groups.

Error bars may come as numbers of the `uncertainties` package, each with its standard deviation.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._types import Floats
from tgp_widgets.data.alignment import (
    aligned,
    first_index,
    unlabelled,
    with_column_orders,
)
from tgp_widgets.data.headers import FlagPhrase, header_of, why_missing
from tgp_widgets.data.per_row import CENSORED, SPREADS, is_x_error
from tgp_widgets.data.units import Unit, convert, unwrap

_MISSING_TEXT = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none")
LARGEST = 1e100  # sums of squares must stay finite
_UNITS = "tgp_widgets.units"
_ASYMMETRIC = (
    " Error bars must be symmetric: give one standard deviation for each row, such as the mean of "
    "the lower and the upper bar."
)
_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


def is_table(value: object) -> bool:
    """Return whether the value has named columns: a DataFrame, a dict, or the like."""
    has_fields = isinstance(value, np.ndarray) and value.dtype.names is not None
    return isinstance(value, Mapping) or hasattr(value, "columns") or has_fields


def as_table(data: Any, argument: str = "data") -> pd.DataFrame | None:
    """Return a private copy of the user's table, so that later edits do not reach a result."""
    if data is None:
        return None
    if isinstance(data, pd.DataFrame):
        return data.copy()
    if hasattr(data, "to_dataset") and data.name is not None:
        data = data.to_dataset()
    if not is_table(data):
        raise TypeError(
            f"{argument} must be a table (a DataFrame or a dict of columns), not a "
            f"{type(data).__name__}. Pass arrays by keyword: x=..., y=..."
        )
    columns = {name: as_series(data[name], f"column {name!r}") for name in _column_names(data)}
    require_equal_lengths({f"column {name!r}": len(values) for name, values in columns.items()})
    return table_of_columns(list(columns), list(columns.values()))


def table_of_columns(names: Sequence[Hashable], columns: Sequence[pd.Series]) -> pd.DataFrame:
    """Join equally long columns. The table has the index of the first that came with one."""
    labels = (f"column {position + 1} ({name!r})" for position, name in enumerate(names))
    columns = list(aligned(None, dict(zip(labels, columns, strict=True))).values())
    table = pd.DataFrame(dict(enumerate(values.reset_index(drop=True) for values in columns)))
    table.columns = pd.Index(names)
    index = first_index(*columns)
    table = unlabelled(table) if index is None else table.set_axis(index)
    return with_units(with_column_orders(table, columns), [unit_of(values) for values in columns])


def _column_names(data: Any) -> list[Any]:
    if isinstance(data, np.ndarray):
        return list(data.dtype.names or ())
    if not isinstance(data, Mapping):
        return list(getattr(data, "column_names", data.columns))
    # An xarray Dataset does not list its coordinates.
    coordinates = getattr(data, "coords", {})
    shapes = {data[name].shape for name in data} if coordinates else set()
    return [*data, *(name for name, values in coordinates.items() if values.shape in shapes)]


def with_units(table: pd.DataFrame, units: Sequence[Unit | str | None]) -> pd.DataFrame:
    """Record each column's unit in the table, in place, and return the table.

    pandas has no units, so they travel in its attrs, by column name. A Series has its own there.
    """
    if any(units):
        table.attrs = {**table.attrs, _UNITS: dict(zip(table.columns, units, strict=True))}
    return table


def unit_of(series: pd.Series) -> Unit | None:
    """Return the unit that the Series came with, or None."""
    unit = series.attrs.get(_UNITS, {}).get(series.name)
    return Unit(unit, unit) if isinstance(unit, str) else unit  # a file's units are only text


def renamed(series: pd.Series, name: Hashable, unit: Unit | None = None) -> pd.Series:
    """Return the Series under another name. It keeps its unit, unless another is given."""
    unit = unit or unit_of(series)
    series = series.copy(deep=False)
    series.name = name
    series.attrs = {**series.attrs, _UNITS: {name: unit} if unit else {}}
    return series


def require_equal_lengths(lengths: Mapping[str, int]) -> None:
    """Refuse columns of different lengths. The keys are what the message calls them."""
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise ValueError(f"The lengths differ: {listed}. Give one value per row in each.")


def is_column_name(value: object, table: pd.DataFrame | None) -> bool:
    """Return whether the value names a column. An integer does so only beside a table."""
    return isinstance(value, str) or (table is not None and isinstance(value, int | np.integer))


def column(table: pd.DataFrame | None, value: Any, argument: str) -> pd.Series:
    """Return the values of a data argument, which is a column name or an array."""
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
    if (header := header_of(table, name)) is None:
        if argument == CENSORED and (phrase := FlagPhrase.parse(name)):
            return phrase.flags(_named_column(table, phrase.column, argument))
        raise ValueError(
            f"{argument}: the table has no column {name!r}. {why_missing(table, name)}"
        )
    if header not in table.columns:
        level = table.index.get_level_values(table.index.names.index(header))
        return pd.Series(level, index=table.index, name=name)
    values: Any = table[header]
    if isinstance(values, pd.DataFrame):
        raise ValueError(f"{argument}: several columns are named {name!r}. Rename them.")
    return renamed(values, name)


def as_series(values: Any, argument: str) -> pd.Series:
    """Return a copy of one column of values as a Series, which keeps any unit."""
    if isinstance(values, pd.Series):
        return values.copy()
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return unlabelled(pd.Series(values, copy=True))
    if isinstance(values, pd.DataFrame):
        if values.shape[1] == 1:
            return values.iloc[:, 0].copy()
        values = values.to_numpy()
    array, unit = unwrap(values, argument)
    if array.ndim == 0 or (array.ndim == 2 and array.shape[1] == 1):
        array = array.reshape(-1)
    if array.ndim != 1:
        text = f"{argument} has shape {array.shape}, but must be one column: shape (n,) or (n, 1)."
        if (argument in SPREADS or is_x_error(argument)) and 2 in array.shape:
            text += _ASYMMETRIC
        raise ValueError(text)
    name = getattr(values, "name", None) or None
    return renamed(unlabelled(pd.Series(array, copy=True).infer_objects()), name, unit)


def describe(series: pd.Series, argument: str) -> str:
    """Return what a message calls an argument, as in "y (column 'height')"."""
    return argument if series.name in (None, argument) else f"{argument} (column {series.name!r})"


def row_label(series: pd.Series, position: int | np.integer[Any]) -> str:
    """Return what a message calls the row at that position, as in "row 7"."""
    return f"row {series.index[int(position)]}"


def stripped_text(series: pd.Series) -> pd.Series:
    """Return the values as stripped text, with the usual spellings of "missing" made missing."""
    text = series.astype("string").str.strip()
    return text.mask(text.str.lower().isin(_MISSING_TEXT))


def is_uncertain(series: pd.Series) -> bool:
    """Return whether the Series holds any numbers of the `uncertainties` package."""
    return series.dtype == object and any(hasattr(kind, "std_dev") for kind in {*map(type, series)})


def numbers(series: pd.Series, argument: str, unit: Unit | None = None) -> Floats:
    """Return the values as float64 in `unit`, with NaN where they are missing.

    Error bars are converted as differences, which ignore the zero of a scale such as °C.
    """
    name = describe(series, argument)
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object)
    kind = pd.api.types.infer_dtype(series, skipna=True)
    if kind in _NUMBER_KINDS:
        values = series.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    elif kind.startswith("timedelta"):
        raise TypeError(f"{name} holds durations. Divide by a unit, such as pd.Timedelta('1h').")
    elif is_uncertain(series):
        raise TypeError(
            f"{name} has error bars, which only y can bring along. Give its "
            "uncertainties.unumpy.nominal_values and, for an input, its std_devs as x_sd."
        )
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
    if len(huge := np.flatnonzero(np.abs(values) > LARGEST)):
        raise ValueError(
            f"{name} is {values[huge[0]]:g} in {row_label(series, huge[0])}; the limit is "
            f"{LARGEST:g}. If that stands for a missing value, replace it with NaN."
        )
    is_difference = argument in SPREADS or is_x_error(argument)
    return convert(values, unit_of(series), unit, name, is_difference=is_difference)


def _parse_numbers(series: pd.Series, name: str) -> Floats:
    text = stripped_text(series)
    for word, digit in (("false", "0"), ("true", "1")):
        text = text.mask(text.str.lower().isin([word]), digit)
    unreadable = np.flatnonzero(text.notna() & pd.to_numeric(text, errors="coerce").isna())
    if len(unreadable):
        example = text.iloc[unreadable[0]]
        remedy = (
            "Read the file with tgp.read, or say what the comma means: "
            "pd.read_csv(..., decimal=',') or thousands=','."
            if "," in example
            else "Correct it, or replace it with NaN to have the row dropped."
        )
        raise ValueError(
            f"{name} holds the text {example!r} in {row_label(series, unreadable[0])}, which "
            f"is not a number. {remedy}"
        )
    return np.array(text.fillna("nan").tolist(), dtype=np.float64)


def lists_columns(table: pd.DataFrame | None, value: Any) -> bool:
    """Return whether `value` is a list of column names, and not of data."""
    if table is None or not isinstance(value, list | tuple) or not 0 < len(value) <= 100:
        return False
    if all(isinstance(name, str) for name in value):
        return any(header_of(table, name) is not None for name in value)
    return len(value) != len(table) and all(
        isinstance(name, int) and name in table.columns for name in value
    )


def holds_uncertain(values: Any) -> bool:
    """Return whether an array, a list or a dict of those has any such numbers."""
    values = getattr(values, "magnitude", values)
    if isinstance(values, Mapping):
        return any(map(holds_uncertain, values.values()))
    if isinstance(values, np.ndarray) and values.dtype == object:
        values = values.ravel().tolist()
    return isinstance(values, list | tuple) and is_uncertain(pd.Series(values, dtype=object))


def _require_independent(y: pd.Series) -> None:
    """Refuse rows that share a source of error, which their error bars alone would hide."""
    first_row: dict[int, int] = {}
    for row, number in enumerate(y):
        for source, slope in getattr(number, "derivatives", {}).items():
            if slope and source.std_dev and first_row.setdefault(id(source), row) != row:
                raise ValueError(
                    f"The errors of {describe(y, 'y')} are correlated, as in "
                    f"{row_label(y, first_row[id(source)])} and {row_label(y, row)}. Also give "
                    "noise_cov=uncertainties.covariance_matrix(y)."
                )


def _part(y: pd.Series, attribute: str, plain: pd.Series) -> pd.Series:
    """Return that attribute of each number in y, or the value in `plain` where it has none."""
    parts = [getattr(number, attribute, other) for number, other in zip(y, plain, strict=True)]
    return renamed(pd.Series(parts, y.index), y.name, unit_of(y))


def nominal_values(y: pd.Series) -> pd.Series:
    """Return y without any error bars."""
    return _part(y, "nominal_value", y) if is_uncertain(y) else y


def own_error_bars(y: pd.Series) -> pd.Series:
    """Return the standard deviations of uncertain numbers. A plain one among them has zero."""
    _require_independent(y)
    return _part(y, "std_dev", pd.Series(np.where(pd.isna(y), np.nan, 0.0)))


# What pandas and spreadsheets write for a missing value. Others are left out on purpose: "NA" is
# Namibia, "Nat" a name, and "none" and "null" are treatments.
_MISSING_LABELS = ("", "nan", "NaN", "<NA>", "n/a", "N/A", "#N/A", "NULL")


def is_missing_label(label: object) -> bool:
    """Return whether a group's or a level's label stands for a missing value."""
    return str(label).strip() in _MISSING_LABELS


def read_labels(table: pd.DataFrame | None, by: Any, argument: str, size: int) -> pd.DataFrame:
    """Return the column or columns that put rows into groups, indexed by position.

    `size` is the number of rows that the user gave.
    """
    if isinstance(by, pd.DataFrame):
        table = by
        by = list(by.columns)
    several = isinstance(by, list) and table is not None and len(by) != size
    columns = [
        column(table, value, argument)
        for value in (by if several or lists_columns(table, by) else [by])
    ]
    if not columns:
        raise ValueError(f"{argument} is empty. Name at least one column.")
    for labels in columns:
        require_equal_lengths({argument: len(labels), "y": size})
    return pd.DataFrame({"group" if s.name is None else s.name: s.array for s in columns})
