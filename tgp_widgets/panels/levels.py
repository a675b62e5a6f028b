"""The data panel for one numeric input and some levels: each level's data and its own curve.

A *stratum* is one combination of all the other inputs, such as a treatment or a subject's dose.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tgp_widgets._memo import kept
from tgp_widgets._types import Floats, Indices
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.posterior.slices import is_defined
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.solution import Solution
from tgp_widgets.panels.curves import drawing_grid, is_of_single_trials
from tgp_widgets.panels.description import Layer, Panel, Scale
from tgp_widgets.panels.layout import Range
from tgp_widgets.panels.observations import LABELS, pooled_layer
from tgp_widgets.panels.styles import LEVEL_HUES, NEUTRAL

MAX_STRATA = 24
_LEAST_SITES = 3  # in the average stratum of a numeric input; with fewer, it is no label
_POINTS = 2_400  # on all the curves together

_HELP = (
    "Your data by {others}, each in its own colour. The dashed line is your model M, and the solid "
    "one is f: the model after the data have corrected it."
)


@dataclass(frozen=True, eq=False)
class Strata:
    """The combinations of the other inputs that the training rows have."""

    along: int  # the numeric input
    others: list[int]
    settings: Floats  # (strata, others), in the user's order of the levels
    names: list[str]

    def __len__(self) -> int:
        return len(self.names)

    @property
    def has_key(self) -> bool:
        """Whether each has a colour to itself, and so an entry in the legend."""
        return len(self) <= LEVEL_HUES

    def hue(self, stratum: int) -> int:
        return 1 + stratum % LEVEL_HUES

    def of(self, x: Floats) -> Indices:
        """Return the stratum of each point, or -1 if the training rows have none like it."""
        known, wanted = (
            pd.MultiIndex.from_arrays([*v.T]) for v in (self.settings, x[:, self.others])
        )
        return np.asarray(known.get_indexer(wanted))

    def points(self, grid: Floats) -> Floats:
        """Return the grid in each stratum in turn, shape (strata × grid, inputs)."""
        x = np.empty((len(self) * len(grid), len(self.others) + 1))
        x[:, self.along] = np.tile(grid, len(self))
        x[:, self.others] = self.settings.repeat(len(grid), axis=0)
        return x


def _strata(rows: Observations) -> Strata | None:
    axis = rows.axis
    left_out = (*axis.categorical, *axis.inputs.constant)
    numeric = [index for index in range(len(axis.named.parts)) if index not in left_out]
    if len(numeric) != 1:
        return None
    others = [index for index in range(len(axis.parts)) if index not in numeric]
    sites = rows.distinct_inputs()
    settings = np.unique(sites[:, others], axis=0)
    parts = [axis.parts[index] for index in others]
    is_measured = any(not part.levels for part in parts)
    if len(settings) > MAX_STRATA or (is_measured and len(sites) < _LEAST_SITES * len(settings)):
        return None
    shown = [part.shown(column) for part, column in zip(parts, settings.T, strict=True)]
    settings = settings[np.lexsort(shown[::-1])]
    names = []
    for setting in settings:
        texts = [part.format(value, 0) for part, value in zip(parts, setting, strict=True)]
        # A word such as "treated" stands alone, and a number needs its column.
        words = [
            text if text[:1].isalpha() and text not in ("True", "False") else f"{part.name} {text}"
            for part, text in zip(parts, texts, strict=True)
        ]
        names.append(", ".join(words))
    return Strata(numeric[0], others, settings, names)


def strata_of(problem: Problem) -> Strata | None:
    """Return the strata of a fit with several inputs, or None unless a curve for each would do."""
    return kept(problem, "strata", lambda: (_strata(problem.rows),))[0]


def _pooled(rows: Observations, strata: Strata) -> list[Layer]:
    """Return each stratum's proportions, since single trials are all 0 or 1."""
    stratum = strata.of(rows.x)
    layers = []
    for index in range(len(strata)):
        own = rows.take(stratum == index)
        layer = pooled_layer(own.x[:, strata.along], own.y, own.size)
        layers.append(replace(layer, label="", hue=strata.hue(index)))
    return layers


def strata_panel(solution: Solution, strata: Strata, scale: Scale, zoom: Range | None) -> Panel:
    """Return the panel of each stratum's model and corrected curve, without the observations."""
    problem = solution.problem
    assert scale.domain is not None
    most = (_POINTS // 4 if solution.is_preview else _POINTS) // len(strata)
    grid = drawing_grid(solution.posterior, scale.domain, zoom, strata.along, max(most, 60))
    x = strata.points(grid)
    curves = np.full((4, len(x)), np.nan)
    defined = is_defined(problem, x)
    at = solution.posterior.marginals(x[defined])
    curves[:, defined] = at.model, at.moments[0], *at.band
    model, mean, lower, upper = curves.reshape(4, len(strata), -1)

    # These draw nothing. They put the kinds of line in the legend, in no level's colour.
    blank = np.full(len(grid), np.nan)
    layers = [
        Layer("line", "model", "model M", grid, blank, hue=NEUTRAL),
        Layer("line", "mean", "corrected f", grid, blank, hue=NEUTRAL),
    ]
    if strata.has_key:
        layers.append(
            Layer("band", "band", "95% for the curve", grid, low=blank, high=blank, hue=NEUTRAL)
        )
    for index, name in enumerate(strata.names):
        hue = strata.hue(index)
        label = name if strata.has_key else ""
        if strata.has_key:
            band = Layer("band", "band", "", grid, low=lower[index], high=upper[index], hue=hue)
            layers.append(band)
        layers.append(Layer("line", "model", "", grid, model[index], hue=hue))
        layers.append(Layer("line", "mean", label, grid, mean[index], names=(name,), hue=hue))
    rows = problem.rows
    if strata.has_key and is_of_single_trials(problem):
        layers += kept(problem, "pooled strata", lambda: _pooled(rows, strata))

    # A stratum's curve may run away where that stratum has no rows, and must not flatten the rest.
    seen = np.append(rows.rate, problem.sites.model)
    low, high = float(seen.min()), float(seen.max())
    y = Scale(rows.f_name, reach=(1.5 * low - 0.5 * high, 1.5 * high - 0.5 * low))
    others = " and ".join(rows.axis.inputs[index] for index in strata.others)
    help_text = _HELP.format(others=others)
    return Panel("fit", "Data and model", help_text, scale, y, tuple(layers), section="curves")


def by_stratum(points: Layer, x: Floats, strata: Strata) -> list[Layer]:
    """Return a layer of training points as one for each stratum. `x` has all their inputs."""
    stratum = strata.of(x)
    sample = points.label.removeprefix(LABELS["training"]).strip()
    layers = []
    for index in np.unique(stratum).tolist():
        is_own = stratum == index
        by_point = ("x", "y", "low", "high", "left", "right", "ids", "states")
        columns = {name: getattr(points, name) for name in by_point}
        layer = replace(
            points,
            **{name: values[is_own] for name, values in columns.items() if len(values)},
            names=tuple(np.array(points.names, dtype=object)[is_own]) if points.names else (),
        )
        if index >= 0:
            label = f"{strata.names[index]} {sample}".strip() if strata.has_key else points.label
            layer = replace(layer, label=label, hue=strata.hue(index))
        layers.append(layer)
    return layers
