"""Errors in x: slide each row along a curve to its likeliest true x, where it is an ordinary row.

That x is the *foot* of the row's orthogonal distance to the curve. The row keeps its residual from
the tangent there, and its variance becomes σ_y² + f′²σ_x². Least squares on the slid rows is one
Gauss-Newton step of orthogonal distance regression (Britt and Luecke 1973). Reweighting the rows
where they are would flatten the curve, since the error in x then enters the residual too.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import scipy

from tgp_widgets._errors import ModelError
from tgp_widgets._types import Floats, Mask
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.per_row import NOISE_SD, WIDENING
from tgp_widgets.data.x_errors import x_error_matrix
from tgp_widgets.engine.curves.calling import Model
from tgp_widgets.engine.curves.maximum_likelihood import Optimum
from tgp_widgets.engine.curves.target import Target
from tgp_widgets.engine.numerics.progress import checkpoint

# A curve of the inputs as numbers, shape (n, inputs), with no log scale. It is NaN where undefined.
Function = Callable[[Floats], Floats]

_NUDGE = 0.02  # of an error in x, over which a slope is taken
_STEPS, _ARRIVED = 30, 1e-3  # of the search for a foot; the last one's length, in errors of x
_ROUNDS, _SETTLED = 40, 2e-3  # of the regression; the last move, in standard errors
_HALVINGS = 5
_NOISE_ROUNDS = 3


def numbers_of(rows: Observations) -> Floats:
    """Return the rows' inputs as a `Function` takes them."""
    return rows.axis.to_numbers(rows.x).reshape(len(rows), -1)


def _within(model: Model, x: Floats, is_allowed: Any) -> Floats:
    values = np.full(len(x), np.nan)
    if is_allowed.any():
        values[is_allowed] = model.where_defined(
            x[is_allowed] if x.shape[1] > 1 else x[is_allowed, 0]
        )
    return values


def _of_numbers(model: Model, is_log: Mask, ends: Floats, x: Floats) -> Floats:
    try:
        return _within(model, x, ~(x[:, is_log] < 0).any(axis=1))
    except ModelError:  # an interpolator, say, which refuses to extrapolate
        return _within(model, x, (x == x.clip(*ends)).all(axis=1))


def as_function(model: Model, rows: Observations) -> Function:
    """Return the model as a `Function`, which has no value below zero on a log scale."""
    is_log = np.array([part.is_log for part in rows.axis.parts])
    seen = numbers_of(rows)
    ends = np.array([seen.min(axis=0), seen.max(axis=0)])
    return partial(_of_numbers, replace(model, axis=model.axis.linear), is_log, ends)


def _either_side(function: Function, x: Floats, steps: Floats) -> tuple[Floats, Floats]:
    """Return the function a step below and above x along each input, each of the shape of x."""
    below, above = np.full((2, *x.shape), np.nan)
    for index in np.flatnonzero(steps.any(axis=0)):
        along = steps * (np.arange(x.shape[1]) == index)
        both = function(np.vstack([x - along, x + along]))
        below[:, index], above[:, index] = both.reshape(2, -1)
    return below, above


def changes_over(function: Function, x: Floats, heights: Floats, x_sd: Floats) -> Floats:
    """Return f′·σ_x along each input; one-sided at the edge of where the function is defined."""
    below, above = _either_side(function, x, _NUDGE * x_sd)
    rises = np.array([heights[:, None] - below, above - heights[:, None]])
    return np.nansum(rises, axis=0) / np.isfinite(rises).sum(axis=0).clip(1) / _NUDGE


