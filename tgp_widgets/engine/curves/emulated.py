"""What the fit of a curve does otherwise for an emulator: its starts, and its standard errors."""

from collections.abc import Sequence

import numpy as np
import scipy

from tgp_widgets._types import Floats
from tgp_widgets.engine.curves.covariance import Linearisation
from tgp_widgets.engine.curves.formula import Formula
from tgp_widgets.engine.curves.maximum_likelihood import Optimum
from tgp_widgets.engine.curves.target import Target
from tgp_widgets.engine.curves.vectorised import curves_at
from tgp_widgets.engine.numerics.finite_differences import independent_differences

_SCREENED_ROWS, _WEIGHED_ROWS = 100, 500
_STARTS = 3


def emulated_starts(formula: Formula, targets: Sequence[Target]) -> list[Floats]:
    """Return the best few of many sets of parameters that cover the runs' box."""
    assert formula.simulator is not None
    sets = formula.simulator.spread_out(formula.names).clip(formula.low, formula.high)
    costs = np.zeros(len(sets))
    for target in (target.sampled(_SCREENED_ROWS) for target in targets):
        x = target.design.x
        owner = np.arange(len(sets)).repeat(len(x))
        every = np.concatenate([x] * len(sets))
        curves = curves_at(target.formula, sets[1], sets, owner, every, target.rows.axis)
        deviance = target.deviance
        parameters = deviance.pinned | deviance.free
        for index, curve in enumerate(curves.reshape(len(sets), -1)):
            residuals = deviance.residuals_at(target.design.predict(curve, parameters))
            costs[index] += residuals @ residuals
    return list(sets[np.argsort(costs)[:_STARTS]])


def with_emulators_error(optimum: Optimum, formula: Formula, targets: Sequence[Target]) -> Optimum:
    """Return the optimum with standard errors that include the emulator's own error."""
    values = optimum.values
    if not (len(values) and targets[0].design.observes_f and optimum.correlation is not None):
        return optimum
    targets = [target.sampled(_WEIGHED_ROWS) for target in targets]
    weights = np.sqrt(np.concatenate([target.deviance.information(values) for target in targets]))

    def weighted(moved: Floats) -> Floats:
        return weights * np.concatenate([target.model(moved) for target in targets])

    differences = independent_differences(
        weighted, values, optimum.steps, formula.low, formula.high
    )
    if len(differences) < len(values):
        return optimum
    blocks = []
    for target in targets:
        own_error = formula.own_error(values, target.rows.axis, target.name)
        assert own_error is not None
        blocks.append(own_error(target.design.x, target.design.x, False))
    covariance = scipy.linalg.block_diag(*blocks) * np.outer(weights, weights)
    errors = np.nan_to_num(optimum.standard_errors)
    of_noise = np.nan_to_num(optimum.correlation) * np.outer(errors, errors)
    return optimum.with_covariance(of_noise + Linearisation.of(differences).under(covariance))
