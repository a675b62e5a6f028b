"""How an input is coded for the engine, where that is not by its own numbers.

A `LogScale` gives log10 x, with a place for zero. `Levels` gives a code for each label of a
categorical input.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tgp_widgets._text import suggestion
from tgp_widgets._types import Floats, Indices
from tgp_widgets.data.columns import describe, is_missing_label, numbers, row_label, stripped_text

_MAX_REMEMBERED = 1_000_000  # besides the first values, which are the training ones
_ASIDE = 1.234567e-11  # decades: keeps a lone zero off the place of any round x


class _ExactValues:
    """A record of the original x at each position, so that it can be given back exactly.

    10**log10(x) is seldom x itself, and a model may step at an x or look it up.
    """

    def __init__(self) -> None:
        self._first: tuple[Floats, Floats] | None = None
        self._later = np.empty(0), np.empty(0)

    def add(self, positions: Floats, values: Floats) -> None:
        if self._first is not None and len(self._later[0]) < _MAX_REMEMBERED:
            positions, values = map(np.append, (positions, values), self._later)
        distinct, index = np.unique(positions, return_index=True)
        if self._first is None:
            self._first = distinct, values[index]
        else:
            self._later = distinct, values[index]

    def restore(self, positions: Floats, values: Floats) -> Floats:
        for known, exact in (self._later, self._first or self._later):
            if len(known):
                index = np.searchsorted(known, positions).clip(max=len(known) - 1)
                values = np.where(known[index] == positions, exact[index], values)
        return values


@dataclass(frozen=True)
class LogScale:
    """A map from x ≥ 0 to positions in decades: log10 x, with a finite position for zero.

    Zero sits where `zero_at` would, and positions are linear in x from there to `log_from`. If the
    two are equal, there is no linear part: every positive x is at its logarithm, and zero is a lone
    point among them.
    """

    zero_at: float
    log_from: float
    _exact: _ExactValues = field(default_factory=_ExactValues, compare=False, repr=False)

    @classmethod
    def of(cls, values: Floats) -> Self:
        """Return the scale that puts zero one typical gap below the least positive value."""
        positive = values[values > 0]
        least = float(positive.min()) if len(positive) else 1.0
        gaps = np.diff(np.unique(np.log10(positive)))
        gaps = gaps[gaps > 1e-9]  # the others are rounding
        zero_at = max(least / 10 ** float(np.median(gaps) if len(gaps) else 1), 1e-320)
        return cls(zero_at, least if (values == 0).any() else zero_at)

    @property
    def is_broken(self) -> bool:
        """Whether the scale has a linear part between zero and `log_from`."""
        return self.zero_at < self.log_from

    @property
    def zero(self) -> float:
        """The position of x = 0."""
        return float(np.log10(self.zero_at)) - (0 if self.is_broken else _ASIDE)

    @property
    def bend(self) -> float:
        """The position of `log_from`."""
        return float(np.log10(self.log_from))

    def place(self, values: Floats, remembers: bool = True) -> Floats:
        """Return the positions of values that are not negative.

        Unless it `remembers` them, they come back only to within rounding.
        """
        with np.errstate(divide="ignore"):
            positions = np.log10(np.ascontiguousarray(values))
        low = values < self.log_from if self.is_broken else values == 0
        positions[low] = self.zero + (self.bend - self.zero) * values[low] / self.log_from
        if remembers and (inexact := (self.values(positions) != values) & ~np.isnan(values)).any():
            self._exact.add(positions[inexact], values[inexact])
        return positions

    def values(self, positions: Floats) -> Floats:
        """Return the x at these positions. Values that went through `place` come back exactly."""
        with np.errstate(over="ignore"):
            values = 10.0**positions
        low = positions < self.bend if self.is_broken else positions == self.zero
        values[low] = self.log_from * (positions[low] - self.zero).clip(0) / (self.bend - self.zero)
        return self._exact.restore(positions, values)


MAX_LEVELS = 50
_FEW_ROWS = 10  # among fewer, a label for each row need not be an identifier
_NUMBER = r"[<>≤≥~]?\s*[-+−]?[\d.,]*\d[.,]?(?:[eE][-+]?\d+)?\s*%?"
_DECLARE = "make the column categorical, with .astype('category')"


def _plain(label: Any) -> str:
    return " ".join(str(label).split()).casefold()


def _alike(labels: Any) -> tuple[Any, Any] | None:
    """Return two labels that differ only in letter case or spaces, or None."""
    seen: dict[str, Any] = {}
    for label in labels:
        if (other := seen.setdefault(_plain(label), label)) is not label:
            return other, label
    return None


def _text_labels(series: pd.Series) -> list[Any] | None:
    """Return the sorted labels of a column of text, or None if it holds or spells numbers."""
    if pd.api.types.infer_dtype(series, skipna=True) not in ("string", "mixed", "mixed-integer"):
        return None
    distinct = pd.Series(series.dropna().unique(), dtype=object)
    words = stripped_text(distinct).dropna()
    labels = sorted((label for label in distinct if not is_missing_label(label)), key=str)
    if words.empty or (words.str.lower().isin(["true", "false"]).all() and _alike(labels)):
        return None
    if not words.str.fullmatch(_NUMBER).any():
        return labels
    try:
        numbers(series, "x")
    except ValueError as error:
        raise ValueError(f"{error} If its values are all labels, {_DECLARE}.") from None
    return None


@dataclass(frozen=True)
class Levels:
    """The labels of a categorical input, and the integer code of each.

    Codes follow the data and not the labels, so that renaming levels changes no result.
    """

    labels: tuple[Any, ...]  # in the user's order, but with those that have no rows last
    codes: tuple[int, ...]  # of each
    used: int  # how many have rows
    dtype: pd.CategoricalDtype | None  # the user's own, which the model gets back

    @classmethod
    def of(cls, series: pd.Series) -> Self | None:
        """Return the levels of a column, or None if it is a column of numbers."""
        dtype = series.dtype if isinstance(series.dtype, pd.CategoricalDtype) else None
        if dtype is not None:
            labels = [label for label in dtype.categories if not is_missing_label(label)]
        elif (text_labels := _text_labels(series)) is None:
            return None
        else:
            labels = text_labels
        name = describe(series, "x")
        rows = int(series.isin(labels).sum())
        used = int(pd.Index(labels, dtype=object).isin(series.unique()).sum())
        if used > MAX_LEVELS or used == rows >= _FEW_ROWS:
            if dtype is not None and pd.api.types.is_numeric_dtype(dtype.categories):
                return None  # measurements that were only stored like that
            raise ValueError(
                f"{name} has {used:,} different labels in {rows:,} rows, like an identifier. A "
                f"categorical input has at most {MAX_LEVELS} levels, which rows share. Leave it "
                "out of x, or merge its levels."
            )
        if dtype is None and (pair := _alike(labels)):
            raise ValueError(
                f"{name} has the labels {pair[0]!r} and {pair[1]!r}, which differ only in case or "
                "spaces. If they mean the same, tidy it with .str.strip().str.lower(); if not, "
                f"{_DECLARE}."
            )
        return cls(tuple(labels), tuple(range(len(labels))), len(labels), dtype)

    def ordered_by(self, x: Floats, y: Floats) -> tuple[Self, Floats]:
        """Return the levels with new codes, in the order of their mean y, and x in those codes."""
        level = self.positions(x).astype(np.intp)
        size = len(self.labels)
        by_y = np.argsort(y)
        rows = np.bincount(level, minlength=size)
        means = np.bincount(level[by_y], y[by_y], size) / rows.clip(1)
        first = np.zeros(size)
        first[level[::-1]] = np.arange(len(level))[::-1]
        codes = np.argsort(np.lexsort([first, rows, means, rows == 0]))
        shown = np.argsort(rows == 0, kind="stable")
        ordered = replace(
            self,
            labels=tuple(self.labels[index] for index in shown),
            codes=tuple(codes[shown].tolist()),
            used=int((rows > 0).sum()),
        )
        return ordered, codes[level].astype(np.float64)

    @property
    def names(self) -> tuple[str, ...]:
        """The labels, as text, of the levels that have rows."""
        return tuple(map(str, self.labels[: self.used]))

    @property
    def alike(self) -> tuple[Any, Any] | None:
        return _alike(self.labels[: self.used])

    def _whole(self, values: Floats) -> Indices:
        return np.rint(values).clip(0, len(self.labels) - 1).astype(np.intp)

    def positions(self, x: Floats) -> Floats:
        """Return the positions of these codes on a plot's axis, which has the user's order."""
        return np.argsort(self.codes)[self._whole(x)].astype(np.float64)

    def at(self, positions: Floats) -> Floats:
        """Return the codes at these positions on a plot's axis, which undoes `positions`."""
        return np.array(self.codes, dtype=np.float64)[self._whole(positions)]

    def read(self, series: pd.Series, argument: str) -> Floats:
        """Return each row's code, with NaN where it is missing. Refuse an unknown level.

        Letter case and spaces count only where they tell levels apart.
        """
        known = dict(zip(self.labels, self.codes, strict=True))
        which, distinct = pd.factorize(series)
        codes = np.full(len(distinct) + 1, np.nan)
        for index, label in enumerate(distinct):
            if label in known:
                codes[index] = known[label]
            elif not is_missing_label(label):
                alike = [code for other, code in known.items() if _plain(other) == _plain(label)]
                if len(alike) != 1:
                    raise ValueError(
                        f"{describe(series, argument)} has the level {label!r} in "
                        f"{row_label(series, np.argmax(which == index))}, which the training rows "
                        f"do not. {suggestion(label, self.labels)} To allow a new level, list it "
                        "among the categories of a pd.Categorical in the training rows."
                    )
                codes[index] = alike[0]
        return codes[which]

    def to_user(self, x: Floats) -> Any:
        labels = pd.Series(self.labels, dtype=object).to_numpy()[self.positions(x).astype(np.intp)]
        return labels if self.dtype is None else pd.Categorical(labels, dtype=self.dtype)

    def as_numbers(self, x: Floats) -> Floats | None:
        """Return the numbers that the labels of these codes spell, or None if they spell none.

        True and false count as 1 and 0.
        """
        try:
            values = numbers(pd.Series(self.labels), "x")
        except (ValueError, TypeError):
            return None
        return values[self.positions(x).astype(np.intp)]
