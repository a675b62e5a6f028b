"""A model without its discrepancy: its own predictions, and whether it has seen the rows."""

from collections.abc import Mapping

import numpy as np

from tgp_widgets._notes import Note
from tgp_widgets.engine.arguments.outputs import by_output
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.checks.cross_validation import (
    Predictor,
)
from tgp_widgets.engine.curves.curve import FittedCurve
from tgp_widgets.engine.hyperparameters.estimation import estimate
from tgp_widgets.engine.hyperparameters.search import Search, affordable, free_parameters
from tgp_widgets.engine.model.kernels import read_kernel
from tgp_widgets.engine.numerics.progress import Progress, Tasks, ticker
from tgp_widgets.engine.numerics.tensors import recording
from tgp_widgets.engine.posterior.mixture import Posterior
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.problem.stacked import AnyProblem

SEEN = Note(
    "seen_rows",
    "A model that has seen the rows cannot be scored on them: its rank is then too good. Fit it "
    "on other rows, or give a tgp.Curve, which is fitted without those that score it.",
)
_MIN_SITES = 12


def _follows_the_noise(problem: Problem) -> bool:
    """Return whether M zigzags along with the observations, as only a model that knows them can."""
    rows = problem.rows
    site = problem.design.of_row
    model = problem.sites.model
    if not rows.is_plottable or len(model) < _MIN_SITES:
        return False
    of_model, observed = (
        np.diff(values, 2) for values in (model, np.bincount(site, rows.rate) / np.bincount(site))
    )
    is_large = np.abs(of_model) > 0.1 * np.median(np.abs(observed))
    zigzags = np.mean((of_model[1:] * of_model[:-1] < 0) & is_large[1:]) > 0.3
    # On uneven x a smooth curve zigzags too, but not once the slope is allowed for.
    slopes = np.diff(model) / np.diff(problem.design.x)
    turns = (
        np.mean(np.diff(np.sign((np.diff(slopes) / (np.abs(slopes).max() or 1)).round(9))) != 0)
        > 0.4
    )
    return bool(
        zigzags and turns and np.mean(of_model * observed > 0) > 0.5 + 1.5 / len(of_model) ** 0.5
    )


def seen_notes(problem: Problem) -> list[Note]:
    """Return a note if the model may have been fitted to these rows beforehand."""
    source = problem.model.source
    if problem.jacobian:  # a Curve, fitted here
        return []
    if isinstance(source, FittedCurve) or hasattr(source, "predict") or not callable(source):
        return [Note(SEEN.code, f"This model was fitted beforehand, perhaps on these rows. {SEEN}")]
    if _follows_the_noise(problem):
        return [Note(SEEN.code, f"This model follows the scatter of these very rows. {SEEN}")]
    return []


_FAINT = 1e-3  # of the least amplitude that a search would try
_LEAST_START = 0.05  # of a size's usual start
_NEAR_THE_TOP = 0.03  # standard errors, within which no score changes


def model_alone(
    arguments: Arguments, problem: AnyProblem, tasks: Tasks, whole: Predictor | None = None
) -> Predictor:
    """Return the model's own predictions.

    Each output's scatter is estimated again, around M. A fitted curve keeps its uncertainty. For a
    fold, that estimate starts from the one on the `whole` table.
    """
    by_name = by_output(arguments)
    posteriors = {}
    for name, output in problem.outputs.items():
        start = whole.posteriors[name].values if whole else None
        posteriors[name] = _alone(by_name[name], output, tasks("Fitting the model alone"), start)
    return Predictor(problem.rows, posteriors, bool(problem.row_noise))


def _alone(
    arguments: Arguments, problem: Problem, progress: Progress, start: Mapping[str, float] | None
) -> Posterior:
    """Return the posterior with the discrepancy's amplitude pinned near zero."""
    rows = problem.rows
    scatter = {p.name for p in problem.scatter_parameters}
    with recording():
        pins = {n: value for n, value in problem.read_pins(arguments).items() if n in scatter}
        bare = problem.with_kernel(read_kernel("rbf", rows.inputs, rows.axis.inputs, shared=True))
        for name in bare.kernel.names:
            parameter = bare.parameters[name]
            pins[name] = _FAINT * parameter.low if parameter.role == "amplitude" else parameter.high
        bare = bare.with_curve_term()
        near = None if start is None else _best_near(bare, pins, start, progress)
        return Posterior.at(bare, near or estimate(bare, pins, progress).values)


def _best_near(
    problem: Problem, pins: Mapping[str, float], start: Mapping[str, float], progress: Progress
) -> Mapping[str, float] | None:
    """Return the hyperparameters at the maximum above `start`; None if none is reached."""
    free = free_parameters(problem, pins)
    values = problem.defaults | dict(pins)
    for parameter in free:
        # Not from zero, where the slope along a logarithm vanishes.
        is_size = parameter.role in ("noise", "group_size", "group_spread")
        least = _LEAST_START * parameter.starts[0] if is_size else parameter.low
        value = start.get(parameter.name, parameter.starts[0])
        values[parameter.name] = parameter.clip(max(value, least))
    search = Search(affordable(problem)[0], free, ticker(progress, 10))
    best = search.maximise(values, _NEAR_THE_TOP)
    return best.values if best.converged else None
