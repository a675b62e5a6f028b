"""Score rows against their predictive distributions: held out, or each left out in turn.

A training row is left out by taking its factor from the posterior, which leaves the *cavity*.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy
import torch
from scipy import special
from torch import Tensor

from tgp_widgets._types import Floats
from tgp_widgets.calibration.scores import Scores
from tgp_widgets.data.observations import MAX_JOINT, Observations
from tgp_widgets.data.per_row import CENSORED, NOISE_SD
from tgp_widgets.engine.inference.elbo import Expectation
from tgp_widgets.engine.inference.factors import Factors, times
from tgp_widgets.engine.inference.latent import Latent
from tgp_widgets.engine.inference.tied import CorrelatedLatent
from tgp_widgets.engine.model.design import design_of
from tgp_widgets.engine.model.likelihoods import Likelihood, Scatter
from tgp_widgets.engine.numerics.tensors import array, eye, recording, tensor
from tgp_widgets.engine.posterior.mixture import Posterior
from tgp_widgets.engine.posterior.predictive import own_scatter
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.problem.sites import Sites

# Limits on the share of the precision that a row leaves, and on its own over the prior's.
_DOUBTFUL, _HOPELESS = (0.02, 1e8), (1e-6, 1e12)


def _factors(data: Expectation, mean: Tensor, covariance: Tensor) -> Factors:
    if mean.shape[1] == 1:
        # A variance can round to zero, and then shows no curvature.
        covariance = covariance.maximum(1e-12 * data.prior.variance[..., None])
    return data.natural_target(mean, covariance)


@dataclass(frozen=True, eq=False)
class LeavingOut:
    problem: Problem
    latent: Latent

    @cached_property
    def _without_sites(self) -> tuple[Tensor, Tensor, Factors]:
        """Each site's mean and variance given all the others, by one inverse; and its factor."""
        sites, latent = self.problem.sites, self.latent
        data = Expectation(self.problem, sites, latent.values)
        mean, variance = latent.marginals(sites.x)
        factors = _factors(data, data.prior.mean + mean[:, None], variance[:, None, None])
        precision = factors.precision.flatten()
        centre = data.prior.mean.flatten()
        signs = torch.where(precision < 0, -1.0, 1.0).double()  # negative for a Student-t outlier
        sqrt_precision = precision.abs().maximum(1e-8 / data.prior.variance.max()).sqrt()
        errors = factors.shift.flatten() * signs / sqrt_precision**2 - centre
        matrix = latent.kernel.matrix(latent.values, sites.x, sites.x).clone()
        matrix.diagonal().add_(1e-16 * matrix.trace())
        matrix.mul_(sqrt_precision).mul_(sqrt_precision[:, None]).diagonal().add_(signs)
        inverse = torch.linalg.inv(matrix)
        misses = inverse @ (sqrt_precision * errors) / (sqrt_precision * inverse.diagonal())
        variances = (1 / inverse.diagonal() - signs) / sqrt_precision**2
        return centre + errors - misses, variances.clamp_min(0), factors

    def _from_the_others(self, rows: Observations, own: Factors) -> tuple[Tensor, Tensor]:
        training, of_row = self.problem.rows.positions, self.problem.design.of_row
        order = np.argsort(training)
        site = of_row[order[np.searchsorted(training, rows.positions, sorter=order)]]
        means, variances, whole = self._without_sites
        # The other rows at the same x still count.
        is_shared = torch.from_numpy(np.bincount(of_row)[site] > 1)
        precision = (whole.precision[site] - own.precision).flatten() * is_shared
        shift = (whole.shift[site] - own.shift).flatten() * is_shared
        gain = 1 + variances[site] * precision
        mean = (means[site] + variances[site] * shift) / gain
        return mean[:, None], (variances[site] / gain)[:, None, None]

    def moments(
        self, rows: Observations, data: Expectation, mean: Tensor, covariance: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return each row's leave-one-out mean and covariance of r, from those with the row.

        `data` has a site for each row. Dividing out the row's own factor is quick, but leaves only
        rounding errors where that row alone fixed r. Those rows are predicted from the others
        afresh.
        """
        row_factors = _factors(data, mean, covariance)
        identity = eye(mean.shape[1])
        kept = identity - covariance @ row_factors.precision
        problem = self.problem
        can_invert = problem.design.observes_f and len(problem.sites) <= MAX_JOINT
        can_invert = can_invert and not problem.is_tied
        least, most = _DOUBTFUL if can_invert else _HOPELESS
        relative_precision = (row_factors.precision_diagonal * data.prior.variance).sum(1)
        is_precise = (torch.linalg.det(kept) < least) | (relative_precision > most)
        if is_precise.any() and not can_invert:
            raise ValueError(
                "Some rows are so precise that they cannot be taken out of this fit again. "
                "Give folds=10, or hold some rows out."
            )
        kept = torch.where(is_precise[:, None, None], identity, kept)
        pull = times(covariance, row_factors.shift - times(row_factors.precision, mean))
        mean = mean - torch.linalg.solve(kept, pull)
        covariance = torch.linalg.solve(kept, covariance)
        if is_precise.any():
            afresh = self._from_the_others(rows, row_factors)
            mean[is_precise], covariance[is_precise] = (moment[is_precise] for moment in afresh)
        return mean, (covariance + covariance.mT) / 2


_CHUNK = 400  # rows
_LATTICE = np.linspace(-9, 9, 73)[:, None]
_ZOOM, _MAX_ZOOMS = np.linspace(-1, 1, 41)[:, None], 12
# A Fibonacci lattice over the levels of f and of the noise.
_LEVELS = (np.arange(377)[:, None] * [1, 233] % 377 + 0.5) / 377
_DRAWS = 1_024


def _normal_scores(y: Floats, mean: Floats, sd: Floats) -> Scores:
    z = (y - mean) / sd
    log_density = -(z**2 + np.log(2 * np.pi)) / 2
    level = special.ndtr(z)
    crps = sd * (z * (2 * level - 1) + 2 * np.exp(log_density) - np.pi**-0.5)
    return Scores(log_density - np.log(sd), crps, level, level)


def _mixture_scores(
    y: Floats, f: Floats, log_weights: Floats, draws: Floats, likelihood: Likelihood, own: Scatter
) -> Scores:
    """Return the rows' scores, from weighted values `f` of each row's mean.

    The CRPS comes from `draws`, which are equally likely ones.
    """
    log_weights = special.log_softmax(log_weights, axis=0)
    log_score = special.logsumexp(likelihood.log_probability(y, f, own) + log_weights, axis=0)
    below, up_to = ((np.exp(log_weights) * end).sum(axis=0) for end in likelihood.levels(y, f, own))
    draws = np.sort(likelihood.quantile(_LEVELS[:, 1:], draws, own), axis=0)
    # Beyond a censored row's limit, nothing tells how far off a prediction is.
    side = np.broadcast_to(own.get(CENSORED, 0.0), y.shape)
    y = likelihood.limit(y, side)
    draws = np.where((draws - y) * side > 0, y, draws)
    spread = np.einsum("k,kn->n", 2 * np.sort(_LEVELS[:, 0]) - 1, draws) / len(draws)
    crps = (np.abs(draws - y).mean(axis=0) - spread).clip(0)
    return Scores(log_score, crps, below, up_to)


def _scores_along(
    y: Floats, mean_at: Callable[[Floats], Floats], likelihood: Likelihood, own: Scatter
) -> Scores:
    """Return the rows' scores by quadrature. `mean_at` maps normal scores to each row's mean."""
    z = _LATTICE + 0 * y
    reach = 0.5
    # An observation can be far sharper than its prediction, so look again where it points.
    for zooms in range(0 if likelihood.is_binary else _MAX_ZOOMS):
        heights = likelihood.log_probability(y, mean_at(z), own) - z**2 / 2
        if zooms >= 2 and ((heights > heights.max(axis=0) - 2).sum(axis=0) > 6).all():
            break
        peak = np.take_along_axis(z, heights.argmax(axis=0)[None], axis=0)
        z = np.sort(np.vstack([z, peak + reach * _ZOOM]), axis=0)
        reach = reach / 8
    log_weights = np.log(np.gradient(z, axis=0).clip(1e-300)) - z**2 / 2
    draws = mean_at(special.ndtri(_LEVELS[:, :1]) + 0 * y)
    return _mixture_scores(y, mean_at(z), log_weights, draws, likelihood, own)


def _row_expectation(problem: Problem, latent: Latent, rows: Observations) -> Expectation:
    """Return the expected log likelihood of these rows, with a site for each row."""
    design = design_of(rows).by_row()
    pooled = design.pool(problem.likelihood, problem.noise.weighted(rows))
    reads = torch.from_numpy(design.reads)
    sites = Sites(tensor(design.x), problem.model_at(design.x), pooled, reads)
    return Expectation(problem, sites, latent.values, design)


def _moments(latent: Latent, data: Expectation) -> tuple[Tensor, Tensor]:
    """Return the posterior mean and covariance of the r that each row reads."""
    x = tensor(data.design.x)
    reads = data.reads
    if reads.shape[1] == 1:
        mean, variance = latent.marginals(x)
        covariance = variance[reads][..., None]
    else:
        mean, covariance = latent.joint(x)
        covariance = covariance[reads[:, :, None], reads[:, None, :]]
    return data.prior.mean + mean[reads], covariance


def _member_scores(
    problem: Problem, latent: Latent, rows: Observations, own: Scatter, leaving: LeavingOut | None
) -> Scores:
    data = _row_expectation(problem, latent, rows)
    likelihood = problem.likelihood
    if leaving and isinstance(latent, CorrelatedLatent):
        errors, sds = latent.left_out()
        place = pd.Index(problem.rows.positions).get_indexer(pd.Index(rows.positions))
        return _normal_scores(errors[place], np.zeros(len(rows)), sds[place])
    if problem.is_tied:
        prior = problem.prior(latent.values, tensor(rows.x), problem.model_at(rows.x))
        mean, variance = latent.at_rows(rows, prior, is_joint=False)
        mean = mean[:, None]
        covariance = variance[:, None, None]
    else:
        mean, covariance = _moments(latent, data)
    if leaving:
        mean, covariance = leaving.moments(rows, data, mean, covariance)
    if problem.is_gaussian and not rows.is_censored:
        total = array(covariance[:, 0, 0]) + np.square(own[NOISE_SD])
        return _normal_scores(rows.y, array(data.prior.f(mean)[:, 0]), np.sqrt(total))
    low, high = likelihood.support

    def mean_at(r: Tensor) -> Floats:
        predictor = data.design.predictor(data.prior.f(r), problem.component_params)
        return data.design.mean(array(predictor)).clip(low + 1e-200, high - 1e-16)

    if mean.shape[1] == 1:
        sd = covariance[:, 0].clamp_min(0).sqrt()
        return _scores_along(
            rows.y, lambda z: mean_at(mean + sd * tensor(z)[..., None]), likelihood, own
        )
    sizes, vectors = torch.linalg.eigh(covariance)
    unit = scipy.stats.qmc.Sobol(mean.shape[1], scramble=False).random(_DRAWS) + 0.5 / _DRAWS
    factor = vectors * sizes.clamp_min(0).sqrt()[:, None]
    f = mean_at(mean + torch.einsum("nij,kj->kni", factor, tensor(special.ndtri(unit))))
    draws = np.sort(f, axis=0)[(_LEVELS[:, 0] * _DRAWS).astype(int)]
    return _mixture_scores(rows.y, f, np.zeros_like(f), draws, likelihood, own)


def joined(parts: list[Scores]) -> Scores:
    return Scores(*np.hstack([dataclasses.astuple(part) for part in parts]))


def score_rows(posterior: Posterior, rows: Observations, leave_out: bool = False) -> Scores:
    """Return each row's log score, CRPS and predictive CDF.

    With `leave_out`, the rows are among those that the posterior has seen, and each is left out in
    turn.
    """
    chunks = []
    problem = posterior.problem
    rows = rows if leave_out else problem.as_seen(rows)
    leaving = [LeavingOut(problem, latent) if leave_out else None for latent in posterior.members]
    size = _CHUNK * (50 if problem.is_gaussian and not rows.is_censored else 1)
    for part in np.array_split(np.arange(len(rows)), -(-len(rows) // size)):
        some = rows.take(part)
        members = zip(
            posterior.members, posterior.settings(own_scatter(some), some.x), leaving, strict=True
        )
        with recording():
            by_member = [
                _member_scores(problem, m, some, scatter, out) for m, scatter, out in members
            ]
        log_score, *others = np.stack([dataclasses.astuple(scores) for scores in by_member], axis=1)
        # Without a row, the sets of hyperparameters that predicted it well count for less.
        log_weights = np.log(posterior.weights)[:, None] - (
            log_score if leave_out else 0 * log_score
        )
        log_weights = special.log_softmax(log_weights, axis=0)
        mixed = ((np.exp(log_weights) * values).sum(axis=0) for values in others)
        chunks.append(Scores(special.logsumexp(log_score + log_weights, axis=0), *mixed))
    return joined(chunks)
