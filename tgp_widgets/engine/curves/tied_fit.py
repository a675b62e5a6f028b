"""A curve's parameters when the rows are tied: generalised least squares, reweighted in turn.

For likelihoods other than the Gaussian, these are generalised estimating equations.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from tgp_widgets._types import Floats
from tgp_widgets.data.covariance import Correlation
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.curves.guard import inner_limits
from tgp_widgets.engine.curves.maximum_likelihood import Optimum, correlation_of, descent
from tgp_widgets.engine.curves.tied_residuals import Whitening, whitening, working_residuals
from tgp_widgets.engine.model.corrections import slope_at
from tgp_widgets.engine.model.likelihoods import Likelihood
from tgp_widgets.engine.model.noise import read_noise_model
from tgp_widgets.engine.model.transforms import Bijector
from tgp_widgets.engine.numerics.finite_differences import effects, independent_differences
from tgp_widgets.engine.numerics.least_squares import Residuals
from tgp_widgets.engine.numerics.tensors import array, tensor

_ROUNDS, _SETTLED = 6, 0.02  # a move, in standard errors


@dataclass(frozen=True, eq=False)
class _Weighting:
    """Makes errors of the rows' rates independent, with unit variance, around one curve."""

    white: Whitening
    sd: Floats
    errors: Floats  # the working ones of that curve

    def __call__(self, errors: Floats) -> Floats:
        return array(self.white.apply(tensor(errors / self.sd)[:, None]))[:, 0]


@dataclass(frozen=True, eq=False)
class TiedFit:
    mean: Callable[[Floats], Floats]  # of each row, for values of the parameters
    rows: Observations
    likelihood: Likelihood
    transform: Bijector
    pins: Mapping[str, float]
    bounds: tuple[Floats, Floats]

    def _weighting(self, found: Optimum, last: _Weighting | None = None) -> _Weighting:
        rows, likelihood, transform = self.rows, self.likelihood, self.transform
        mean = self.mean(found.values).clip(*inner_limits(likelihood.support, rows.rate))
        level = 1.0 if read_noise_model(rows, likelihood.has_noise).is_given else None
        settings, is_known = likelihood.fit_scatter(rows, mean, level, self.pins)
        sd = np.sqrt(likelihood.mean_variance(mean, 0 * mean, settings)) / rows.size
        differences = independent_differences(
            lambda values: self.mean(values) / sd, found.values, found.steps, *self.bounds
        )
        z = working_residuals(rows, likelihood, mean, sd, settings)
        white = whitening(
            rows,
            z,
            slope_at(transform, mean.clip(transform.low, transform.high)) / sd,
            np.array([each.change for each in differences]).reshape(-1, len(rows)).T,
            is_known and likelihood.is_gaussian and not rows.is_censored,
            None if last is None else last.white.values,
        )
        return _Weighting(white, sd, z * sd)

    def _reweighted(self, found: Optimum) -> tuple[Optimum, _Weighting]:
        rates, weigh = self.rows.rate, self._weighting(found)
        for turn in range(1 if isinstance(self.rows.ties, Correlation) else _ROUNDS):
            weigh = self._weighting(found, weigh) if turn else weigh
            scale = float(np.linalg.norm(weigh(rates - rates.mean()))) or 1.0

            def residuals(values: Floats, weigh: Residuals = weigh, scale: float = scale) -> Floats:
                return weigh(rates - self.mean(values)) / scale

            values, converged, at_bound = descent(*self.bounds, found.noise)(
                residuals, found.values
            )
            move = np.linalg.norm(weigh(self.mean(values) - self.mean(found.values)))
            found = replace(found, values=values, converged=converged, at_bound=at_bound)
            if move < _SETTLED:
                break
        return found, weigh

    def _standard_errors(
        self, found: Optimum, weigh: _Weighting, errors: Floats
    ) -> tuple[Floats, Floats | None]:
        """For groups, the larger of the covariance's own and of how their pulls really scatter.

        With them comes the correlation, which is the covariance's own.
        """
        differences = independent_differences(
            lambda values: weigh(self.mean(values)), found.values, found.steps, *self.bounds
        )
        if len(differences) < len(found.values):
            return np.full(len(found.values), np.nan), None
        columns, shifts = effects(differences)
        influence = np.linalg.pinv(columns).T @ shifts
        variances = np.sum(influence**2, axis=0)
        if (owners := weigh.white.owners) is not None:
            pulls = np.array([np.bincount(owners, each) for each in influence.T * weigh(errors)])
            size = pulls.shape[1]
            variances = np.maximum(variances, np.sum(pulls**2, axis=1) * size / (size - 1))
        return np.sqrt(variances), correlation_of(influence.T @ influence)

    def run(self, independent: Optimum) -> Optimum:
        """From the fit that takes the rows as independent."""
        if independent.separates or not len(independent.values):
            return independent
        is_exact = np.allclose(self.mean(independent.values), self.rows.rate, rtol=1e-13, atol=0)
        if is_exact and not isinstance(self.rows.ties, Correlation):
            return independent  # no residuals are left to estimate a covariance from
        # Squares would undo what heavy tails and limits are for. Their estimate is still sound.
        is_kept = self.likelihood.has_heavy_tails or self.rows.is_censored
        found, weigh = (
            (independent, self._weighting(independent))
            if is_kept
            else self._reweighted(independent)
        )
        misses = weigh.errors if is_kept else self.rows.rate - self.mean(found.values)
        errors, correlation = self._standard_errors(found, weigh, misses)
        errors = np.maximum(errors, independent.standard_errors) if is_kept else errors
        errors = np.where(found.at_bound, np.nan, errors)
        return replace(found, standard_errors=errors, correlation=correlation)
