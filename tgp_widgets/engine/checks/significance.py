"""Is there any discrepancy? A test against "M is right", with a simulated reference.

The statistic is a Bayes factor for a small Gaussian-process discrepancy, averaged over a fixed
ladder of lengthscales and amplitudes, so no slider can tune it. Whatever a fitted curve could have
absorbed is projected out first, in the data and in every simulation.

Rows in groups or with correlated errors get the same statistic, on residuals that were made
independent.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy
import torch
from scipy import special
from torch import Tensor

from tgp_widgets._memo import Memo
from tgp_widgets._notes import Note, Summarised, Summary
from tgp_widgets._text import count, listing, probability
from tgp_widgets._types import Floats, Indices, totals
from tgp_widgets.calibration.check import simulated_tail
from tgp_widgets.calibration.verdict import LEVEL
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.spacing import Spacing, one_hot
from tgp_widgets.engine.checks.local_scatter import outliers_of
from tgp_widgets.engine.curves.fitting import CurveFit
from tgp_widgets.engine.curves.whitening import orthonormal, whitening, working_residuals
from tgp_widgets.engine.model.corrections import slope_at
from tgp_widgets.engine.model.kernels import read_kernel
from tgp_widgets.engine.model.likelihoods import Scatter
from tgp_widgets.engine.model.likelihoods.base import of_rows
from tgp_widgets.engine.numerics.progress import checkpoint
from tgp_widgets.engine.numerics.tensors import (
    array,
    eye,
    recording,
    seeded_sample,
    tensor,
    tensors,
    zeros,
)
from tgp_widgets.engine.posterior.predictive import SIMULATIONS
from tgp_widgets.engine.problem.group_shapes import around_own_curves, typical_slopes
from tgp_widgets.engine.problem.record import Problem


@dataclass(frozen=True, eq=False)
class Linearisation:
    problem: Problem
    mean: Floats  # of each row's rate
    settings: Scatter  # that describe the scatter, for simulating it
    is_scale_known: bool
    sd: Floats  # of each row's rate
    along_r: Floats  # (rows, inputs read): the slope of a residual
    along_parameters: Floats  # (rows, fitted parameters)
    # Where `mean` is each group's own curve: what its parameters add to a residual, to first order.
    own: Floats | float = 0.0

    @classmethod
    def of(cls, problem: Problem, pins: Mapping[str, float], fitted: list[str]) -> Self:
        """Linearise the problem around M. `fitted` names a component's fitted parameters."""
        design, rows, likelihood = problem.design, problem.weighted_rows, problem.likelihood
        if problem.jacobian and problem.own_curves:
            return cls._around_own_curves(around_own_curves(problem), problem.jacobian.curve, pins)
        model = problem.sites.model
        held = problem.component_params
        site = design.of_row
        with recording():
            f = tensor(model[design.reads]).requires_grad_()
            predictor = design.predictor(f, held)
            along_f = array(torch.autograd.grad(predictor.sum(), f)[0])
        mean = design.mean(array(predictor))
        link = mean * (1 - mean) if design.log_odds else np.ones(len(mean))
        columns = [
            design.predict(model, held | {name: held[name] * (1 + 1e-6)}) - array(predictor)
            for name in fitted
        ]
        if jacobian := problem.jacobian:
            columns += list(np.einsum("sk,skp->ps", along_f, jacobian.of_f(design.x)[design.reads]))

        mean = mean.clip(*problem.mean_limits)[site]
        own = np.zeros(len(rows))
        if problem.has_heavy_tails and problem.of_groups is not None:
            own = problem.of_groups[rows.positions]  # or the tails would temper whole groups
            mean = mean + own
        level = problem.noise.known_level(pins)
        settings, is_scale_known = likelihood.fit_scatter(rows, mean, level, pins)
        sd = likelihood.rate_sd(mean, settings)
        gain = (link[site] / sd)[:, None]
        return cls(
            problem,
            mean,
            settings,
            is_scale_known,
            sd,
            gain * (along_f * slope_at(problem.transform, model)[design.reads])[site],
            gain * np.array(columns).reshape(-1, len(link)).T[site],
            own / sd,
        )

    @classmethod
    def _around_own_curves(
        cls, problem: Problem, curve: CurveFit, pins: Mapping[str, float]
    ) -> Self:
        """Linearise it around each group's own curve, against which a shared misfit is sharp."""
        rows, likelihood, random = problem.weighted_rows, problem.likelihood, problem.own_curves
        assert random is not None
        assert rows.groups is not None
        mean = random.own_curve(curve.formula, rows).clip(*problem.mean_limits)
        slopes = typical_slopes(problem, random)
        level = problem.noise.known_level(pins)
        settings, is_scale_known = likelihood.fit_scatter(rows, mean, level, pins)
        sd = likelihood.rate_sd(mean, settings)
        transform = problem.transform
        along_r = slope_at(transform, mean.clip(transform.low, transform.high)) / sd
        slopes = slopes * along_r[:, None]
        own = (slopes @ random.loadings * random.of_rows(rows.groups)).sum(axis=1)
        return cls(problem, mean, settings, is_scale_known, sd, along_r[:, None], slopes, own)

    def residuals(self, y: Floats) -> Floats:
        """Return the score of each row's mean. Heavy tails temper an outlier."""
        z = (y / self.problem.rows.size - self.mean) / self.sd
        return self.problem.likelihood.score(z, self.settings)