@dataclass(frozen=True, eq=False)
class Feet:
    """Where some rows' orthogonal distances meet a curve. Arrays of x are (rows, inputs)."""

    function: Function
    rows: Observations
    y_sd: Floats
    shifts: Floats  # from each row's x to its foot, in its errors
    heights: Floats  # of the curve at the feet
    changes: Floats  # f′·σ_x there

    @classmethod
    def find(
        cls, function: Function, rows: Observations, noise: float, searches: bool = True
    ) -> Self:
        """Return the feet, by damped Gauss-Newton steps; without `searches`, the rows' own x.

        `noise` is σ_y, unless the rows have error bars.
        """
        x, x_sd = numbers_of(rows), x_error_matrix(rows.per_row, rows.axis, len(rows))
        y_sd = rows.per_row.get(NOISE_SD, np.full(len(rows), noise))
        shifts = np.zeros(x.shape)
        heights = function(x)
        changes = changes_over(function, x, heights, x_sd)
        feet = cls(function, rows, y_sd, shifts, heights, changes)
        damping = np.ones(len(rows))
        for _ in range(_STEPS if searches else 0):
            checkpoint()
            steps = damping[:, None] * (feet._on_the_tangent() - shifts)
            if not len(moving := np.flatnonzero(np.abs(steps).max(axis=1) > _ARRIVED)):
                break
            tried = shifts[moving] + steps[moving]
            places = x[moving] + tried * x_sd[moving]
            there = function(places)
            squares = ((rows.y[moving] - there) / y_sd[moving]) ** 2 + (tried**2).sum(axis=1)
            is_nearer = squares < feet.squares[moving]
            damping[moving] = np.minimum(damping[moving] * np.where(is_nearer, 2, 0.3), 1)
            if len(moved := moving[is_nearer]):
                shifts[moved], heights[moved] = tried[is_nearer], there[is_nearer]
                at = places[is_nearer], there[is_nearer], x_sd[moved]
                changes[moved] = changes_over(function, *at)
        return feet

    def _on_the_tangent(self) -> Floats:
        """Return the shifts to the feet, if the curve were its tangent."""
        return self.changes * (self.errors / self.variances)[:, None]

    @property
    def squares(self) -> Floats:
        """The squared orthogonal distances, in each row's own errors."""
        return ((self.rows.y - self.heights) / self.y_sd) ** 2 + (self.shifts**2).sum(axis=1)

    @property
    def errors(self) -> Floats:
        """How far each y lies above the tangent at its foot."""
        return self.rows.y - self.heights + (self.changes * self.shifts).sum(axis=1)

    @property
    def from_x(self) -> Floats:
        """The variance that the error in x adds to each y."""
        return (self.changes**2).sum(axis=1)

    @property
    def variances(self) -> Floats:
        return self.y_sd**2 + self.from_x

    @cached_property
    def _x_sd(self) -> Floats:
        return x_error_matrix(self.rows.per_row, self.rows.axis, len(self.rows))

    @cached_property
    def x(self) -> Floats:
        return numbers_of(self.rows) + self.shifts * self._x_sd

    @cached_property
    def bends(self) -> Floats:
        """f″·σ_x² along each input, as a second difference over one error either way."""
        below, above = _either_side(self.function, self.x, self._x_sd)
        return np.nan_to_num(below + above - 2 * self.heights[:, None])

    @property
    def bias(self) -> Floats:
        """The mean of `errors` under a right curve, which its bend causes (Fuller 1987, §3.2)."""
        left = 1 - self.changes**2 / self.variances[:, None]  # of σ_x², once y is seen
        return -(self.bends * left).sum(axis=1) / 2

    @property
    def from_bends(self) -> Floats:
        """The variance that the second-order term would add to each y."""
        return (self.bends**2).sum(axis=1) / 2

    def slid_to(self, x: Floats, y: Floats, variances: Floats) -> Observations:
        """Return the rows at these x and y, with a noise of these variances."""
        rows = self.rows
        sd = np.sqrt(variances)
        noise = {NOISE_SD: sd} if NOISE_SD in rows.per_row else {WIDENING: sd / self.y_sd}
        placed = rows.axis.from_numbers(x.reshape(rows.x.shape))
        return replace(rows, x=placed, y=y, per_row={**rows.per_row, **noise}, before_sliding=rows)

    @property
    def slid(self) -> Observations:
        return self.slid_to(self.x, self.heights + self.errors, self.variances)


