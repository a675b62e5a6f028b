"""Observations that depend on f at several inputs."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from tgp_widgets._types import Floats

_ROUNDED_PROBABILITIES = 0.011  # 0.33 three times is meant to be 1


def _column_names(argument: str, names: Any) -> tuple[Hashable, ...]:
    names = [names] if isinstance(names, str) else list(names)
    if not all(isinstance(name, str | int) for name in names):
        raise TypeError(f"{argument} must be a list of column names.")
    return tuple(names)


@dataclass(frozen=True, eq=False)
class Combination:
    """The record behind a `Component`, which the rest of the package reads."""

    inputs: tuple[Hashable, ...]
    covariates: tuple[Hashable, ...]
    combine: Callable[..., Tensor]
    parameters: Mapping[str, float]
    log_odds: bool
    name: str
    f_name: str
    # Checks x and the covariates, given the rows' labels. Rows that still hold a NaN are dropped.
    tidy: Callable[[Floats, Floats, pd.Index], tuple[Floats, Floats]]

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return self.inputs + self.covariates


class Component:
    """Pass as `x` when the model under test is one part of what predicts an observation.

    Args:
        inputs: The columns at which each row reads f.
        combine: `combine(f, covariates, **parameters)`, written with torch. The last axis of f
            runs over `inputs` and the one before it over rows; there may be more in front.
            `covariates` has shape (rows, len(covariates)). It returns the mean of each
            observation: f's shape without the last axis.
        covariates: Other columns that `combine` needs.
        parameters: Starting values, by name, for positive parameters of `combine`. They are
            fitted under the model, from a millionth to 1,000 times their start, and then held.
        log_odds: Whether `combine` returns the log-odds of a success instead of a mean.
        name: What the inputs are, for axes and messages.
        f_name: What f is, likewise.

    Example:
        >>> import pandas as pd
        >>> start, end = np.random.default_rng(0).uniform(0, 3, (2, 30))
        >>> gain = np.random.default_rng(1).normal(end**2 - start**2, 0.1)
        >>> trips = pd.DataFrame({"start": start, "end": end, "gain": gain})
        >>> rise = tgp.Component(["start", "end"], lambda f, covariates: f[..., 1] - f[..., 0])
        >>> tgp.fit(trips, x=rise, y="gain", model=lambda x: 3 * x).test_discrepancy().p_value
        0.0005
    """

    def __init__(
        self,
        inputs: Sequence[Hashable],
        combine: Callable[..., Tensor],
        *,
        covariates: Sequence[Hashable] = (),
        parameters: Mapping[str, float] | None = None,
        log_odds: bool = False,
        name: str = "x",
        f_name: str = "f",
    ) -> None:
        inputs = _column_names("inputs", inputs)
        covariates = _column_names("covariates", covariates)
        starts = {key: float(start) for key, start in (parameters or {}).items()}
        if not inputs:
            raise ValueError("inputs is empty. Name at least one column.")
        if not callable(combine):
            raise TypeError(f"combine must be a function, not a {type(combine).__name__}.")
        if not all(0 < start < np.inf for start in starts.values()):
            raise ValueError("parameters must have positive, finite starting values.")
        self._combination = Combination(
            inputs, covariates, combine, starts, bool(log_odds), name, f_name, self._tidy
        )

    def __repr__(self) -> str:
        inputs = list(self._combination.inputs)
        return f"{type(self).__name__}({inputs}, covariates={list(self._combination.covariates)})"

    def __deepcopy__(self, _: Any) -> "Component":
        return self  # it is immutable

    def _tidy(self, x: Floats, covariates: Floats, labels: pd.Index) -> tuple[Floats, Floats]:
        return x, covariates


class Lotteries(Component):
    """Choices between two lotteries, with the utility u as the model under test.

    P(choose B) = sigmoid(inverse_temperature · (Σ pb·u(b) - Σ pa·u(a))), and y says whether B
    was chosen. A lottery with fewer outcomes leaves the spare ones empty, or gives them a
    probability of zero.

    Args:
        a: The columns of lottery A's outcomes.
        pa: Those of their probabilities, in the same order.
        b: The columns of lottery B's outcomes.
        pb: Those of their probabilities.

    Example:
        >>> x = tgp.Lotteries(a=["a1", "a2"], pa=["pa1", "pa2"], b=["b1", "b2"], pb=["pb1", "pb2"])
        >>> trials = tgp.datasets.choices(20)
        >>> fit = tgp.fit(trials, x=x, y="chose_b", model=tgp.models.power_utility)
        >>> list(fit.model.params)
        ['a']
    """

    def __init__(
        self,
        *,
        a: Sequence[Hashable],
        pa: Sequence[Hashable],
        b: Sequence[Hashable],
        pb: Sequence[Hashable],
    ) -> None:
        given = {"a": a, "pa": pa, "b": b, "pb": pb}
        names = {argument: _column_names(argument, value) for argument, value in given.items()}
        for side in "ab":
            if not names[side] or len(names[side]) != len(names[f"p{side}"]):
                raise ValueError(
                    f"Lotteries: {side} lists {len(names[side])} outcomes and p{side} "
                    f"{len(names[f'p{side}'])} probabilities. Give one probability for each."
                )
        self._columns = names
        self._split = len(names["a"])
        super().__init__(
            names["a"] + names["b"],
            self._log_odds_of_b,
            covariates=names["pa"] + names["pb"],
            parameters={"inverse_temperature": 1.0},
            log_odds=True,
            name="outcome",
            f_name="utility",
        )

    def _log_odds_of_b(
        self, utility: Tensor, chances: Tensor, inverse_temperature: Tensor
    ) -> Tensor:
        """Return the log-odds of choosing B: the scaled difference in expected utility."""
        signed = chances.T.contiguous() * inverse_temperature
        signed[: self._split] *= -1
        # Term by term, since summing a product over so short an axis is several times slower.
        (first, weight), *others = zip(utility.unbind(-1), signed, strict=True)
        total = first * weight
        for term, weight in others:
            total.addcmul_(term, weight)
        return total

    def _tidy(self, x: Floats, covariates: Floats, labels: pd.Index) -> tuple[Floats, Floats]:
        """Return the outcomes and the probabilities, checked and scaled to add up to 1."""
        x = x.copy()
        chances = np.where(np.isnan(x) & np.isnan(covariates), 0, covariates)
        for side, part in (("pa", slice(self._split)), ("pb", slice(self._split, None))):
            p = chances[:, part]
            p[np.isnan(x[:, part]).all(axis=1)] = np.nan
            totals = p.sum(axis=1)
            bad = np.flatnonzero(
                (np.abs(totals - 1) > _ROUNDED_PROBABILITIES) | (p < -1e-12).any(1)
            )
            if len(bad):
                raise ValueError(
                    f"Lotteries: {side} is {p[bad[0]].tolist()} in row {labels[bad[0]]}, but "
                    "probabilities must lie between 0 and 1 and add up to 1."
                )
            p /= totals[:, None]
            # An outcome that cannot happen says nothing about u, so a real one stands in for it.
            likeliest = np.take_along_axis(x[:, part], np.nan_to_num(p).argmax(1)[:, None], axis=1)
            x[:, part] = np.where(p <= 0, likeliest, x[:, part])
        return x, chances


def combination_of(component: Component) -> Combination:
    return component._combination


def lottery_columns(lotteries: Lotteries) -> Mapping[str, Sequence[Hashable]]:
    """Return the column names that a `Lotteries` was made with, by argument."""
    return lotteries._columns