MAX_BINS = 400
_SIGNALS = np.geomspace(1, 1e3, 8)  # the discrepancy's total variance, in that of one residual


def _evened(x: Floats, spacings: Sequence[Spacing]) -> Floats:
    """Return each input scaled from 0 to 1; by rank, if its values are unevenly spread."""
    columns = [
        spacing.rank_of(column)
        if spacing.is_uneven
        else (column - column.min()) / (np.ptp(column) or 1)
        for column, spacing in zip(x.T, spacings, strict=True)
    ]
    return np.column_stack(columns)


def binned(problem: Problem, most: int = MAX_BINS) -> tuple[Indices, Floats, Indices]:
    """Return each row's bin, some x, and which of those each bin reads.

    The neighbouring sites in a bin share one r.
    """
    design = problem.design
    if not design.can_thin or len(design.x) <= most:
        return design.of_row, design.x, design.reads
    x = design.x.reshape(len(design.x), -1)
    categorical = problem.rows.axis.categorical
    if design.x.ndim == 1:
        group = np.arange(len(x)) * most // len(x)
    else:
        position = one_hot(_evened(x, problem.rows.spacings), categorical)
        sites = replace(problem.sites, x=tensor(position), orders=Memo(1))
        centres = array(sites.spread_out(most, np.ones(position.shape[1])))
        group = np.asarray(scipy.spatial.KDTree(centres).query(position)[1])
    centres = np.column_stack([totals(group, column) / np.bincount(group) for column in x.T])
    # Levels have no mean, so a bin takes those of its first site.
    first = np.unique(group, return_index=True)[1]
    centres[:, list(categorical)] = x[first][:, list(categorical)]
    return group[design.of_row], centres, np.arange(len(centres))[:, None]


def _kernels(x: Floats, rows: Observations) -> Iterator[Tensor]:
    """Yield kernel matrices: for all the inputs together, and for each of several alone.

    On uneven x, lengthscales in ranks follow the local spacing, however crowded or sparse.
    """
    x = x.reshape(len(x), -1)
    spacings = rows.spacings
    categorical = rows.axis.categorical
    unit = (x - x.min(axis=0)) / np.ptp(x, axis=0).clip(1e-300)
    kernel = read_kernel("matern52", np.zeros(1))
    shortest = np.clip(len(x) ** (-1 / x.shape[1]), 1 / 200, 1 / 12)
    even = _evened(x, spacings)
    lengths = np.geomspace(0.5, shortest, 6)
    # Levels are near enough for the longest lengthscale to join them, and the others to part them.
    choices = [(one_hot(even, categorical, 0.3), length) for length in lengths]
    if any(spacing.is_uneven for spacing in spacings):
        choices += [(one_hot(unit, categorical, 0.3), length) for length in lengths[::2]]
    if x.shape[1] > 1:
        for index in range(x.shape[1]):
            alone = one_hot(even[:, [index]], [0] if index in categorical else [])
            choices += [(alone, length) for length in (0.3, 0.06)]
    for inputs, length in choices:
        yield kernel.matrix(
            tensors({"lengthscale": length, "amplitude": 1}), tensor(inputs), tensor(inputs)
        )


def alternatives(x: Floats, rows: Observations) -> Iterator[Tensor]:
    """Yield the kernel matrices of the discrepancies that the test looks for.

    A few differ with any carried columns, since opposite misfits of two levels would cancel.
    """
    yield from _kernels(rows.axis.inputs.named_part(x), rows.named)
    if rows.axis.inputs.carried:
        yield from itertools.islice(_kernels(x, rows), 4)