def noise_beside(squares: Floats, from_x: Floats) -> float:
    """Return σ_y, from squared errors whose variances are σ_y² + `from_x`.

    It is the mode of log σ_y under a flat prior on σ_y. That is never zero, where the errors in x
    explain all the scatter: a row on a flat stretch would then have infinite weight.
    """
    size = float(np.mean(squares + from_x)) ** 0.5 or 1.0

    def cost(log_share: float) -> float:
        variances = (size * np.exp(log_share)) ** 2 + from_x
        return float(np.sum(np.log(variances) + squares / variances) / 2 - log_share)

    best = scipy.optimize.minimize_scalar(cost, bounds=(-16, 5), options={"xatol": 1e-7})
    return size * float(np.exp(best.x))


def feet_with_noise(
    function: Function, rows: Observations, pinned: float | None, fitted: float = 0
) -> tuple[Feet, float]:
    """Return the feet and σ_y, which is estimated unless it is `pinned` or there are error bars.

    `fitted` is the number of parameters that the curve took from these rows.
    """
    if pinned or NOISE_SD in rows.per_row:
        return Feet.find(function, rows, pinned or 1.0), pinned or 1.0
    inflation = max(len(rows) - 1, 1) / max(len(rows) - fitted, 1)
    feet = Feet.find(function, rows, 1.0, searches=False)
    for _ in range(_NOISE_ROUNDS):
        noise = noise_beside(inflation * feet.errors**2, feet.from_x)
        feet = Feet.find(function, rows, noise)
    return feet, noise


def orthogonal_regression(
    target: Target, optimum: Optimum, refit: Callable[[Target, Floats], Optimum]
) -> tuple[Optimum, Target]:
    """Return the optimum that allows for errors in x, and the target with its rows slid to it.

    `optimum` took x as exact. `refit` fits ordinary rows from a start.
    """
    rows, values = target.rows, optimum.values
    pinned = target.pins.get(NOISE_SD)

    def curve_at(parameters: Floats) -> Function:
        return as_function(Model(target.formula.at(parameters), rows.axis), rows)

    for _ in range(_ROUNDS):
        feet, noise = feet_with_noise(curve_at(values), rows, pinned, len(values))
        slid = replace(target, rows=feet.slid)
        best = refit(slid, values)
        step = best.values - values
        if (np.abs(step) <= _SETTLED * np.fmin(best.standard_errors, best.steps)).all():
            break
        # The feet of a wrong curve move so much with it that a whole step can overshoot.
        for share in 0.5 ** np.arange(_HALVINGS):
            tried = Feet.find(curve_at(values + share * step), rows, noise)
            if tried.squares.sum() < feet.squares.sum():
                values = values + share * step
                break
        else:
            best = replace(best, values=values)
            break
    else:
        best = replace(best, converged=False)
    return replace(best, has_pole=optimum.has_pole), slid


@dataclass(frozen=True, eq=False)
class Sliding:
    """How a problem's rows, and any later ones, are slid to their likeliest true x."""

    function: Function  # the corrected curve, as a first fit found it
    noise: float  # σ_y, for rows without error bars
    ends: Floats  # of the training x, shape (2, inputs)
    typical: Floats  # their median errors

    def slid(self, feet: Feet) -> Observations:
        """Return the rows at their feet, allowing for the bias and the scatter that a bend adds.

        None leaves the range of x, beyond which the model or the transform may not hold.
        """
        seen = numbers_of(feet.rows)
        x = feet.x.clip(np.minimum(self.ends[0], seen), np.maximum(self.ends[1], seen))
        heights = self.function(x)
        x = np.where(np.isnan(heights)[:, None], seen, x)
        y = np.where(np.isnan(heights), feet.rows.y, heights + feet.errors - feet.bias)
        return feet.slid_to(x, y, feet.variances + feet.from_bends)

    def __call__(self, rows: Observations) -> Observations:
        """Return these rows as inference sees them, whether or not they were slid before."""
        return self.slid(Feet.find(self.function, rows.as_given, self.noise))

    def from_x(self, x: Floats) -> Floats:
        """Return the variance that a typical error in x would add to a new y at these numbers."""
        x = x.reshape(len(x), -1)
        x_sd = np.broadcast_to(self.typical, x.shape)
        return (changes_over(self.function, x, self.function(x), x_sd) ** 2).sum(axis=1)
