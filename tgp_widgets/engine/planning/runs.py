"""The simulator's next runs: those that would teach its emulator most about the measured rows.

The goal is the simulator at the rows' x, for parameters near the best fit.
"""

import numpy as np
import pandas as pd
import scipy
import torch
from scipy import special

from tgp_widgets._types import Floats
from tgp_widgets.engine.curves.fitting import CurveFit
from tgp_widgets.engine.numerics.tensors import seeded_sample, tensor
from tgp_widgets.engine.planning.suggestions import Forecast, fall_in_trace, pick_greedily
from tgp_widgets.engine.problem.stacked import AnyProblem

_CELLS = 32  # pairs of an x and an output
_SETS = 16  # of parameters
_DIGITS = 3


def _plausible(curve: CurveFit) -> Floats:
    """Return sets of all the simulator's parameters near the best fit, which comes first.

    They spread as its standard errors do, which include the emulator's own error.
    """
    formula, size = curve.formula, len(curve.values)
    errors = np.array([curve.standard_errors[name] for name in formula.names])
    correlation = np.eye(size) if curve.correlation is None else curve.correlation[:size, :size]
    sizes, vectors = np.linalg.eigh(np.nan_to_num(correlation * np.outer(errors, errors), posinf=0))
    shares = scipy.stats.qmc.Sobol(size, scramble=False).random(2 * _SETS)[1 : _SETS + 1]
    values = curve.values + special.ndtri(shares) @ (vectors * sizes.clip(0) ** 0.5).T
    rounded = np.vectorize(lambda value: float(f"{value:.{_DIGITS}g}"))(values)
    return np.array([formula.with_fixed(each) for each in rounded.clip(formula.low, formula.high)])


def next_runs(problem: AnyProblem, size: int) -> pd.DataFrame:
    """Return the runs to make next, each with its `gain`: the share of the variance that goes.

    Where a run gives a whole curve, as it seems to if many rows share their parameters, it has
    only those.
    """
    jacobian, simulator = problem.jacobian, problem.first.simulator
    if jacobian is None or simulator is None:
        raise ValueError(
            "goal='emulator' needs a tgp.Emulator as the model, with a parameter to fit."
        )
    curve = jacobian.curve
    borrowed = simulator.on(curve.axis)
    seen = np.unique(np.concatenate([t.rows.as_given.x for t in curve.targets]), axis=0)
    x = seen[seeded_sample(len(seen), max(_CELLS // len(curve.targets), 4))]
    sets = _plausible(curve)
    points = np.vstack([borrowed.points(curve.axis.to_user(x), values) for values in sets])
    regressions = [borrowed.of_output(target.name).roughly for target in curve.targets]
    blocks = [regression.covariance(points, points, False) for regression in regressions]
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
