"""How each training row lies beside its neighbours: lone outliers, and a scatter that changes.

Differences between neighbours are blind to a smooth discrepancy, however large, so both tests hold
under a wrong model. Neither reads a hyperparameter, so no slider can make or hide a finding.
"""

import weakref
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import scipy
from scipy import special

from tgp_widgets._memo import kept
from tgp_widgets._text import listing
from tgp_widgets._types import Floats, Indices, Mask
from tgp_widgets.calibration.spread import Trend, spread_trend
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.per_row import NOISE_SD
from tgp_widgets.data.spacing import one_hot
from tgp_widgets.engine.model.noise import WidenedBars, error_bars
from tgp_widgets.engine.numerics.tensors import seeded_sample
from tgp_widgets.engine.problem.record import Problem

_FEWEST_ROWS, _MOST_ROWS = 10, 5_000  # that are looked at; beyond, a sample and the extremes
_EXTREMES = 200
_NEIGHBOURS, _NEAREST = 6, 4
_SURROUNDINGS = 24  # rows, among which the local scatter is measured
_MAD = 0.6745  # the median size of a standard normal
_FALSE_ALARMS = 0.02  # the chance that clean rows show any outlier
_UNEVEN = 0.01  # and that they show a scatter that changes
_LEAST_RATIO = 1.7  # of the scatter in two thirds of the rows, that is worth a note
_OVERLAP = 2.0  # by which differences that share rows inflate the variance of a trend in their size
_AGREEING = 2.5  # times the spread of an outlier's neighbours, that it must lie from them
_SPARSER = 8  # than the rows around it, at which a row can still be judged by them
_REWEIGHTINGS = 12
_NAMED = 4
_WIDER = 3  # than its distance from its neighbours, that an outlier's error bar is made


def _rows_of(problem: Problem) -> Observations:
    """Return the rows with their own error bars, or else with the shape of their noise."""
    return problem.rows if problem.noise.is_given else problem.weighted_rows


def _errors(problem: Problem) -> Floats:
    """Return each row's deviance residual around M, or around its own group's curve."""
    rows, likelihood = _rows_of(problem), problem.likelihood
    mean = problem.sites.model[problem.design.of_row]
    if problem.own_curves and problem.jacobian:
        own = problem.own_curves.own_curve(problem.jacobian.curve.formula, rows)
        mean = np.where(np.isfinite(own), own, mean)
    elif problem.of_groups is not None:
        moved = mean + problem.of_groups[rows.positions]
        mean = np.where(moved == moved.clip(*problem.mean_limits), moved, mean)
    mean = mean.clip(*problem.mean_limits)
    squares = np.maximum(likelihood.deviance(rows.rate, mean), 0) * rows.size
    return np.asarray(np.sign(rows.rate - mean) * np.sqrt(squares) / error_bars(rows))


def _scale(errors: Floats) -> float:
    """Return the errors' standard deviation, without those that lie far from the rest."""
    sizes = np.abs(errors)
    rough = float(np.median(sizes)) / _MAD
    inner = sizes[sizes <= 3 * rough]
    return float(np.sqrt(np.mean(inner**2))) * 1.03


def _without_the_curve(errors: Floats, columns: Floats, least_scale: float) -> Floats:
    """Return the errors after a refit of the curve, to first order, that ignores outliers."""
    columns = columns / np.linalg.norm(columns, axis=0).clip(1e-300)
    weights = np.ones(len(errors))
    for _ in range(_REWEIGHTINGS):
        shift = np.linalg.lstsq(columns * weights[:, None], errors * weights, rcond=None)[0]
        left = errors - columns @ shift
        scale = max(float(np.median(np.abs(left))) / _MAD, least_scale, 1e-300)
        weights = 1 / np.hypot(1, left / (2 * scale))  # Cauchy's
    return np.asarray(left)


