"""A fit's predictive distribution at held-out rows, handed to the calibration checks."""

import numpy as np

from tgp_widgets.calibration.check import Calibration, check_errors, check_held_out_size
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.posterior import Posterior

SIMULATIONS = 1_999
_FEW_ROWS = 100


def validate_rows(
    posterior: Posterior, rows: Observations, basis: str, estimated: bool
) -> Calibration:
    check_held_out_size(len(rows))
    problem, notes = posterior.problem, rows.notes
    # A fixed order, never by y, makes every result independent of the user's.
    order = np.lexsort([*rows.per_row.values(), rows.x])
    rows = rows.take(order)
    joint, settings = posterior.joint(rows.x), posterior.settings(rows.per_row)
    mean, variance = joint.marginals.moments
    noise = problem.likelihood.mean_variance(mean, variance, settings)
    covariance = joint.covariance() + np.diag(noise)

    simulated = None
    if not problem.is_gaussian:
        random = np.random.default_rng(problem.seed)
        f = joint.sample(SIMULATIONS, random)
        simulated = problem.likelihood.simulate(f, settings, random) - mean
    if estimated and len(problem.rows) < _FEW_ROWS:
        notes += (
            f"The check treats hyperparameters estimated from {len(problem.rows)} rows as known. "
            "With so few, it can fail even when the kernel is right.",
        )
    if _repeats_training(rows, problem.rows):
        notes += (
            "Every held-out row is also a training row. Unless that is chance, this is no "
            "independent check.",
        )
    return check_errors(rows.y - mean, covariance, basis, order, simulated, notes)


def _repeats_training(rows: Observations, training: Observations) -> bool:
    return bool(np.isin(rows.x + 1j * rows.y, training.x + 1j * training.y).all())
