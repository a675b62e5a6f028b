"""A fit's predictive distribution at held-out rows, handed to the calibration checks."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tgp_widgets._text import count
from tgp_widgets._types import Floats, Indices
from tgp_widgets.calibration.check import Calibration, check_errors, require_held_out
from tgp_widgets.calibration.correlation import Neighbours
from tgp_widgets.calibration.simulated import Simulation, check_simulation
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.extremes import extreme_rows
from tgp_widgets.engine.filtering import conditional_residuals
from tgp_widgets.engine.likelihoods import Binomial, Gaussian, Likelihood, Settings
from tgp_widgets.engine.posterior import Posterior
from tgp_widgets.engine.predictive import Predictive
from tgp_widgets.engine.problem import Problem
from tgp_widgets.engine.tensors import seeded_sample

MAX_CHECKED = 2_000
_FEW_ROWS = 100
_TINY = 1e-12  # keeps a mean off its limit, where an observation could be impossible


def checked_sample(posterior: Posterior, rows: Observations, size: int) -> Observations:
    """The check costs the cube of the number of points, so of very many it takes a sample."""
    if len(rows) <= size:
        return rows
    kept = rows.order()[seeded_sample(len(rows), size, posterior.problem.seed)]
    note = f"The check uses a random sample of {size:,} of the {len(rows):,} held-out points."
    if len(far := np.setdiff1d(extreme_rows(posterior, rows), kept)):
        kept = np.append(kept, far)
        note += f" It also takes {count(len(far), 'point')} too far out for chance"
        note += "." if rows.component else f", such as at {rows.axis.locate(rows.x, far[0])}."
    return replace(rows.take(np.sort(kept)), notes=(*rows.notes, note))


def _simulate(
    likelihood: Likelihood,
    f: Floats,
    members: Indices,
    settings: list[Settings],
    random: np.random.Generator,
) -> Floats:
    if len(settings) == 1 or likelihood.is_discrete:
        return likelihood.simulate(f, settings[0], random)
    simulated = np.empty_like(f)
    for index, own in enumerate(settings):
        simulated[members == index] = likelihood.simulate(f[members == index], own, random)
    return simulated


def validate_rows(
    posterior: Posterior, rows: Observations, basis: str, estimated: bool
) -> Calibration:
    """`estimated` is whether estimates of the hyperparameters are taken as known."""
    require_held_out(len(rows))
    problem, likelihood = posterior.problem, posterior.problem.likelihood
    likelihood.check(rows)
    is_mixture = len(posterior.members) > 1
    rows = checked_sample(posterior, rows, MAX_CHECKED // 2 if is_mixture else MAX_CHECKED)
    notes = rows.notes + _caveats(rows, problem, estimated and not is_mixture)
    # A fixed order makes every result independent of the user's. Whitening must not see y.
    order = rows.order()
    if isinstance(likelihood, Gaussian):
        order = np.lexsort([*rows.per_row.values(), rows.sites()[1]])
    rows = rows.take(order)
    for_f, for_y, for_residuals = np.random.default_rng(problem.seed).spawn(3)
    predictive = Predictive.at(posterior, rows, for_f)
    settings = posterior.settings(rows.per_row, rows.x)
    neighbours = None if rows.component else Neighbours.among(rows.x)

    site, size = predictive.site, rows.size
    low, high = likelihood.support
    limits = low + _TINY * problem.typical_rate, high - _TINY
    f_mean = predictive.mean[site].clip(*limits)
    covariance = predictive.covariance[np.ix_(site, site)]
    noises = [likelihood.mean_variance(f_mean, covariance.diagonal(), own) for own in settings]
    noise = np.einsum("k,kn->n", posterior.weights, noises)
    covariance = covariance * np.outer(size, size) + np.diag(noise)
    mean, simulated = size * f_mean, None
    if not posterior.is_normal:
        draws = predictive.draws[:, site].clip(*limits)
        simulated = _simulate(likelihood, draws, predictive.members, settings, for_y)
    if isinstance(likelihood, Gaussian) or simulated is None:
        errors = None if simulated is None else simulated - mean
        return check_errors(rows.y - mean, covariance, basis, order, neighbours, errors, notes)

    typical = posterior.typical_settings(rows.per_row, rows.x)
    residuals = conditional_residuals(
        predictive, rows.y, likelihood, typical, limits, for_residuals
    )
    simulation = Simulation(
        y=rows.y,
        mean=mean,
        covariance=covariance,
        noise=noise,
        simulated=simulated,
        bins=_bins(site, f_mean if rows.x.ndim > 1 else rows.x),
        is_discrete=likelihood.is_discrete,
        trials=size if isinstance(likelihood, Binomial) else None,
        neighbours=neighbours,
        is_mixture=is_mixture,
    )
    return check_simulation(simulation, residuals[np.argsort(order)], notes)


def _bins(site: Indices, position: Floats) -> Indices:
    """The sites if they are few; otherwise about ten runs of neighbouring ones."""
    if site.max() < 20:
        return site
    edges = np.quantile(position, np.linspace(0, 1, min(10, len(site) // 5) + 1)[1:-1])
    return np.unique(np.searchsorted(edges, position), return_inverse=True)[1]


def _caveats(rows: Observations, problem: Problem, estimated: bool) -> tuple[str, ...]:
    training = problem.rows
    notes = []
    if estimated and len(training) < _FEW_ROWS:
        notes.append(
            f"The check treats hyperparameters estimated from {len(training)} rows as known. "
            "With so few, it can fail even when the kernel is right; averaging over them "
            "(hyperparameters='average') allows for that."
        )
    if _repeats_training(rows, problem):
        notes.append(
            "Every held-out row is also a training row. Unless that is chance, this is no "
            "independent check."
        )
    return tuple(notes)


def _repeats_training(rows: Observations, problem: Problem) -> bool:
    training = problem.rows
    if not (rows.component or problem.likelihood.is_discrete):
        # The training x are sorted by their first input, which nearly always settles it.
        seen, wanted = (x.reshape(len(x), -1)[:, 0] for x in (problem.design.x, rows.x))
        if (seen[np.searchsorted(seen, wanted).clip(max=len(seen) - 1)] != wanted).any():
            return False
        if not np.isin(rows.y[:3], training.y).all():
            return False
        known = pd.MultiIndex.from_arrays(list(np.column_stack([training.x, training.y]).T))
        return bool(
            pd.MultiIndex.from_arrays(list(np.column_stack([rows.x, rows.y]).T)).isin(known).all()
        )
    # Counts repeat by chance, so only the whole training set is suspect.
    if len(rows) != len(training):
        return False
    first, second = rows.take(rows.order()), training.take(training.order())
    return np.array_equal(first.x, second.x) and np.array_equal(first.y, second.y)