def bayes_factors(u: Tensor, squares: Tensor | None, dof: int, signals: Iterator[Tensor]) -> Floats:
    """Return a log Bayes factor for each row of u, up to a constant, averaged over `signals`.

    `squares` is the whole sum of squares, if the scale is unknown.
    """
    by_pattern = []
    for signal in signals:
        checkpoint()
        sizes, vectors = torch.linalg.eigh(signal)
        gains = sizes.clamp_min(0)[:, None] / sizes.sum().clamp_min(1e-300) * tensor(_SIGNALS)
        explained = (u @ vectors).square() @ (gains / (1 + gains))
        fit = explained if squares is None else -dof * (-explained / squares[:, None]).log1p()
        by_pattern.append((fit - gains.log1p().sum(0)) / 2)
    return array(torch.cat(by_pattern, dim=1).logsumexp(1))


def _allowing_for_own_error(
    linear: Linearisation, x: Floats, reach: Tensor, u: Tensor, squares: Tensor, dof: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return `reach`, u and the squares, whitened for the model's own error if it has any.

    u has rows of observed residuals in an orthonormal basis, in which r at x has the effect
    `reach`. Unless the size of their noise is known, it is estimated beside that error.
    """
    problem = linear.problem
    if problem.own_error is None:
        return reach, u, squares
    rows = problem.rows
    step = _NUDGE * linear.sd * rows.size
    slope = np.mean(linear.residuals(rows.y + step) - linear.residuals(rows.y - step)) / 2 / _NUDGE
    points = tensor(x.reshape(len(x), *rows.inputs.shape[1:]))
    covariance = reach @ problem.own_error(points, points, False) @ reach.T
    sizes, vectors = torch.linalg.eigh(slope**2 * covariance)
    sizes = sizes.clamp_min(0)
    along = u @ vectors
    rest = (squares - along.square().sum(1)).clamp_min(0)
    noise = tensor(1)
    if not linear.is_scale_known:
        noises = squares[0] / dof * tensor(np.geomspace(1e-6, 2, 1000))
        totals = noises[:, None] + sizes
        costs = (totals.log() + along[0].square() / totals).sum(1) + rest[0] / noises
        noise = noises[(costs + (dof - len(sizes) - 1) * noises.log()).argmin()]
    whiten = vectors * (1 + sizes / noise).rsqrt() @ vectors.T
    whitened = rest + (u @ whiten).square().sum(1)
    # A model that errs less than it says must not make its residuals look large by comparison.
    least = 0 if linear.is_scale_known else float(noise) * (dof - 1)
    return whiten @ reach, u @ whiten, whitened.clamp_min(least)


_NUDGE = 1e-3  # of a row's SD, over which the slope of its score is taken
_MAX_ENTRIES = 5_000_000  # rows times bins
_FLIPPED_GROUPS = (8, 500)  # fewer have too few patterns of signs; more are flipped in sets


def _flipped(columns: Tensor, z: Tensor, owners: Indices, random: np.random.Generator) -> Tensor:
    """Return the columns' products with z, as each group's residuals change sign at random."""
    sets = torch.from_numpy(owners % _FLIPPED_GROUPS[1])
    sums = z.new_zeros(int(sets.max()) + 1, columns.shape[1])
    sums.index_add_(0, sets, columns * z[:, None])
    return tensor(random.choice([-1, 1], (SIMULATIONS, len(sums)))) @ sums


def tied_p_value(linear: Linearisation, random: np.random.Generator) -> float | None:
    """Return the simulated p-value, or None if the fitted curve leaves nothing to test."""
    problem, rows = linear.problem, linear.problem.rows
    of_row, x, _ = binned(problem, min(MAX_BINS, _MAX_ENTRIES // len(rows)))
    errors = working_residuals(rows, problem.likelihood, linear.mean, linear.sd, linear.settings)
    if errors @ errors <= 1e-24 * np.sum((linear.mean / linear.sd) ** 2):
        return 1.0  # the data lie on the model, to rounding
    if np.any(linear.own):
        nudge = _NUDGE * linear.sd
        at = (rows, problem.likelihood, linear.mean - nudge, linear.sd, linear.settings)
        errors = errors + linear.own * np.mean(working_residuals(*at) - errors) / _NUDGE
    is_normal = problem.is_gaussian
    is_known = linear.is_scale_known and is_normal
    gain = linear.along_r[:, 0]
    white = whitening(
        rows, errors, gain, linear.along_parameters, is_known, None, problem.group_kernel
    )
    along_x = np.zeros((len(rows), len(x)))
    along_x[np.arange(len(rows)), of_row] = gain
    along = white.apply(torch.from_numpy(along_x))
    z = white.apply(tensor(errors[:, None]))[:, 0]
    fitted = orthonormal(white.apply(tensor(linear.along_parameters)))
    largest = float(along.square().sum(0).max())
    along, z = along - fitted @ (fitted.T @ along), z - fitted @ (fitted.T @ z)

    sizes, vectors = torch.linalg.eigh(along.T @ along)
    is_left = sizes > 1e-8 * largest
    vectors = vectors[:, is_left]
    sizes = sizes[is_left].sqrt()
    if not len(sizes):
        return None
    basis, dof = along @ (vectors / sizes), len(rows) - fitted.shape[1]
    # Drawn for the bins, so that an arbitrary choice of eigenvectors does not matter.
    normal = tensor(random.standard_normal((SIMULATIONS, len(x)))) @ vectors
    rest = tensor(2 * random.standard_gamma(max(dof - len(sizes), 0) / 2, SIMULATIONS))
    reach, seen, total = _allowing_for_own_error(
        linear, x, (vectors * sizes).T, (z @ basis)[None], (z @ z)[None], dof
    )
    u, squares = [seen, normal], [total, normal.square().sum(1) + rest]
    if white.owners is not None and white.owners.max() >= _FLIPPED_GROUPS[0] - 1 and not is_normal:
        # Here the covariance is only a working one. Flipping whole groups does not rely on it.
        both = _flipped(torch.cat([basis, fitted], dim=1), z, white.owners, random)
        u.append(both[:, : len(sizes)])
        squares.append(z @ z - both[:, len(sizes) :].square().sum(1))
    signals = (reach @ gram @ reach.T for gram in alternatives(x, rows))
    factors = bayes_factors(torch.cat(u), None if is_known else torch.cat(squares), dof, signals)
    references = factors[1:].reshape(-1, SIMULATIONS)
    return max(simulated_tail(reference, float(factors[0])) for reference in references)


_MAX_SIMULATED_ROWS = 3_000  # beyond, sums over a group are normal enough
_COMPLETIONS = 200


@dataclass(frozen=True, eq=False, repr=False)
class DiscrepancyTest(Summarised):
    """The result of `Fit.test_discrepancy`.

    Attributes:
        p_value: The chance of residuals as patterned as these, if the model were right.
        verdict: The same, as a sentence.
        notes: Caveats, in sentences.

    Example:
        >>> fit = tgp.fit(tgp.datasets.growth(), x="age", y="height", model=tgp.models.linear)
        >>> fit.test_discrepancy().verdict
        'The model is off: chance seldom leaves such a pattern in the errors (p = 5.0e-4).'
    """

    p_value: float
    verdict: str
    notes: tuple[str, ...]

    def _summary(self) -> Summary:
        rows = [("p", probability(self.p_value))]
        return Summary("Test for discrepancy", rows, [self.verdict], self.notes)


def _p_value(linear: Linearisation, random: np.random.Generator) -> float | None:
    problem, rows = linear.problem, linear.problem.rows
    group, x, reads = binned(problem)
    jacobian = orthonormal(tensor(linear.along_parameters))

    # Each group's residuals add up to one of unit variance, weighted by what they say about r.
    reach = np.linalg.norm(linear.along_r, axis=1) + 1e-150
    shares = reach / np.sqrt(totals(group, reach**2))[group]

    def pooled(columns: Tensor) -> Tensor:
        sums = columns.new_zeros(len(reads), columns.shape[1])
        return sums.index_add_(0, torch.from_numpy(group), columns * tensor(shares)[:, None])

    absorbed = pooled(jacobian)
    left, vectors = torch.linalg.eigh(eye(len(reads)) - absorbed @ absorbed.T)
    vectors = vectors[:, left > 0.05]
    left = left[left > 0.05].sqrt()
    if not len(left):
        return None
    along_x = zeros(len(reads), len(x))
    along_x = (vectors * left).T @ along_x.scatter_add_(
        1, torch.from_numpy(reads), pooled(tensor(linear.along_r))
    )

    y = rows.y[None]
    dof = len(rows) - jacobian.shape[1]
    order = rows.order()
    scatter = of_rows(linear.settings, order)
    if rows.is_censored:
        means = np.tile(linear.mean[order], (min(_COMPLETIONS, 1 + 2_000_000 // len(rows)), 1))
        y = problem.likelihood.completed(rows.y[order], means, scatter, random)[
            :, np.argsort(order)
        ]
    seen = len(y)
    is_normal = problem.likelihood.is_gaussian or len(rows) > _MAX_SIMULATED_ROWS
    if not is_normal:
        simulated = problem.likelihood.simulate(
            np.tile(linear.mean[order], (SIMULATIONS, 1)), scatter, random
        )
        y = np.vstack([y, simulated[:, np.argsort(order)]])
    z = tensor(linear.residuals(y))
    z = z - z @ jacobian @ jacobian.T
    u = pooled(z.T).T @ (vectors / left)
    squares = z.square().sum(1)
    along_x, u[:seen], squares[:seen] = _allowing_for_own_error(
        linear, x, along_x, u[:seen], squares[:seen], dof
    )
    if is_normal:
        # Drawn for the groups, so that an arbitrary choice of eigenvectors does not matter.
        normal = tensor(random.standard_normal((SIMULATIONS, len(reads)))) @ vectors
        rest = tensor(2 * random.standard_gamma(max(dof - len(left), 0) / 2, SIMULATIONS))
        u, squares = torch.cat([u, normal]), torch.cat([squares, normal.square().sum(1) + rest])
    if float(squares[0]) <= 1e-24 * float(np.sum((linear.mean / linear.sd) ** 2)):
        return 1.0  # the data lie on the model, to rounding
    signals = (along_x @ gram @ along_x.T for gram in alternatives(x, problem.rows))
    factors = bayes_factors(u, None if linear.is_scale_known else squares, dof, signals)
    # The Bayes factor of censored rows is the mean of that of their completions.
    return simulated_tail(factors[seen:], float(special.logsumexp(factors[:seen], b=1 / seen)))


def p_value_around(linear: Linearisation) -> float | None:
    """Return the test's p-value around any fitted curve; None if that leaves nothing to test."""
    p_value = _p_value if linear.problem.rows.ties is None else tied_p_value
    return p_value(linear, np.random.default_rng(linear.problem.seed))


def _verdict(p: float, where: str = "") -> str:
    p_text = f"p = {probability(p)}"
    if p > LEVEL:
        return f"No evidence against the model ({p_text}), which does not prove it right."
    return f"The model is off{where}: chance seldom leaves such a pattern in the errors ({p_text})."


def discrepancy_test(
    problem: Problem, pins: Mapping[str, float], fitted: list[str]
) -> DiscrepancyTest:
    """Return the test against "M is right". `fitted` names a component's fitted parameters."""
    notes = []
    if len(outliers := outliers_of(problem)) and not problem.has_heavy_tails:
        problem = replace(
            problem, rows=problem.rows.take(np.delete(np.arange(len(problem.rows)), outliers))
        )
        text = f"The test leaves out {count(len(outliers), 'outlier')}; see fit.residuals."
        notes.append(Note("outliers_left_out", text))
    sites = len(problem.design.reads)
    if not problem.design.can_thin and sites > 2 * MAX_BINS:
        problem = problem.on_sites(seeded_sample(sites, 2 * MAX_BINS))
        text = f"The test uses a sample of {2 * MAX_BINS} of the {sites:,} distinct rows."
        notes.append(Note("sampled_test", text))
    p = p_value_around(Linearisation.of(problem, pins, fitted))
    if p is None:
        return DiscrepancyTest(
            1.0, "The model can pass through all these x, so they cannot test it.", ()
        )
    text = (
        f"p comes from {SIMULATIONS:,} simulations of the model, and cannot fall below "
        f"{1 / (1 + SIMULATIONS):.1g}. It assumes the kind of noise that the likelihood names."
    )
    notes.append(Note("simulated", text))
    return DiscrepancyTest(p, _verdict(p), tuple(notes))


def joint_test(tests: Mapping[str, DiscrepancyTest]) -> DiscrepancyTest:
    """Return the least of the outputs' p-values, times their number (Bonferroni)."""
    if len(tests) == 1:
        return next(iter(tests.values()))
    adjusted = {name: min(len(tests) * test.p_value, 1.0) for name, test in tests.items()}
    p = min(adjusted.values())
    off = [name for name, adjusted_p in adjusted.items() if adjusted_p <= LEVEL]
    note = (
        f"To allow for testing {len(tests)} outputs, p is {len(tests)} times the least of their "
        "own."
    )
    notes = dict.fromkeys(note for test in tests.values() for note in test.notes)
    return DiscrepancyTest(p, _verdict(p, f" for {listing(off)}" if off else ""), (note, *notes))
