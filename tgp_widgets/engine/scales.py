"""The sizes that the data suggest for the hyperparameters, before any fit."""

import numpy as np

from tgp_widgets._types import Floats
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.corrections import transformed
from tgp_widgets.engine.design import Design
from tgp_widgets.engine.likelihoods import Bernoulli, Likelihood
from tgp_widgets.engine.parameters import Scales
from tgp_widgets.engine.tensors import array
from tgp_widgets.engine.transforms import Warp


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2))) if len(values) else 0.0


def measure_scales(
    rows: Observations,
    design: Design,
    model: Floats,
    expected: Floats,
    warp: Warp,
    likelihood: Likelihood,
) -> Scales:
    """`model` is M at each distinct x, and `expected` the mean it predicts at each site."""
    low, high = likelihood.support
    if not np.isfinite(expected).all() or (
        rows.component and (expected != expected.clip(low, high)).any()
    ):
        raise ValueError(
            f"combine returns a value that is not a possible {likelihood.name} mean. Make it "
            f"finite, and between {low:g} and {high:g}."
        )
    site = design.of_row
    errors = rows.rate - expected[site]
    means = np.bincount(site, errors) / np.bincount(site)
    repeats = len(rows) - len(means)
    floor = 1e-11 * float(np.abs(rows.rate).max() or 1)
    size = max(_root_mean_square(errors), 100 * floor)
    within = float(np.sqrt(np.sum((errors - means[site]) ** 2) / max(repeats, 1)))
    between = _root_mean_square(np.diff(means)) / np.sqrt(2)
    repeated = repeats >= 3 and within > floor

    span, gap = float(np.ptp(design.x)), float(np.median(np.diff(design.x)))
    if rows.component:
        # The observations are not values of f, so only M suggests its size.
        discrepancy, shortest = 0.2 * float(np.ptp(model) or np.abs(model).max() or 1), span / 50
    elif isinstance(likelihood, Bernoulli) and not repeated:
        discrepancy, shortest = size, max(gap / 2, span / 200)
    elif repeated or likelihood.is_discrete or "noise_sd" in rows.per_row:
        discrepancy, shortest = size, min(gap / 10, span / 400)
    else:
        # Below the spacing of x, nothing would tell r from noise of unknown size.
        discrepancy, shortest = size, gap / 2
    slope = array(warp.derivatives(transformed(warp, model))[0])
    return Scales(
        x=design.x,
        residuals=np.zeros(len(design.x)) if rows.component else means,
        amplitude=discrepancy / max(_root_mean_square(slope), 1e-200),
        max_amplitude=warp.max_amplitude,
        noise=max(within if repeated else between, 1e-4 * size * (between <= floor), floor),
        resolution=floor,
        residual_size=size,
        rows=len(rows),
        shortest=shortest,
    )
