"""The training rows beside the model and the corrected curve, as a table."""

import numpy as np
import pandas as pd
from scipy import special

from tgp_widgets._limits import MAX_SCORED
from tgp_widgets._types import Floats
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.checks.cross_validation import Predictor, left_out, scored_sample
from tgp_widgets.engine.checks.local_scatter import outliers_of
from tgp_widgets.engine.posterior.mixture import Posterior

_EDGE = 1e-15  # of a probability, beyond which it has no digits


def _standardized(posterior: Posterior, rows: Observations) -> tuple[Floats, Floats]:
    """Return each row's normal score given the others, and its influence (DFFITS)."""
    scores = left_out(posterior, rows)
    z = special.ndtri(((scores.below + scores.up_to) / 2).clip(_EDGE, 1 - _EDGE))
    mean, variance = posterior.marginals(rows.x, rows).moments
    scatter = posterior.typical_settings(rows.per_row, rows.x)
    problem = posterior.problem
    mean = mean.clip(*problem.mean_limits)
    noise = problem.likelihood.effective_variance(mean, 0 * mean, scatter) / rows.size**2
    leverage = (variance / noise).clip(0, 0.99)
    pull = z
    if problem.has_heavy_tails:  # which make light of a row that lies far out
        sd = problem.likelihood.rate_sd(mean, scatter)
        pull = problem.likelihood.score((rows.rate - mean) / sd, scatter)
        pull = pull / (np.sqrt(np.mean(pull**2)) or 1)
    return z, np.abs(pull) * np.sqrt(leverage / (1 - leverage))


def residual_table(posterior: Posterior, of_all: Predictor) -> pd.DataFrame:
    """Return `Fit.residuals` for one output. `of_all` has every output of its fit."""
    problem = posterior.problem
    rows = problem.rows
    if rows.component:
        raise ValueError(
            "A component's rows read the model at several x, so they have no residuals. "
            "cross_validate().table scores each row."
        )
    outliers = outliers_of(problem)
    scored, notes = scored_sample(
        rows, MAX_SCORED // (1 if problem.is_gaussian else 4), problem.seed
    )
    scored = np.union1d(scored, outliers)
    standardized, influence = np.full((2, len(rows)), np.nan)
    if of_all.can_leave_out_a_cell:
        standardized[scored], influence[scored] = _standardized(posterior, rows.take(scored))
    model = problem.sites.model[problem.design.of_row]
    if problem.sliding:
        rows = rows.as_given
        model = problem.model(rows.x)
    columns = {
        "y": rows.rate,
        "model": model,
        "residual": rows.rate - model,
        "standardized": standardized,
        "outlier": np.isin(np.arange(len(rows)), outliers),
        "influence": influence,
    }
    axis = rows.axis
    names = [f"x.{name}" if name in columns else name for name in axis.inputs or [axis.name]]
    index = rows.positions if rows.labels is None else rows.labels[rows.positions]
    table = pd.DataFrame(dict(zip(names, axis.columns(rows.x), strict=True)) | columns)
    table.attrs["notes"] = notes
    return table.set_axis(index)
