"""The x axis: its name, and the conversion between the user's values and plain numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from tgp_widgets._text import labelled
from tgp_widgets._types import Floats
from tgp_widgets.data.codings import Levels, LogScale
from tgp_widgets.data.columns import as_series, describe, numbers, row_label, unit_of
from tgp_widgets.data.dates import as_dates, as_durations
from tgp_widgets.data.units import DAYS, Unit, label_of

Coding = LogScale | Levels
Array = TypeVar("Array", bound=Any)  # of NumPy or of torch

_MICROSECONDS_PER_DAY = 86_400e6


def days_since_1970(dates: Any) -> Floats:
    """Return dates as fractional days since 1970. Dates with a time zone are counted in UTC."""
    index = pd.DatetimeIndex(dates)
    instants = (index if index.tz is None else index.tz_convert(None)).as_unit("us").to_numpy()
    return np.asarray((instants - np.datetime64(0, "us")) / np.timedelta64(1, "D"))


def as_days(values: Any) -> Floats:
    """Return dates as days since 1970, and durations as days. Numbers stay as they are."""
    if values.dtype.kind == "m":
        return np.asarray(pd.TimedeltaIndex(values) / pd.Timedelta(days=1))
    return days_since_1970(values) if values.dtype.kind == "M" else np.asarray(values)


class Inputs(tuple[str, ...]):
    """The names of several inputs, and all else that a kernel must know of them.

    After the inputs that the user named as x come the *carried* ones: columns that a `Curve` asks
    for through `by` or `covariates`. The model reads them, and the kernel does not.
    """

    categorical: tuple[int, ...] = ()  # the positions of the categorical inputs
    constant: tuple[int, ...] = ()  # those of named inputs with one value, which the kernel omits
    carried: int = 0  # how many there are

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        codings: Sequence[Coding | None],
        constant: tuple[int, ...] = (),
        carried: int = 0,
    ) -> Self:
        inputs = cls(names)
        inputs.constant = constant
        inputs.carried = carried
        inputs.categorical = tuple(i for i, c in enumerate(codings) if isinstance(c, Levels))
        return inputs

    @property
    def named(self) -> "Inputs":
        """The inputs without the carried ones; empty if that leaves only one."""
        if not self.carried:
            return self
        size = len(self) - self.carried
        named = Inputs(self[:size] if size > 1 else ())
        named.constant = self.constant
        named.categorical = tuple(index for index in self.categorical if index < len(named))
        return named

    def named_part(self, x: Array) -> Array:
        """Return x, of shape (n, inputs), without the carried inputs; shape (n,) if one is left."""
        if not self.carried:
            return x
        return x[..., : len(self) - self.carried] if self.named else x[..., 0]


ONE_INPUT = Inputs()


@dataclass(frozen=True)
class Axis:
    """The description of x, which converts between the user's values and the engine's numbers.

    Inside the engine, a date is a number of days since 1970, and a duration a number of days. A log
    input is in decades there, and a categorical one is a code for each level.
    """

    name: str
    is_time: bool = False
    zone: tzinfo | None = None
    inputs: Inputs = ONE_INPUT  # the names of the inputs, if there are several
    is_duration: bool = False
    units: tuple[Unit | None, ...] = (None,)  # of each input
    y_unit: Unit | None = None  # to which the results of a function of x are converted
    codings: tuple[Coding | None, ...] = (None,)  # of each input
    timed: tuple["Axis", ...] = ()  # among several inputs, the axes of dates and durations
    first_day: float | None = field(default=None, compare=False)  # of a column of dates

    @classmethod
    def of(cls, series: pd.Series) -> Self:
        """Return the linear axis of one column of numbers, dates or durations."""
        name = "x" if series.name is None else str(series.name)
        if as_durations(series) is not None:
            return cls(name, is_duration=True, units=(DAYS,))
        if (dates := as_dates(series, "x")) is not None:
            first_day = float(days_since_1970([dates.min()])[0])
            return cls(name, True, dates.tz, units=(DAYS,), first_day=first_day)
        return cls(name, units=(unit_of(series),))

    @classmethod
    def joined(cls, parts: Sequence["Axis"], constant: tuple[int, ...] = ()) -> Self:
        """Return the axis of several inputs, given that of each."""
        names = [part.name for part in parts]
        codings = tuple(part.codings[0] for part in parts)
        return cls(
            ", ".join(names),
            inputs=Inputs.of(names, codings, constant),
            units=tuple(part.units[0] for part in parts),
            codings=codings,
            timed=tuple(part for part in parts if part.kind != "numbers"),
        )

    @cached_property
    def _several(self) -> tuple["Axis", ...]:
        timed = {part.name: part for part in self.timed}
        return tuple(
            replace(timed.get(name, Axis(name)), units=(unit,), codings=(coding,))
            for name, unit, coding in zip(self.inputs, self.units, self.codings, strict=False)
        )

    @property
    def parts(self) -> tuple["Axis", ...]:
        """An axis for each input."""
        return self._several or (self,)

    def only(self, kept: Sequence[int]) -> "Axis":
        """Return the axis of the inputs at these positions, as if the user had named just those."""
        parts = [self.parts[index] for index in kept]
        constant = tuple(place for place, i in enumerate(kept) if i in self.inputs.constant)
        axis = parts[0] if len(parts) == 1 else Axis.joined(parts, constant)
        return replace(axis, y_unit=self.y_unit)

    @cached_property
    def _without_carried(self) -> "Axis":
        return self.only(range(len(self.inputs) - self.inputs.carried))

    @property
    def named(self) -> "Axis":
        """The axis of the inputs that the user named as x, without the carried ones."""
        return self._without_carried if self.inputs.carried else self

    def places_like(self, other: "Axis") -> bool:
        """Return whether the engine's x means the same on both, for two readings of one table."""
        return (self.inputs, self.codings) == (other.inputs, other.codings)

    @property
    def log(self) -> LogScale | None:
        """The log scale of a single input. With several it is None, as is `levels`."""
        coding = self.codings[0]
        return coding if isinstance(coding, LogScale) and not self.inputs else None

    @property
    def is_log(self) -> bool:
        return self.log is not None

    @property
    def levels(self) -> Levels | None:
        coding = self.codings[0]
        return coding if isinstance(coding, Levels) and not self.inputs else None

    @property
    def categorical(self) -> tuple[int, ...]:
        """The positions of the categorical inputs."""
        return self.inputs.categorical

    @property
    def is_table(self) -> bool:
        """Whether the user's x is a DataFrame, since not all of its inputs are numbers."""
        return bool(self.categorical or self.timed)

    @property
    def depends_on_rows(self) -> bool:
        """Whether some of the rows alone could have other codes, or another first day."""
        return self.is_time or any(self.codings)

    @property
    def linear(self) -> Self:
        """This axis with every log input made linear."""
        return replace(self, codings=tuple(part.levels for part in self.parts))

    @property
    def least(self) -> float:
        """The lowest position that stands for an x."""
        return self.log.zero if self.log and self.log.is_broken else -np.inf

    def floor(self, low: float) -> float:
        """Return how far down to look from data that start at `low`.

        A dose or an age stops at zero.
        """
        return 0.0 if low >= 0 and not (self.is_time or self.log) else self.least

    @property
    def x_unit(self) -> Unit | None:
        """The unit of the user's values, or None unless all the inputs have the same."""
        return self.units[0] if len(set(map(label_of, self.units))) == 1 else None

    def unit_along(self, index: int | None) -> Unit | None:
        """Return the unit of a distance along one input; a log or categorical input has none.

        With `index` None, it is the unit of all the inputs, if they have the same.
        """
        if index is None:
            return None if any(self.codings) else self.x_unit
        return None if self.codings[index] else self.units[index]

    @property
    def kind(self) -> str:
        return "dates" if self.is_time else "durations" if self.is_duration else "numbers"

    @property
    def label(self) -> str:
        return self.name if self.is_time else labelled(self.name, label_of(self.x_unit))

    def locate(self, x: Floats, index: int | np.integer[Any]) -> str:
        """Return the point `x[index]` in words, as in "age = 3.2"."""
        columns = x.reshape(len(x), -1).T
        return ", ".join(
            f"{part.name} = {part.format(values[index], float(np.ptp(values)))}"
            for part, values in zip(self.parts, columns, strict=True)
        )

    @property
    def unit(self) -> str:
        """The unit of a distance along x, in words."""
        if all(part.log for part in self.parts):
            return "decades"
        if self.levels:
            return "steps between levels"
        names = (f"log10 {part.name}" if part.log else part.name for part in self.parts)
        return label_of(self.unit_along(None)) or f"units of {', '.join(names)}"

    def read(self, series: pd.Series, argument: str = "x") -> Floats:
        """Return a column of one input as the engine's numbers, with NaN where missing."""
        if self.levels:
            return self.levels.read(series, argument)
        return self.from_numbers(self._numbers(series, argument), argument)

    def from_numbers(self, values: Floats, argument: str = "x", remembers: bool = True) -> Floats:
        """Return the values with each log input converted to its position, in decades."""
        if not any(part.log for part in self.parts):
            return values
        x = values.reshape(-1, len(self.parts)).copy()
        for part, column in zip(self.parts, x.T, strict=True):
            if part.log and (column < 0).any():
                raise ValueError(
                    f"{argument} has {part.name} = {column[column < 0][0]:g}, but x_scale='log' "
                    "needs positive x, or zero."
                )
            if part.log:
                column[:] = part.log.place(column, remembers)
        return x.reshape(values.shape)

    def to_numbers(self, x: Floats) -> Floats:
        """Undo `from_numbers`. Dates stay as days, and levels as codes."""
        if not any(part.log for part in self.parts):
            return x
        columns = [
            part.log.values(column) if part.log else column
            for part, column in zip(self.parts, x.reshape(-1, len(self.parts)).T, strict=True)
        ]
        return np.column_stack(columns).reshape(x.shape)

    def has_codes(self, x: Floats) -> bool:
        """Return whether each categorical input holds only the codes of its levels."""
        return all(
            np.isin(x[:, index], part.levels.codes).all()
            for index, part in enumerate(self.parts)
            if part.levels
        )

    def shown(self, x: Floats) -> Floats:
        """Return the positions at which a plot shows these values of one input."""
        return self.levels.positions(x) if self.levels else x

    def at(self, shown: Floats) -> Floats:
        """Return the engine's values for these positions on a plot, which undoes `shown`."""
        return self.levels.at(shown) if self.levels else shown

    def _numbers(self, series: pd.Series, argument: str) -> Floats:
        """Return a column in this axis's unit, or in days. Refuse values of another kind."""
        if series.isna().all():
            return np.full(len(series), np.nan)
        dates = as_dates(series, argument)
        durations = as_durations(series)
        kind = "dates" if dates is not None else "numbers" if durations is None else "durations"
        if kind != self.kind:
            raise TypeError(
                f"{describe(series, argument)} holds {kind}, and the training x {self.kind}. "
                f"Give {argument} as {self.kind}."
            )
        if dates is None and durations is None:
            return numbers(series, argument, self.units[0])
        if dates is None:
            return as_days(durations)
        if (dates.tz is None) != (self.zone is None):
            raise TypeError(
                f"Only one of {describe(series, argument)} and the training x has a time zone. "
                "Give both one, with tz_localize."
            )
        return days_since_1970(dates)

    def read_complete(self, values: Any, argument: str) -> Floats:
        """Return the engine's numbers, as `read` does, but refuse a missing value."""
        series = as_series(values, argument)
        x = self.read(series, argument)
        missing = np.flatnonzero(np.isnan(x))
        if len(missing):
            raise ValueError(f"{argument} is missing in {row_label(series, missing[0])}. Drop it.")
        return x

    def to_user(self, x: Floats) -> Any:
        """Return the engine's x as the user's values, usually in a fresh NumPy array.

        Dates with a time zone, which NumPy lacks, come as a DatetimeIndex. Several inputs that
        include labels, dates or durations come as a DataFrame.
        """
        if self.levels:
            return self.levels.to_user(x)
        if self.is_table:
            return pd.DataFrame(dict(zip(self.inputs, self.columns(x), strict=True)))
        x = self.to_numbers(x)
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
        """Return a column for each input, as the user would give it."""
        return [
            part.to_user(column)
            for part, column in zip(self.parts, x.reshape(-1, len(self.parts)).T, strict=True)
        ]

    def format(self, x: float, span: float) -> str:
        """Return one position as text, to about a hundredth of the `span` on show.

        Only zero is ever written as zero.
        """
        if self.is_time:
            pattern = "%Y-%m-%d" + ("" if span > 30 else " %H:%M" if span > 0.05 else " %H:%M:%S")
            return pd.Timestamp(self.to_user(np.array([x]))[0]).strftime(pattern)
        if self.levels:
            return str(self.levels.to_user(np.array([x]))[0])
        unit = f" {label_of(self.x_unit)}".rstrip()
        if self.log:
            digits = min(max(3, 2 - math.floor(math.log10(span))), 15) if span else 6
            return f"{float(f'{self.log.values(np.array([x]))[0]:.{digits}g}'):.15g}{unit}"
        if not span:
            return f"{x:g}{unit}"
        rounded = round(float(x), 2 - round(math.log10(span))) + 0.0
        if 1e-13 * span < abs(x) < span / 100:  # x may run over decades
            rounded = float(f"{x:.2g}")
        return f"{rounded:.15g}{unit}"