@dataclass(frozen=True, eq=False)
class LocalScatter:
    """Some of a problem's measured rows, with their errors."""

    problem: Problem
    chosen: Indices  # among the problem's rows
    errors: Floats

    @classmethod
    def of(cls, problem: Problem) -> Self | None:
        """Return it, or None for rows that are too few, or of a kind that has no such errors."""
        rows = problem.rows
        if rows.component or rows.correlation is not None or problem.likelihood.is_binary:
            return None
        errors = _errors(problem)
        chosen = np.flatnonzero((rows.censored == 0) & np.isfinite(errors))
        if len(chosen) > _MOST_ROWS:
            extremes = np.argpartition(-np.abs(errors[chosen]), _EXTREMES)[:_EXTREMES]
            chosen = chosen[np.union1d(seeded_sample(len(chosen), _MOST_ROWS), extremes)]
        chosen = chosen[rows.take(chosen).shuffled_order()]
        is_exact = np.median(np.abs(errors)) <= 1e-9 * np.abs(rows.rate / error_bars(rows)).max()
        return (
            None if len(chosen) < _FEWEST_ROWS or is_exact else cls(problem, chosen, errors[chosen])
        )

    @cached_property
    def _rows(self) -> Observations:
        return _rows_of(self.problem).take(self.chosen)

    @cached_property
    def _position(self) -> Floats:
        """The rows' inputs in ranks, with a tilt that puts replicates in their seeded order."""
        rows = self._rows
        x = rows.x.reshape(len(rows), -1)
        ranks = pd.DataFrame(x).rank(pct=True).to_numpy()
        categorical = rows.axis.categorical
        position = one_hot(np.where(np.isin(range(x.shape[1]), categorical), x, ranks), categorical)
        return np.column_stack([position, np.linspace(0, 0.1 / len(rows), len(rows))])

    def _nearest(self, position: Floats, size: int, rows: Indices | None = None) -> Indices:
        """Return the nearest other rows of each of `rows`, or of all."""
        points = position if rows is None else position[rows]
        ranks = list(range(2, min(size + 1, len(position)) + 1))
        return np.asarray(scipy.spatial.KDTree(position).query(points, ranks)[1])

    @cached_property
    def _within_groups(self) -> Floats:
        groups = self._rows.groups
        apart = np.zeros(len(self.errors)) if groups is None else 10.0 * groups.codes
        return np.column_stack([self._position, apart])

    @cached_property
    def _robust_errors(self) -> Floats:
        """The errors around a curve that no outlier has drawn towards itself."""
        problem, rows = self.problem, self._rows
        if problem.jacobian and problem.likelihood.has_noise and not problem.is_tied:
            columns = problem.jacobian.of_f(rows.x) / error_bars(rows)[:, None]
            if columns.size and len(rows) > 3 * columns.shape[1]:
                return _without_the_curve(self.errors, columns, self._least_scale)
        return self.errors

    @cached_property
    def _neighbours(self) -> Indices:
        return self._nearest(self._position, _NEIGHBOURS)

    @cached_property
    def _reach(self) -> Floats:
        """How far each row's neighbours typically are, in shares of the numeric inputs' spans."""
        rows = self._rows
        x = np.delete(rows.x.reshape(len(rows), -1), list(rows.axis.categorical), axis=1)
        x = x / np.ptp(x, axis=0).clip(1e-300)
        return np.median(np.linalg.norm(x[self._neighbours] - x[:, None], axis=2), axis=1)

    @cached_property
    def _around(self) -> Floats:
        """The errors of each row's neighbours, in its own error bar, as a discrepancy would be."""
        bars = error_bars(self._rows)
        return np.asarray((self._robust_errors * bars)[self._neighbours] / bars[:, None])

    @cached_property
    def gaps(self) -> Floats:
        """How far each row's error is from the median of its neighbours'."""
        return np.asarray(self._robust_errors - np.median(self._around, axis=1))

    @property
    def _least_scale(self) -> float:
        """The scatter that the errors have at the least: 1 for counts and with error bars."""
        return float(self.problem.likelihood.is_discrete or self.problem.noise.is_given)

    @cached_property
    def _rounding(self) -> float:
        """The step to which y was rounded, if many of its values are equal; else zero."""
        y = np.unique(self._rows.y)
        is_rounded = self.problem.likelihood.has_noise and 1 < len(y) < 0.8 * len(self._rows)
        return float(np.diff(y).min() / np.median(error_bars(self._rows))) if is_rounded else 0.0

    def _gaps_from_trends(self, rows: Indices) -> Floats:
        """Return these rows' gaps. At an end of x, that is from the line through its neighbours.

        They all lie on one side of it, so their median would miss a steep misfit.
        """
        x, gaps = self._rows.x, self.gaps[rows]
        if x.ndim > 1:
            return gaps
        for index, row in enumerate(rows):
            offsets = x[self._neighbours[row, :_NEAREST]] - x[row]
            if np.ptp(offsets) and ((offsets > 0).all() or (offsets < 0).all()):
                line = scipy.stats.siegelslopes(self._around[row, :_NEAREST], offsets)
                gaps[index] = self._robust_errors[row] - line.intercept
        return gaps

    @cached_property
    def outliers(self) -> Indices:
        """The problem's rows that lie far from their neighbours, while those agree."""
        around, gaps, neighbours = self._around, self.gaps, self._neighbours
        bars = error_bars(self._rows)
        # The neighbours' median is the less sure, the wider their bars are beside the row's own.
        unsure = np.hypot(1, 0.45 * np.median(bars[neighbours], axis=1) / bars)
        scores = gaps / unsure
        scale = max(_scale(scores), self._least_scale, self._rounding / 2)
        is_as_stated = scale < self._least_scale * (1 + 2.5 / len(scores) ** 0.5)
        degrees = np.inf if is_as_stated else 0.5 * len(scores)
        limit = -special.stdtrit(degrees, _FALSE_ALARMS / 2 / len(self.problem.rows))
        far = np.flatnonzero(np.abs(scores) > limit * scale)
        if not (scale and len(far)):
            return np.empty(0, np.intp)

        # Where the scatter is wider, or the misfit steep, a row must lie further out.
        surroundings = self._nearest(self._position, min(_SURROUNDINGS, len(scores) // 2), far)
        local = np.array([_scale(scores[others]) for others in surroundings])
        is_lone: Mask = np.abs(scores[far]) > limit * local
        # Rows that crowd together say nothing of how much the misfit changes between sparse ones.
        reach = self._reach
        is_lone &= reach[far] <= _SPARSER * np.quantile(reach[surroundings], 0.4, axis=1)
        apart = (around - np.median(around, axis=1, keepdims=True))[far]
        is_lone &= np.abs(gaps[far]) > _AGREEING * np.median(np.abs(apart), axis=1) / _MAD
        # A run of rows that lean the same way is a discrepancy.
        leans = apart * np.sign(gaps[far, None])
        noise = scale * bars[neighbours[far]] / bars[far, None]
        is_lone &= np.sum((leans > 3 * noise)[:, :_NEAREST], axis=1) <= 1
        is_lone &= np.abs(self._gaps_from_trends(far)) > limit * scale * unsure[far]
        if (groups := self._rows.groups) is not None:
            # Nor may the row's own group go with it.
            mates = self._nearest(self._within_groups, 2, far)
            shared = (
                scores[mates] / scores[far, None] * (groups.codes[mates] == groups.codes[far, None])
            )
            is_lone &= shared.max(axis=1) < 0.4
            # An outlier draws its group's curve away from the group's other rows.
            sizes = pd.Series(np.abs(scores[far]))
            is_lone &= (sizes > sizes.groupby(groups.codes[far]).transform("max") / 2).to_numpy()
        return np.sort(self.chosen[far[is_lone]])

    def _second_differences(self) -> tuple[Indices, Floats, Indices]:
        """Return rows that have two neighbours in their group, their gaps from those, and both."""
        rows, errors = self._rows, self.errors
        _, site, sizes = np.unique(rows.x, axis=0, return_inverse=True, return_counts=True)
        site = site.ravel()
        if np.median(sizes) > 2:  # replicates take out a discrepancy exactly
            errors = errors - (np.bincount(site, errors) / sizes)[site]
            errors = errors * np.sqrt(sizes / (sizes - 1).clip(1))[site]
        pairs = self._nearest(self._within_groups, 2)
        is_used = (sizes[site] > 1) | (np.median(sizes) <= 2)
        if rows.groups is not None:
            is_used &= (rows.groups.codes[pairs] == rows.groups.codes[:, None]).all(axis=1)
        is_used &= ~np.isin(self.chosen, self.outliers)
        return np.flatnonzero(is_used), errors - errors[pairs].mean(axis=1), pairs

    @cached_property
    def uneven_scatter(self) -> tuple[int, Trend] | None:
        """The input along which the scatter clearly changes, and how; None if there is none."""
        used, gaps, pairs = self._second_differences()
        named = self._rows.named
        x = named.x.reshape(len(named), -1)
        inputs = [index for index in range(x.shape[1]) if index not in named.axis.categorical]
        if len(used) < 2 * _FEWEST_ROWS or not inputs:
            return None
        trends = {index: spread_trend(x[used, index], gaps[used], _OVERLAP) for index in inputs}
        index = min(trends, key=lambda index: trends[index].p_value)
        trend = trends[index]
        if not (trend.p_value * len(inputs) < _UNEVEN and trend.ratio > _LEAST_RATIO):
            return None
        # Noise gives neighbours gaps of opposite signs, and a sharp bend of the misfit like ones.
        widest = used[trend.widest]
        if np.abs(gaps[widest]).mean() < self._rounding:
            return None
        agreement = np.mean(np.sign(gaps[widest, None] * gaps[pairs[widest]]))
        return (index, trend) if agreement < 0 else None


def local_scatter(problem: Problem) -> LocalScatter | None:
    """Return `LocalScatter.of` the problem, which is cached with it."""
    # A strong reference back would keep the problem and its rows alive for good.
    return kept(problem, "local scatter", lambda: LocalScatter.of(weakref.proxy(problem)))


def outliers_of(problem: Problem) -> Indices:
    """Return the indices of the training rows that are outliers."""
    scatter = local_scatter(problem)
    return np.empty(0, np.intp) if scatter is None else scatter.outliers


def widened_bars(problem: Problem) -> WidenedBars | None:
    """Return the error bars, with each outlier's far wider than its distance from the rest."""
    if (scatter := local_scatter(problem)) is None or not len(scatter.outliers):
        return None
    outliers = problem.rows.take(scatter.outliers)
    factors = pd.Series(np.abs(scatter.gaps), scatter.chosen)[scatter.outliers].to_numpy()
    bars = _WIDER * error_bars(outliers) * factors
    return WidenedBars(replace(outliers, per_row={**outliers.per_row, NOISE_SD: bars}))


def outlier_words(rows: Observations, outliers: Indices) -> str:
    """Return a clause that counts the outliers, and names the first few."""
    # A row's label alone is easily mistaken for its line in a file, so its x goes with it.
    places = [
        rows.locate(row).strip() + ("" if rows.labels is None else f" ({rows.position(row, '')})")
        for row in outliers[:_NAMED]
    ]
    if len(outliers) == 1:
        return f"1 value of {rows.y_name} lies far from its neighbours, {places[0]}"
    lead = "such as " if len(outliers) > _NAMED else ""
    return (
        f"{len(outliers):,} values of {rows.y_name} lie far from their neighbours, "
        f"{lead}{listing(places)}"
    )
