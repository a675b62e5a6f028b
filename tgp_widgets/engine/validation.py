"""A fit's predictive distribution at held-out rows, handed to the calibration checks."""

import numpy as np

from tgp_widgets._types import Floats, Indices
from tgp_widgets.calibration.check import Calibration, check_errors, check_held_out_size
from tgp_widgets.calibration.simulated import Simulation, check_simulation
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.filtering import conditional_residuals
from tgp_widgets.engine.likelihoods import Binomial, Gaussian
from tgp_widgets.engine.posterior import Posterior
from tgp_widgets.engine.predictive import Predictive

_FEW_ROWS = 100
_TINY = 1e-12  # keeps a mean off its limit, where an observation could be impossible


def validate_rows(
    posterior: Posterior, rows: Observations, basis: str, estimated: bool
) -> Calibration:
    check_held_out_size(len(rows))
    problem, likelihood = posterior.problem, posterior.problem.likelihood
    likelihood.check(rows)
    notes = rows.notes + _caveats(rows, problem.rows, estimated, likelihood.is_discrete)
    # A fixed order makes every result independent of the user's. Whitening must not see y.
    order = rows.order()
    if isinstance(likelihood, Gaussian):
        order = np.lexsort([*rows.per_row.values(), rows.sites()[1]])
    rows = rows.take(order)
    for_f, for_y, for_residuals = np.random.default_rng(problem.seed).spawn(3)
    predictive, settings = Predictive.at(posterior, rows, for_f), posterior.settings(rows.per_row)

    site, size = predictive.site, rows.size
    low, high = likelihood.support
    limits = low + _TINY * float(np.abs(problem.rows.rate).mean() or 1), high - _TINY
    f_mean = predictive.mean[site].clip(*limits)
    covariance = predictive.covariance[np.ix_(site, site)]
    noise = likelihood.mean_variance(f_mean, covariance.diagonal(), settings)
    covariance = covariance * np.outer(size, size) + np.diag(noise)
    mean, simulated = size * f_mean, None
    if not problem.is_gaussian:
        simulated = likelihood.simulate(predictive.draws[:, site].clip(*limits), settings, for_y)
    if isinstance(likelihood, Gaussian) or simulated is None:
        errors = None if simulated is None else simulated - mean
        return check_errors(rows.y - mean, covariance, basis, order, errors, notes)

    residuals = conditional_residuals(
        predictive, rows.y, likelihood, settings, limits, for_residuals
    )
    simulation = Simulation(
        y=rows.y,
        mean=mean,
        covariance=covariance,
        noise=noise,
        simulated=simulated,
        bins=_bins(site, f_mean if rows.component else rows.x),
        is_discrete=likelihood.is_discrete,
        trials=size if isinstance(likelihood, Binomial) else None,
    )
    return check_simulation(simulation, residuals[np.argsort(order)], notes)


def _bins(site: Indices, position: Floats) -> Indices:
    """The sites if they are few; otherwise about ten runs of neighbouring ones."""
    if site.max() < 20:
        return site
    edges = np.quantile(position, np.linspace(0, 1, min(10, len(site) // 5) + 1)[1:-1])
    return np.unique(np.searchsorted(edges, position), return_inverse=True)[1]


def _caveats(
    rows: Observations, training: Observations, estimated: bool, is_discrete: bool
) -> tuple[str, ...]:
    notes = []
    if estimated and len(training) < _FEW_ROWS:
        notes.append(
            f"The check treats hyperparameters estimated from {len(training)} rows as known. "
            "With so few, it can fail even when the kernel is right."
        )
    if _repeats_training(rows, training, is_discrete):
        notes.append(
            "Every held-out row is also a training row. Unless that is chance, this is no "
            "independent check."
        )
    return tuple(notes)


def _repeats_training(rows: Observations, training: Observations, is_discrete: bool) -> bool:
    if not (rows.component or is_discrete):
        return bool(np.isin(rows.x + 1j * rows.y, training.x + 1j * training.y).all())
    # Counts repeat by chance, so only the whole training set is suspect.
    if len(rows) != len(training):
        return False
    first, second = rows.take(rows.order()), training.take(training.order())
    return np.array_equal(first.x, second.x) and np.array_equal(first.y, second.y)
