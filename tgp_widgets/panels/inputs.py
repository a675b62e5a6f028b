"""The panels of a fit with several inputs, of which all but one may be carried."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from tgp_widgets._memo import kept
from tgp_widgets._text import listing
from tgp_widgets._types import Floats
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.spacing import one_hot
from tgp_widgets.engine.numerics.tensors import tensors, thinned
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.solution import Solution
from tgp_widgets.panels.curves import DISCREPANCY_HELP, curve_panels, gap_label, typical_gap
from tgp_widgets.panels.cuts import (
    Cut,
    affordable,
    cut_along,
    draws_along,
    other_inputs,
    points_along,
)
from tgp_widgets.panels.description import Layer, Panel, Scale, input_scale
from tgp_widgets.panels.emulator import OWN_ERROR_HELP, own_error_layers
from tgp_widgets.panels.layout import Range
from tgp_widgets.panels.levels import Strata, by_stratum, strata_of, strata_panel
from tgp_widgets.panels.maps import NOTHING, drawn_range, map_layer, remainder
from tgp_widgets.panels.observations import horizontal_bars, outlier_rows, point_layer

_MAX_DRAW_POINTS = 1_000
_STEP = np.array([-0.35, 0, 0.35, 0.5])  # around a level's position; the last is a gap

_FIT_HELP = (
    "Each observation minus your model M, against one input. A right model leaves only noise "
    "around zero. The other inputs differ from point to point, so what looks like noise here may "
    "be a pattern along one of them."
)
_MAP_HELP = (
    "The discrepancy over two inputs: orange where the model is too low, blue where it is too "
    "high. In hatched cells it may well be zero. Grey cells have no observation nearby in these "
    "two inputs, or no value of the model."
)
_RANKING_HELP = (
    "How much of the discrepancy depends on each input (a root mean square). Look for what the "
    "model lacks along the longest bar. A constant offset belongs to no input, and inputs that "
    "move together share the blame."
)


@dataclass(frozen=True)
class InputView:
    """Which inputs the panels show, and where the others are held."""

    along: int = 0  # the input of the slice
    pair: tuple[int, int] = (0, 1)  # the inputs of the map
    at: tuple[float, ...] | None = None  # a value for every input; None averages over the data


def _scale(problem: Problem, index: int) -> Scale:
    x = problem.rows.as_given.x
    ends = kept(problem, "ends", lambda: np.array([x.min(axis=0), x.max(axis=0)]))
    return input_scale(problem.rows.axis.parts[index], drawn_range(ends[:, index]))


def _is_far(problem: Problem, held: list[int], at: Floats) -> bool:
    """Return whether `at` is far from every row, in the inputs that are held.

    Far means by more than the rows usually are from each other.
    """
    spans = np.array([problem.rows.spacings[index].core_span for index in held])
    categorical = [column for column, i in enumerate(held) if i in problem.rows.axis.categorical]
    points = one_hot(np.vstack([at[held], problem.design.x[:, held]]) / spans, categorical)
    here = points[0]
    x = points[1:]
    some = np.unique(thinned(x, 500), axis=0)
    usual = np.median(scipy.spatial.KDTree(some).query(some, [min(2, len(some))])[0])
    return bool(np.linalg.norm(x - here, axis=1).min() > max(min(2 * usual, 0.6), 0.15))


def telling_view(solution: Solution) -> InputView:
    """Return the view along the inputs that carry the most discrepancy.

    One numeric input among levels comes first whatever it carries, since it shows the data.
    """
    if not solution.problem.rows.axis.named.inputs:
        return InputView()
    first, second = np.argsort(-solution.importance, kind="stable")[:2].tolist()
    strata = strata_of(solution.problem)
    return InputView(strata.along if strata else first, (min(first, second), max(first, second)))


def _others(solution: Solution, view: InputView, shown: tuple[int, ...]) -> tuple[str, str]:
    """Say what became of the inputs that a panel does not show: for its title, and its help."""
    axis = solution.problem.rows.axis.named
    spacings = solution.problem.scales.spacings
    rest = [index for index in range(len(axis.inputs)) if index not in shown]
    names = listing([axis.inputs[i] for i in rest])
    if not rest:
        return "", ""
    if view.at is None:
        brief = names if len(rest) == 1 else "the other inputs"
        return f", averaged over {brief}", (
            f" It is averaged over the values of {names} in the data, so effects of "
            "opposite sign can cancel."
        )
    held = listing(
        [f"{axis.inputs[i]} = {axis.parts[i].format(view.at[i], spacings[i].span)}" for i in rest]
    )
    title = f" at {held if len(rest) <= 2 else 'the chosen values'}"
    if _is_far(solution.problem, rest, np.array(view.at)):
        return (
            f"{title}: far from all data",
            f" It is taken at {held}, where there are no data to go by.",
        )
    return title, f" It is taken at {held}."


def _shown_strata(problem: Problem, view: InputView) -> Strata | None:
    strata = strata_of(problem)
    return strata if strata and strata.along == view.along else None


def _along(problem: Problem, view: InputView, extent: Range | None) -> Scale:
    """Return the scale of the upper panels. A single named input is drawn over the `extent`."""
    if extent is None or problem.rows.axis.named.inputs:
        return _scale(problem, view.along)
    return input_scale(problem.rows.axis.named, extent)


def data_panel(
    solution: Solution, view: InputView, extent: Range | None = None, zoom: Range | None = None
) -> Panel:
    """Return the panel for the data along one input, without its points.

    It has a curve for each level if the other inputs are levels, and else the data less the model.
    """
    x = _along(solution.problem, view, extent)
    rings = [
        input_point_layers(solution.problem, outliers, view, "outlier")["fit"]
        for outliers in outlier_rows(solution)
    ]
    if strata := _shown_strata(solution.problem, view):
        panel = strata_panel(solution, strata, x, zoom)
        return replace(panel, layers=(*panel.layers, *rings))
    name = solution.problem.rows.f_name
    zero = Layer("line", "model", "model M", np.array(x.domain), np.zeros(2))
    y = Scale(f"{name} − model", include=(0,))
    return Panel("fit", "Data minus model", _FIT_HELP, x, y, (zero, *rings), section="curves")


def _slice_grids(
    solution: Solution, index: int, scale: Scale, rows: int, zoom: Range | None
) -> tuple[Floats, Floats]:
    """Return the positions for the band, and a coarser grid for the draws."""
    if scale.kind == "levels":
        return np.arange(float(len(scale.names))), np.arange(float(len(scale.names)))
    lengths = solution.problem.lengthscales(tensors(solution.posterior.values))
    low, high = np.array(scale.domain)
    wanted = 0 if lengths is None else 4 * (high - low) / lengths[index]
    most = np.clip(affordable(solution, rows) / 2, 40, 300)
    x = np.linspace(low, high, int(min(max(wanted, 80), most)))
    if zoom:
        x = np.union1d(x, np.linspace(*zoom, 60).clip(low, high))
    return x, np.linspace(low, high, min(len(x), _MAX_DRAW_POINTS // rows))


def _as_steps(layer: Layer) -> Layer:
    """Return the layer with a separate stroke for each level, since nothing lies between them."""

    def steps(values: Floats) -> Floats:
        return (values[:, None] * [1, 1, 1, np.nan]).ravel()

    x = (layer.x[:, None] + _STEP).ravel()
    return replace(layer, x=x, y=steps(layer.y), low=steps(layer.low), high=steps(layer.high))


def _off(cut: Cut, x: Floats, low: float, high: float) -> Layer:
    """Return the layer that shades where the simultaneous band excludes zero."""
    edges = np.concatenate([[low], (x[1:] + x[:-1]) / 2, [high]])
    changes = np.flatnonzero(np.diff(cut.side, prepend=0, append=0))
    is_off = cut.side[changes[:-1]] != 0
    starts, stops = edges[changes[:-1][is_off]], edges[changes[1:][is_off]]
    return Layer("spans", "off", "model is off", low=starts, high=stops)


def slice_panel(
    solution: Solution,
    view: InputView,
    draws: int = 0,
    zoom: Range | None = None,
    extent: Range | None = None,
) -> Panel:
    """Return the panel of f - M along one input, with the others held or averaged over."""
    problem = solution.problem
    axis = problem.rows.axis
    scale = _along(problem, view, extent)
    if not axis.named.inputs and scale.domain:
        panel = curve_panels(solution, scale.domain, draws, zoom)[1]
        shared = (
            f" One discrepancy is fitted for every {listing(axis.inputs[1:])}, and this is its "
            "mean. To let it differ, list that in x."
        )
        return replace(panel, help=panel.help + shared)
    others = other_inputs(solution, view.at)
    part = problem.rows.axis.parts[view.along]
    x, coarse = _slice_grids(solution, view.along, scale, len(others), zoom)
    rest = remainder(solution, [view.along], others) if len(others) > 1 else NOTHING
    at = part.at(x)
    few = part.at(coarse)
    cut = cut_along(solution, view.along, at, others, rest.offset(at[:, None]), rest.sd)
    samples = draws_along(solution, view.along, few, others, draws) if draws else np.empty((0, 1))
    own_error = own_error_layers(problem, x, points_along(others, view.along, at), 0 * x)
    curves = [
        *own_error,
        Layer("band", "band", "95% band", x, low=cut.lower, high=cut.upper),
        *(
            Layer("line", "draw", "possible curves", coarse, gap)
            for gap in samples + rest.offset(few[:, None])
        ),
        Layer("line", "mean", gap_label(problem), x, cut.mean),
    ]
    *behind, mean = map(_as_steps, curves) if part.levels else curves
    ends = np.array(scale.domain)
    layers = (_off(cut, x, *ends), *behind, Layer("line", "model", "", ends, np.zeros(2)), mean)
    reach = typical_gap(problem.scales)
    title, sentence = _others(solution, view, (view.along,))
    return Panel(
        "discrepancy",
        f"Discrepancy{title}",
        DISCREPANCY_HELP.replace(" Above zero", f"{sentence} Above zero")
        + (OWN_ERROR_HELP if own_error else ""),
        scale,
        Scale(f"{problem.rows.f_name} − model", include=(-reach, reach)),
        layers,
        "" if np.isfinite(cut.mean).any() else "The model has no value along this slice.",
        "curves",
    )


def map_panel(solution: Solution, view: InputView) -> Panel:
    """Return the panel of f - M over a pair of inputs."""
    parts = solution.problem.rows.axis.parts
    at = view.at
    held = at and tuple(value for index, value in enumerate(at) if index not in view.pair)
    cells = kept(
        solution, "map", lambda: map_layer(solution, view.pair, at), (view.pair, held or None)
    )
    x, y = (
        replace(_scale(solution.problem, index), domain=(float(edges[0]), float(edges[-1])))
        for index, edges in zip(view.pair, (cells.x, cells.y), strict=True)
    )
    layers = [cells]
    if at is not None and view.along in view.pair:
        ends = [
            np.array(scale.domain)
            if index == view.along
            else parts[index].shown(np.full(2, float(at[index])))
            for index, scale in zip(view.pair, (x, y), strict=True)
        ]
        layers.append(Layer("line", "slice", "the slice", ends[0], ends[1]))
    title, sentence = _others(solution, view, view.pair)
    return Panel("map", f"Map{title}", _MAP_HELP + sentence, x, y, tuple(layers), section="inputs")


def _ranks(solution: Solution) -> Layer:
    sizes = solution.importance
    inputs = solution.problem.rows.axis.inputs
    order = np.argsort(-sizes, kind="stable")
    heights = len(order) - 0.5 - np.arange(len(order), dtype=float)
    names = tuple(inputs[i] for i in order)
    return Layer("ranks", "rank", "", sizes[order], heights, ids=order.astype(float), names=names)


def ranking_panel(solution: Solution) -> Panel:
    """Return the panel that ranks the inputs by how much of the discrepancy each carries."""
    problem = solution.problem
    bars = kept(solution, "ranking", lambda: _ranks(solution))
    top = max(1.1 * float(bars.x[0]), typical_gap(problem.scales) / 2)
    x = Scale(f"discrepancy carried, in {problem.rows.f_name}", domain=(0, top))
    y = Scale("", domain=(0, len(bars.x)))
    return Panel("ranking", "Which inputs matter", _RANKING_HELP, x, y, (bars,), section="inputs")


def input_panels(
    solution: Solution,
    view: InputView,
    draws: int = 0,
    zoom: Range | None = None,
    extent: Range | None = None,
) -> tuple[Panel, ...]:
    """Return the panels without the observations: see `input_point_layers` for those.

    Those of the data and the discrepancy come first. Several named inputs add a map and a ranking.
    """
    curves = (
        data_panel(solution, view, extent, zoom),
        slice_panel(solution, view, draws, zoom, extent),
    )
    if not solution.problem.rows.axis.named.inputs:
        return curves
    return (*curves, map_panel(solution, view), ranking_panel(solution))


def input_point_layers(
    problem: Problem, rows: Observations, view: InputView, role: str, ids: Floats | None = None
) -> dict[str, Layer]:
    """Return the layers of observations, by the name of their panel.

    On the map, training rows are specks that leave it visible.
    """
    rows = rows.as_given
    points = point_layer(rows, role, ids)
    across: dict[str, Any] = dict.fromkeys(("left", "right"), np.empty(0))
    across |= horizontal_bars(rows, view.along) if rows.has_x_errors else {}
    parts = rows.axis.parts
    model = np.zeros(len(rows))
    if len(rows) and not _shown_strata(problem, view):
        model = problem.model.where_defined(rows.x)
    bars = model if len(points.low) else points.low
    residuals = replace(
        points,
        x=parts[view.along].shown(rows.x[:, view.along]),
        y=points.y - model,
        low=points.low - bars,
        high=points.high - bars,
        **across,
    )
    x, y = (parts[index].shown(rows.x[:, index]) for index in view.pair)
    speck = "site" if role == "training" else role
    return {"fit": residuals, "map": Layer("points", speck, points.label, x, y, ids=points.ids)}


def in_colours(
    problem: Problem, rows: Observations, view: InputView, panel: str, points: Layer
) -> list[Layer]:
    """Return a layer of `input_point_layers`, split by level where the panel has their curves."""
    strata = _shown_strata(problem, view)
    if strata is None or (panel, points.role) != ("fit", "training") or not len(rows):
        return [points]
    return by_stratum(points, rows.x, strata)
