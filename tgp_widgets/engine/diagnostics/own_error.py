"""Say when a model's own error, and not the data, is what limits the answer."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tgp_widgets._memo import kept
from tgp_widgets._notes import Note, Notes
from tgp_widgets._text import number
from tgp_widgets.engine.hyperparameters.choice import allowing_for_curve
from tgp_widgets.engine.numerics.tensors import recording, thinned
from tgp_widgets.engine.planning.forecasts import noise_variance
from tgp_widgets.engine.planning.runs import next_runs
from tgp_widgets.engine.posterior.mixture import Posterior
from tgp_widgets.engine.problem.stacked import AnyProblem

_LIMITING = 1.5  # times as wide, that the discrepancy's band is for the model's own error
_NAMED_RUNS = 3
_PLACES = 100


def _widening(posterior: Posterior) -> float:
    """Return how many times as wide the model's own error makes the discrepancy's band."""
    problem = posterior.problem
    exact = replace(problem, kernel=replace(problem.kernel, known_term=None))
    x = thinned(problem.design.x, _PLACES)
    with recording():
        pair = [allowing_for_curve(each, posterior.values) for each in (problem, exact)]
        wide, narrow = (np.diff(each.of_discrepancy.marginals(x).band, axis=0) for each in pair)
    return float(wide.mean() / max(narrow.mean(), 1e-300))


def _in_words(runs: pd.DataFrame) -> str:
    def setting(name: object, value: object) -> str:
        return f"{name} = {f'{value:.4g}' if isinstance(value, float) else value}"

    rows = runs.drop(columns="gain").to_dict("records")
    return "; ".join(dict.fromkeys(", ".join(map(setting, row, row.values())) for row in rows))


def limiting_notes(posterior: Posterior, whole: AnyProblem) -> Notes:
    """Return a note if one output's discrepancy would be much better known from an exact model.

    The runs that it names are for the `whole` problem, with all its outputs.
    """
    problem = posterior.problem
    if problem.own_error is None or (widening := _widening(posterior)) < _LIMITING:
        return ()
    subject = "The emulator" if problem.simulator else "The model's own uncertainty"
    text = (
        f"{subject} limits this answer more than the data do: it makes the discrepancy's band "
        f"{number(widening, 2)} times as wide."
    )
    if problem.simulator and whole.jacobian:
        runs = kept(whole, "next runs", lambda: _in_words(next_runs(whole, _NAMED_RUNS)))
        text += f" Run the simulator next at {runs}."
    return (Note("own_error_limits", text),)


def own_error_shows(posterior: Posterior) -> bool:
    """Return whether one output's rows, all taken together, could show the model's own error."""
    problem = posterior.problem
    if problem.own_error is None:
        return False
    x = thinned(problem.design.x, _PLACES)
    shares = problem.own_error.sd(x) ** 2 / noise_variance(posterior, x, {})
    return bool(shares.mean() * len(problem.rows) > 1)
