"""The x axis: its name, and the way between the user's values and plain numbers."""

import math
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any, Self

import numpy as np
import pandas as pd

from tgp_widgets._types import Floats
from tgp_widgets.data.columns import as_series, describe, numbers, row_label
from tgp_widgets.data.dates import as_dates

_MICROSECONDS_PER_DAY = 86_400e6


def days_since_1970(dates: Any) -> Floats:
    index = pd.DatetimeIndex(dates)
    instants = (index if index.tz is None else index.tz_convert(None)).as_unit("us").to_numpy()
    return np.asarray((instants - np.datetime64(0, "us")) / np.timedelta64(1, "D"))


@dataclass(frozen=True)
class Axis:
    """Inside the engine, a date is a number of days since 1970."""

    name: str
    is_time: bool = False
    zone: tzinfo | None = None
    inputs: tuple[str, ...] = ()  # their names, if there are several

    @classmethod
    def of(cls, series: pd.Series) -> Self:
        name = "x" if series.name is None else str(series.name)
        dates = as_dates(series, "x")
        return cls(name) if dates is None else cls(name, True, dates.tz)

    @property
    def parts(self) -> tuple["Axis", ...]:
        """An axis for each input."""
        return tuple(map(Axis, self.inputs)) or (self,)

    def locate(self, x: Floats, index: int | np.integer[Any]) -> str:
        """One of the points x, as in "age = 3.2"."""
        columns = x.reshape(len(x), -1).T
        return ", ".join(
            f"{part.name} = {part.format(values[index], float(np.ptp(values)))}"
            for part, values in zip(self.parts, columns, strict=True)
        )

    @property
    def unit(self) -> str:
        return "days" if self.is_time else f"units of {self.name}"

    def read(self, series: pd.Series, argument: str = "x") -> Floats:
        """Numbers, NaN where missing."""
        if series.isna().all():
            return np.full(len(series), np.nan)
        dates = as_dates(series, argument)
        if self.is_time != (dates is not None):
            raise TypeError(
                f"Only one of {describe(series, argument)} and the training x holds dates. "
                f"Give {argument} as {'dates' if self.is_time else 'numbers'}."
            )
        if dates is None:
            return numbers(series, argument)
        if (dates.tz is None) != (self.zone is None):
            raise TypeError(
                f"Only one of {describe(series, argument)} and the training x has a time zone. "
                "Give both one, with tz_localize."
            )
        return days_since_1970(dates)

    def read_complete(self, values: Any, argument: str) -> Floats:
        """Numbers, where a missing value cannot simply be dropped."""
        series = as_series(values, argument)
        x = self.read(series, argument)
        missing = np.flatnonzero(np.isnan(x))
        if len(missing):
            raise ValueError(f"{argument} is missing in {row_label(series, missing[0])}. Drop it.")
        return x

    def to_user(self, x: Floats) -> Any:
        """A fresh NumPy array; for dates with a zone, which NumPy lacks, a DatetimeIndex."""
        if not self.is_time:
            return x.copy()
        dates = np.rint(x * _MICROSECONDS_PER_DAY).astype(np.int64).astype("datetime64[us]")
        if self.zone is None:
            return dates
        return pd.DatetimeIndex(dates, tz="UTC").tz_convert(self.zone)

    def format(self, x: float, span: float) -> str:
        """One position, to about a hundredth of the span on show."""
        if self.is_time:
            pattern = "%Y-%m-%d" + ("" if span > 30 else " %H:%M" if span > 0.05 else " %H:%M:%S")
            return pd.Timestamp(self.to_user(np.array([x]))[0]).strftime(pattern)
        if not span:
            return f"{x:g}"
        decimals = 2 - round(math.log10(span))
        rounded = round(float(x), decimals) + 0.0
        return f"{rounded:.15g}"
