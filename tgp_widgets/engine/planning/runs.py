"""The simulator's next runs: those that would teach its emulator most about the measured rows.

The goal is the simulator at the rows' x, for the parameters that they allow.
"""

from typing import cast

import numpy as np
import pandas as pd
import scipy
import torch
from scipy import special

from tgp_widgets._types import Floats
from tgp_widgets.engine.curves.jacobian import Jacobian
from tgp_widgets.engine.hyperparameters.choice import allowing_for_curve
from tgp_widgets.engine.model.kernels import CurveTerm
from tgp_widgets.engine.numerics.tensors import array, recording, seeded_sample, tensor
from tgp_widgets.engine.planning.suggestions import Forecast, fall_in_trace, pick_greedily
from tgp_widgets.engine.posterior.mixture import Posterior
from tgp_widgets.engine.problem.stacked import AnyProblem

_CELLS = 32  # pairs of an x and an output
_SETS = 16  # of parameters
_DIGITS = 3


def _plausible(posterior: Posterior[AnyProblem], jacobian: Jacobian) -> Floats:
    """Return sets of all the simulator's parameters that the data allow, the likeliest first.

    They come from the linearised posterior, which allows for the discrepancy and is quick.
    """
    curve, formula = jacobian.curve, jacobian.curve.formula
    with recording():
        latent = allowing_for_curve(posterior.problem, posterior.values).members[0]
        mean, covariance, _ = map(array, latent.curve_moments(latent.inducing_points[:1]))
    term = cast(CurveTerm, posterior.problem.first.curve_term())
    sobol = scipy.stats.qmc.Sobol(max(len(mean), 1), scramble=False)
    scores = special.ndtri(sobol.random(2 * _SETS)[1 : _SETS + 1, : len(mean)])
    sizes, vectors = np.linalg.eigh(covariance)
    weights = mean + scores @ (vectors * sizes.clip(0) ** 0.5).T
    values = curve.values + term.sd * weights @ jacobian.directions.T
    rounded = np.vectorize(lambda value: float(f"{value:.{_DIGITS}g}"))(values)
    return np.array([formula.with_fixed(each) for each in rounded.clip(formula.low, formula.high)])


def next_runs(posterior: Posterior[AnyProblem], size: int) -> pd.DataFrame:
    """Return the runs to make next, each with its `gain`: the share of the variance that goes.

    Where a run gives a whole curve, as it seems to if many rows share their parameters, it has
    only those.
    """
    jacobian, simulator = posterior.problem.jacobian, posterior.problem.first.simulator
    if jacobian is None or simulator is None:
        raise ValueError(
            "goal='emulator' needs a tgp.Emulator as the model, with a parameter to fit."
        )
    curve = jacobian.curve
    borrowed = simulator.on(curve.axis)
    seen = np.unique(np.concatenate([t.rows.as_given.x for t in curve.targets]), axis=0)
    x = seen[seeded_sample(len(seen), max(_CELLS // len(curve.targets), 4))]
    sets = _plausible(posterior, jacobian)
    points = np.vstack([borrowed.points(curve.axis.to_user(x), values) for values in sets])
    blocks = [borrowed.of_output(t.name).covariance(points, points, False) for t in curve.targets]
    # The outputs' units differ, so each counts by the share of its own variance.
    covariance = torch.block_diag(*(tensor(block / block.trace().clip(1e-300)) for block in blocks))
    order = torch.arange(len(covariance), device="cpu").view(len(blocks), -1).T.flatten()
    covariance = covariance[order][:, order] / len(blocks)
    gives_curves = 2 * simulator.settings <= len(simulator.points)
    candidates = len(sets) if gives_curves else len(points)
    noise = 1e-6 * covariance.diagonal().view(candidates, -1)
    picks, gains = pick_greedily(
        Forecast(covariance, noise, covariance, covariance), fall_in_trace, size
    )
    chosen = sets[picks if gives_curves else picks // len(x)]
    table = pd.DataFrame(chosen, columns=list(simulator.names))
    if not gives_curves:
        inputs = simulator.axis.columns(points[picks])[: -len(simulator.names)]
        table = pd.DataFrame(dict(zip(simulator.axis.inputs, inputs, strict=False))).join(table)
    return table.rename(columns={"gain": "x.gain"}).assign(gain=gains)
