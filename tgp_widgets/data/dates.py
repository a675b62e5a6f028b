"""Recognise dates in an x column, and refuse those that could be read two ways."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from tgp_widgets._types import Floats
from tgp_widgets.data.columns import describe, row_label, stripped_text


def as_dates(series: pd.Series, argument: str) -> pd.DatetimeIndex | None:
    """The column as dates, or None if it holds something else."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object)
    kind = pd.api.types.infer_dtype(series, skipna=True)
    if kind == "period":
        return pd.PeriodIndex(series).to_timestamp()
    if kind in ("datetime64", "datetime", "date"):
        return pd.DatetimeIndex(series)
    return _parse_dates(series, describe(series, argument)) if kind == "string" else None


def _parse_dates(series: pd.Series, name: str) -> pd.DatetimeIndex | None:
    text = stripped_text(series)
    present = text.dropna()
    # "2020" and "2020.05" are numbers.
    if present.empty or re.fullmatch(r"[-+]?\d*[.,]?\d*", present.iloc[0]):
        return None
    spellings = _spellings(present.iloc[0])
    if not spellings:
        return None
    with_offset = bool(present.str.contains(r":\d\d(?:\.\d+)? ?(?:Z|[+-]\d\d:?\d\d)$").any())
    readings = [
        pd.to_datetime(text, format=spelling, errors="coerce", utc=with_offset)
        for spelling in spellings
    ]
    failures = [np.flatnonzero(text.notna() & reading.isna()) for reading in readings]
    whole = [reading for reading, failed in zip(readings, failures, strict=True) if not len(failed)]
    remedy = "Convert the column with pd.to_datetime(column, format=...)."
    if not whole:
        position = min(failures, key=len)[0]
        raise ValueError(
            f"{name} holds dates, but {text.iloc[position]!r} in {row_label(series, position)} "
            f"is not written like the others. {remedy}"
        )
    if not whole[0].equals(whole[-1]):
        raise ValueError(
            f"{name} holds dates such as {present.iloc[0]!r}, which could have the day or the "
            f"month first. {remedy}"
        )
    return pd.DatetimeIndex(whole[0])


def _spellings(example: str) -> list[str]:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guesses = [guess_datetime_format(example, dayfirst=first) for first in (False, True)]
    if guesses[0] is None or "%Y" not in guesses[0]:
        return []
    if guesses[0].startswith("%Y-%m"):
        return ["ISO8601"]
    # Nobody writes year, day, month.
    return [guess for guess in guesses[: 1 if guesses[0].startswith("%Y") else 2] if guess]


def look_like_packed_dates(values: Floats) -> bool:
    """Whether these are numbers such as 19580329, whose spacing is not that of time."""
    if values.min() < 15000101 or values.max() > 22001231 or np.any(values % 1):
        return False
    text = values.astype(np.int64).astype(str)
    return bool(pd.to_datetime(text, format="%Y%m%d", errors="coerce").notna().all())
