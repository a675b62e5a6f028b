"""The check for counts and other non-Gaussian observations, against simulated held-out sets."""

from dataclasses import dataclass

import numpy as np

from tgp_widgets._notes import Note, Notes
from tgp_widgets._text import number
from tgp_widgets._types import Floats, Indices
from tgp_widgets.calibration import beta, verdict
from tgp_widgets.calibration.check import (
    Calibration,
    Statistics,
    conclude,
    neighbour_test,
    simulated_beta_p_value,
    simulated_tail,
)
from tgp_widgets.calibration.correlation import Neighbours
from tgp_widgets.calibration.reliability import reliability
from tgp_widgets.calibration.whitening import BASES, product

# Counts whose variances add up to less than this would miss, about half the time, log-odds
# that are out by 1.5.
MIN_INFORMATION = 2.5


@dataclass(frozen=True, eq=False)
class Simulation:
    y: Floats
    mean: Floats
    covariance: Floats
    noise: Floats  # the part of each variance that knowing f would leave
    simulated: Floats  # one held-out set a row
    bins: Indices
    is_discrete: bool
    trials: Floats | None  # for binary data
    neighbours: Neighbours | None
    residual_sets: Floats | None  # simulated ones, where they would not be standard normal


def _whitener(covariance: Floats) -> Floats:
    """Variances of counts span many decades, so factorise the correlations."""
    sd = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(sd, sd) + 1e-11 * np.eye(len(sd))
    return np.asarray(BASES["symmetric"](correlation) / sd[:, None])


def check_simulation(found: Simulation, residuals: Floats, notes: Notes) -> Calibration:
    """`residuals` are the conditional ones. Row 0 of every statistic here is the observed set."""
    errors = np.vstack([found.y, found.simulated], dtype=np.float64)
    errors -= found.mean
    # How y would move if the log-odds, the log rate or the mean were shifted everywhere.
    direction = found.noise if found.is_discrete else np.sqrt(found.noise)
    whitener = _whitener(found.covariance)
    whitened, shifted = product(errors, whitener), np.einsum("m,mn->n", direction, whitener)
    chi2, bias = np.einsum("sn,sn->s", whitened, whitened), np.einsum("sn,n->s", whitened, shifted)
    pooling = np.eye(found.bins.max() + 1)[found.bins]
    pooled_covariance = product(pooling.T, product(found.covariance, pooling))
    pooled = (product(product(errors, pooling), _whitener(pooled_covariance)) ** 2).sum(axis=1)

    def tail(statistic: Floats) -> float:
        return simulated_tail(statistic[1:], statistic[0])

    side = "above" if bias[0] > np.median(bias) else "below"
    total = f" (a total of {found.y.sum():,.0f} for {number(found.mean.sum())} expected)"
    biased = verdict.Test(
        "bias",
        "wrong_shape",
        min(2 * min(tail(bias), tail(-bias)), 1),
        f"held-out values lie {side} them{total if found.is_discrete else ''}",
    )
    ratio = np.sqrt(pooled[0] / pooling.shape[1])
    uneven = verdict.Test(
        "pooled χ²",
        "wrong_shape",
        tail(pooled),
        f"pooled with their neighbours, errors are {verdict.error_size(ratio)}",
    )
    posterior = beta.BetaPosterior.of(residuals) if len(residuals) >= beta.MIN_POINTS else None
    notes += (
        Note("simulated", f"p-values come from {len(found.simulated):,} simulated held-out sets."),
    )
    if found.is_discrete:
        notes += (
            Note(
                "beta_has_no_say",
                "Residuals of counts are randomised, so the Beta fit varies with the seed and has "
                "no say in the verdict.",
            ),
        )
    beta_p_value = posterior.p_value if posterior else np.nan
    if posterior and found.residual_sets is not None:
        beta_p_value = simulated_beta_p_value(posterior, found.residual_sets)
    correlation, correlation_p_value = neighbour_test(found.neighbours, whitened[0], whitened[1:])
    statistics = Statistics(
        chi2=float(chi2[0]),
        upper=tail(chi2),
        lower=tail(-chi2),
        simulated_chi2=chi2[1:],
        residuals=residuals,
        posterior=posterior,
        beta_p_value=beta_p_value,
        correlation=correlation,
        correlation_p_value=correlation_p_value,
        beta_counts=not found.is_discrete,
        bias=biased,
        pooled=uneven,
        uninformative=found.is_discrete and found.noise.sum() < MIN_INFORMATION,
        reliability=None
        if found.trials is None
        else reliability(found.y, found.mean, found.simulated, found.trials),
    )
    return conclude(statistics, "conditional", notes)
