"""A model's own uncertainty as a band, and an emulator's check on the runs that it has not seen."""

import numpy as np

from tgp_widgets._types import Floats
from tgp_widgets.engine.posterior.regions import POINTWISE
from tgp_widgets.engine.posterior.slices import is_defined
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.panels.description import Layer, Panel, Scale

OWN_ERROR_HELP = (
    " The pale orange band is how unsure the model is of its own values, as an emulator is between "
    "its runs. That is allowed for, and is not counted as discrepancy."
)
_HELP = (
    "Each of the simulator's runs, against what the emulator predicts for it from the runs at "
    "other values of the parameters. About 95% of the bars should cross the line."
)


def own_error_layers(problem: Problem, x: Floats, points: Floats, centre: Floats) -> list[Layer]:
    """Return the 95% band of the model's own error around `centre`; no layer if it has none.

    Each of the places x stands for a run of `points`, of which it shows the root mean square.
    """
    if problem.own_error is None:
        return []
    variances = np.full(len(points), np.nan)
    if (defined := is_defined(problem, points)).any():
        variances[defined] = problem.own_error.sd(points[defined]) ** 2
    half = POINTWISE * np.sqrt(variances.reshape(len(x), -1).mean(axis=1))
    label = f"{'emulator' if problem.simulator else 'model'}’s own 95%"
    return [Layer("band", "own-error", label, x, low=centre - half, high=centre + half)]


def emulator_panels(problem: Problem) -> tuple[Panel, ...]:
    """Return the runs against their predictions, and the errors of those."""
    if problem.simulator is None:
        message = "This model is no tgp.Emulator."
        return (Panel("emulator", "Each run, left out", _HELP, Scale(""), Scale(""), (), message),)
    name, runs = problem.simulator.left_out_of(problem.name)
    half = POINTWISE * runs.sd

    def panel(key: str, title: str, label: str, line: Floats, y: Floats) -> Panel:
        layers = (
            Layer("line", "guide", "", ends, line),
            Layer("points", "training", "runs, with 95%", runs.predicted, y, y - half, y + half),
        )
        x = Scale(f"predicted {name}", domain=(float(ends[0]), float(ends[1])))
        return Panel(key, title, _HELP, x, Scale(label), layers, section="diagnostics")

    ends = np.array([runs.predicted.min(), runs.predicted.max()])
    ends += np.array([-0.04, 0.04]) * (np.ptp(ends) or 1)
    return (
        panel("emulator", "Each run, left out", f"simulated {name}", ends, runs.y),
        panel(
            "emulator errors",
            "The emulator's errors",
            "error",
            np.zeros(2),
            runs.y - runs.predicted,
        ),
    )
