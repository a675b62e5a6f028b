"""The x axis: its name, and the way between the user's values and plain numbers."""

import math
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any, Self

import numpy as np
import pandas as pd

from tgp_widgets._text import labelled
from tgp_widgets._types import Floats
from tgp_widgets.data.columns import as_series, describe, numbers, row_label, unit_of
from tgp_widgets.data.dates import as_dates, as_durations
from tgp_widgets.data.units import DAYS, Unit, label_of

_MICROSECONDS_PER_DAY = 86_400e6


def days_since_1970(dates: Any) -> Floats:
    index = pd.DatetimeIndex(dates)
    instants = (index if index.tz is None else index.tz_convert(None)).as_unit("us").to_numpy()
    return np.asarray((instants - np.datetime64(0, "us")) / np.timedelta64(1, "D"))


def as_days(values: Any) -> Floats:
    """Dates since 1970, or durations. Numbers stay as they are."""
    if values.dtype.kind == "m":
        return np.asarray(pd.TimedeltaIndex(values) / pd.Timedelta(days=1))
    return days_since_1970(values) if values.dtype.kind == "M" else np.asarray(values)


@dataclass(frozen=True)
class Axis:
    """Inside the engine, a date is a number of days since 1970, and a duration one of days."""

    name: str
    is_time: bool = False
    zone: tzinfo | None = None
    inputs: tuple[str, ...] = ()  # their names, if there are several
    is_duration: bool = False
    units: tuple[Unit | None, ...] = (None,)  # of each input
    y_unit: Unit | None = None  # to which the results of a function of x are converted

    @classmethod
    def of(cls, series: pd.Series) -> Self:
        name = "x" if series.name is None else str(series.name)
        if as_durations(series) is not None:
            return cls(name, is_duration=True, units=(DAYS,))
        if (dates := as_dates(series, "x")) is not None:
            return cls(name, True, dates.tz, units=(DAYS,))
        return cls(name, units=(unit_of(series),))

    @property
    def parts(self) -> tuple["Axis", ...]:
        """An axis for each input."""
        each = zip(self.inputs, self.units, strict=False)
        return tuple(Axis(name, units=(unit,)) for name, unit in each) or (self,)

    def unit_along(self, index: int | None) -> Unit | None:
        """Of a distance along one input; or along all, if they have the same."""
        alike = len(set(map(label_of, self.units))) == 1
        return self.units[index or 0] if alike or index is not None else None

    @property
    def kind(self) -> str:
        return "dates" if self.is_time else "durations" if self.is_duration else "numbers"

    @property
    def label(self) -> str:
        return self.name if self.is_time else labelled(self.name, label_of(self.unit_along(None)))

    def locate(self, x: Floats, index: int | np.integer[Any]) -> str:
        """One of the points x, as in "age = 3.2"."""
        columns = x.reshape(len(x), -1).T
        return ", ".join(
            f"{part.name} = {part.format(values[index], float(np.ptp(values)))}"
            for part, values in zip(self.parts, columns, strict=True)
        )

    @property
    def unit(self) -> str:
        return label_of(self.unit_along(None)) or f"units of {self.name}"

    def read(self, series: pd.Series, argument: str = "x") -> Floats:
        """Numbers, NaN where missing."""
        if series.isna().all():
            return np.full(len(series), np.nan)
        dates, durations = as_dates(series, argument), as_durations(series)
        found = "dates" if dates is not None else "numbers" if durations is None else "durations"
        if found != self.kind:
            raise TypeError(
                f"{describe(series, argument)} holds {found}, and the training x {self.kind}. "
                f"Give {argument} as {self.kind}."
            )
        if dates is None:
            return (
                numbers(series, argument, self.units[0])
                if durations is None
                else as_days(durations)
            )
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
        if self.kind == "numbers":
            return x.copy()
        ticks = np.rint(x * _MICROSECONDS_PER_DAY).astype(np.int64)
        if self.is_duration:
            return ticks.astype("timedelta64[us]")
        dates = ticks.astype("datetime64[us]")
        if self.zone is None:
            return dates
        return pd.DatetimeIndex(dates, tz="UTC").tz_convert(self.zone)

    def columns(self, x: Floats) -> list[Any]:
        """Each input, as the user would give it."""
        return [
            part.to_user(each)
            for part, each in zip(self.parts, x.reshape(-1, len(self.parts)).T, strict=True)
        ]

    def format(self, x: float, span: float) -> str:
        """One position, to about a hundredth of the span on show, and never zero unless it is."""
        if self.is_time:
            pattern = "%Y-%m-%d" + ("" if span > 30 else " %H:%M" if span > 0.05 else " %H:%M:%S")
            return pd.Timestamp(self.to_user(np.array([x]))[0]).strftime(pattern)
        unit = f" {label_of(self.unit_along(None))}".rstrip()
        if not span:
            return f"{x:g}{unit}"
        rounded = round(float(x), 2 - round(math.log10(span))) + 0.0
        if 1e-13 * span < abs(x) < span / 100:  # x may run over decades
            rounded = float(f"{x:.2g}")
        return f"{rounded:.15g}{unit}"
