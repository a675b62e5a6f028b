"""The two panels along x: the corrected model and its discrepancy, with any group's own curve."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tgp_widgets._errors import ModelError
from tgp_widgets._memo import kept
from tgp_widgets._types import Floats
from tgp_widgets.engine.model.corrections import outside_range
from tgp_widgets.engine.model.parameters import Scales
from tgp_widgets.engine.numerics.tensors import seeded_sample
from tgp_widgets.engine.posterior.mixture import Posterior
from tgp_widgets.engine.posterior.regions import near_rows
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.solution import Solution
from tgp_widgets.panels.description import Layer, Panel, Scale, input_scale
from tgp_widgets.panels.emulator import OWN_ERROR_HELP, own_error_layers
from tgp_widgets.panels.layout import Range
from tgp_widgets.panels.observations import FEW_TRIALS, outlier_rows, point_layer, pooled_layer

_USUAL_POINTS, _MAX_POINTS = 300, 3_000
_MAX_DRAW_POINTS = 800
_FEW_SITES = 1_000
_NARROWEST_MARK = 0.025  # of the axis

FIT_HELP = (
    "Your data, your model M, and f: the model after the data have corrected it. The true curve "
    "should lie in the inner band, and a new observation in the outer one, 95% of the time."
)
COMPONENT_HELP = (
    "Your model M, and f: the model after the data have corrected it. The data speak of the "
    "curve only at the ticks along the bottom; between them, the band rests on how smooth it is "
    "assumed to be."
)
DISCREPANCY_HELP = (
    "How far the truth is from your model. Above zero, the model is too low. Shading marks "
    "where it is clearly off, by a stricter rule than the band that is drawn, so a right model "
    "is rarely marked anywhere. Lighter shading shows where it is likely off. Grey lies beyond "
    "the training data."
)


def _grid(posterior: Posterior, ends: Range, along: int, most: int) -> Floats:
    rows = posterior.problem.rows
    wanted = 5 * (ends[1] - ends[0]) / posterior.finest_scale
    sites = rows.spacings[along].x
    sites = sites[np.searchsorted(sites, ends[0]) : np.searchsorted(sites, ends[1], side="right")]
    # At a short lengthscale f has a spike at each observed x, which a grid would miss.
    more = sites if len(sites) <= min(_USUAL_POINTS, most) else np.empty(0)
    if wanted > most and rows.spacings[along].is_uneven and not rows.axis.named.inputs:
        wanted = 0
        more = near_rows(posterior, ends, most // 2)
    return np.union1d(np.linspace(*ends, int(min(max(wanted, _USUAL_POINTS), most))), more)


def drawing_grid(
    posterior: Posterior, extent: Range, zoom: Range | None, along: int = 0, most: int = _MAX_POINTS
) -> Floats:
    """Return where to draw along an input: about five points to the finest scale of f.

    The part that is zoomed into gets as many as the whole.
    """
    x = _grid(posterior, extent, along, most)
    if zoom and (start := max(zoom[0], extent[0])) < (end := min(zoom[1], extent[1])):
        return np.union1d(x[(x < start) | (x > end)], _grid(posterior, (start, end), along, most))
    return x


def is_of_single_trials(problem: Problem) -> bool:
    """Return whether each row is a proportion of too few trials to be worth drawing alone."""
    trials = problem.rows.typical().get("trials", 1)
    return problem.likelihood.counts_successes and trials < FEW_TRIALS


def _reach(layers: Sequence[Layer], seen: Floats, include: Sequence[float] = ()) -> Range:
    """Return how far curves may stretch the y axis: their range over the data, tripled.

    Beyond the data a model may have a pole, which must not flatten the rest.
    """
    values = [
        column[(layer.x >= seen[0]) & (layer.x <= seen[-1])]
        for layer in layers
        for column in (layer.y, layer.low, layer.high)
        if len(column) == len(layer.x)
    ]
    heights = np.concatenate([include, *values])
    heights = heights[np.isfinite(heights)]
    low, high = float(heights.min()), float(heights.max())
    return 2 * low - high, 2 * high - low


def _model_for_drawing(posterior: Posterior, x: Floats) -> Floats:
    """Return M at x, with NaN where it is undefined or outside the transform's range.

    Either can happen beyond the data.
    """
    problem = posterior.problem
    try:
        model = problem.where_defined(x)
    except ModelError:  # an interpolator, say, which refuses to extrapolate
        along = problem.rows.axis.inputs.named_part(x)
        seen = (along >= problem.scales.x[0]) & (along <= problem.scales.x[-1])
        model = np.full(len(x), np.nan)
        model[seen] = problem.where_defined(x[seen])
    return np.where(outside_range(problem.transform, model), np.nan, model)


def typical_gap(scales: Scales) -> float:
    """Return a floor for the discrepancy's axis, so that a negligible one does not fill it."""
    standard_error = scales.noise * np.sqrt(len(scales.x) / scales.rows)
    seen = max(1.5 * scales.residual_rms, 5 * standard_error)
    # Many distinct x reveal what is far smaller than any one residual.
    pooling = min(1, np.sqrt(_FEW_SITES / len(scales.x)))
    return float(pooling * min(scales.residual_size, seen))


def gap_label(problem: Problem) -> str:
    """Return what the discrepancy's line is called. A model's own error is no part of it."""
    return "discrepancy" if problem.own_error else "corrected − model"


def _beyond(seen: Floats, extent: Range) -> list[Layer]:
    """Return the layer that shades the axis beyond the data, or no layer if nothing lies there."""
    low, high = np.array([extent[0], seen[-1]]), np.array([seen[0], extent[1]])
    shown = low < high
    if not shown.any():
        return []
    return [Layer("spans", "beyond", "beyond the data", low=low[shown], high=high[shown])]


def _visible(starts: Floats, ends: Floats, shown: Range) -> tuple[Floats, Floats]:
    """Return the marks with hairlines widened, though never so far that two of them meet."""
    lacking = (_NARROWEST_MARK * (shown[1] - shown[0]) - (ends - starts)).clip(0) / 2
    room = np.concatenate([[np.inf], (starts[1:] - ends[:-1]) / 3, [np.inf]])[: len(starts) + 1]
    return starts - np.minimum(lacking, room[:-1]), ends + np.minimum(lacking, room[1:])


def curve_panels(
    solution: Solution, extent: Range, draws: int = 0, zoom: Range | None = None
) -> tuple[Panel, Panel]:
    """Return the panel of the corrected model, and that of its discrepancy.

    The observations are not among the layers: they change less often, and are sent separately.
    Where the model reads carried columns, each curve is a mean over their values.
    """
    posterior = solution.posterior
    problem = solution.problem
    copies = problem.rows.copies
    x = drawing_grid(posterior, extent, zoom, most=_MAX_POINTS // copies)
    points = problem.completed(x)

    def by_point(values: Floats) -> Floats:
        return values.reshape(-1, copies).mean(axis=1)

    model = by_point(_model_for_drawing(posterior, points))
    defined = np.isfinite(model)
    at = posterior.marginals(points[defined.repeat(copies)])

    def padded(values: Floats) -> Floats:
        full = np.full(len(x), np.nan)
        full[defined] = by_point(values)
        return full

    mean = padded(at.moments[0])
    lower, upper = map(padded, at.band)
    alone = solution.discrepancy.marginals(at.x) if problem.own_error else at
    gap, least, most = (padded(values) - model for values in (alone.moments[0], *alone.band))
    own_error = own_error_layers(problem, x, points, np.zeros(len(x)))
    more_help = OWN_ERROR_HELP if own_error else ""
    rows = problem.rows.named
    behind = []
    in_front = []
    if rows.component:
        in_front = [Layer("rug", "seen", f"{rows.axis.name} seen", problem.design.x)]
    elif is_of_single_trials(problem):
        in_front = [kept(problem, "pooled", lambda: pooled_layer(rows.x, rows.y, rows.size))]
    else:
        y_lower, y_upper = map(padded, posterior.observation_band(at, {}))
        typical = [f" of {v:,.0f} trials" for n, v in rows.typical().items() if n == "trials"]
        label = f"95% for new data{''.join(typical)}"
        behind = [Layer("band", "observation-band", label, x, low=y_lower, high=y_upper)]
    coarse = np.flatnonzero(defined)[:: 1 + len(points) // _MAX_DRAW_POINTS]
    random = np.random.default_rng(problem.seed)

    @functools.cache
    def samples(source: Posterior) -> list[Floats]:
        joint = source.joint(problem.completed(x[coarse]))
        return list(map(by_point, joint.sample(draws, random)))

    def draw_layers(source: Posterior, baseline: Floats) -> list[Layer]:
        return [
            Layer("line", "draw", "possible curves", x[coarse], f - baseline[coarse])
            for f in (samples(source) if draws else ())
        ]

    regions = solution.regions
    shading = ("off", "model is off")
    if likely := solution.likely_regions:
        regions = likely
        shading = ("likely-off", "likely off")
    starts, ends = np.array([(r.start, r.end) for r in regions]).reshape(-1, 2).T
    starts, ends = _visible(starts, ends, zoom or extent)
    beyond = _beyond(rows.as_given.spacings[0].x, extent)
    scale = input_scale(rows.axis, extent)
    y_name = rows.f_name
    reach = 0.05 * np.ptp(problem.sites.model) if rows.component else typical_gap(problem.scales)
    gap_scale = Scale(f"{y_name} − model", include=(-reach, reach))
    corrected = (
        *beyond,
        *behind,
        *(replace(band, low=model + band.low, high=model + band.high) for band in own_error),
        Layer("band", "band", "95% for the curve", x, low=lower, high=upper),
        *draw_layers(posterior, np.zeros(len(x))),
        Layer("line", "model", "model M", x, model),
        Layer("line", "mean", "corrected f", x, mean),
        *in_front,
        *(point_layer(outliers.named, "outlier") for outliers in outlier_rows(solution)),
    )
    discrepancy = (
        Layer("spans", *shading, low=starts, high=ends),
        *beyond,
        *own_error,
        Layer("band", "band", "95% band", x, low=least, high=most),
        *draw_layers(solution.discrepancy, model),
        Layer("line", "model", "", np.array(extent), np.zeros(2)),
        Layer("line", "mean", gap_label(problem), x, gap),
        *(layer for layer in in_front if layer.kind == "rug"),
    )
    y_scale = Scale(y_name)
    seen = problem.scales.x
    if not zoom and (extent[0] < seen[0] or extent[1] > seen[-1]):
        y_scale = replace(y_scale, reach=_reach(corrected, seen))
        gap_scale = replace(gap_scale, reach=_reach(discrepancy, seen, gap_scale.include))
    title, help_text = (
        ("Model and correction", COMPONENT_HELP) if rows.component else ("Data and model", FIT_HELP)
    )
    return (
        Panel("fit", title, help_text + more_help, scale, y_scale, corrected, section="curves"),
        Panel(
            "discrepancy",
            "Discrepancy",
            DISCREPANCY_HELP + more_help,
            scale,
            gap_scale,
            discrepancy,
            section="curves",
        ),
    )


MAX_GROUPS = 24
_MAX_GROUP_POINTS = 150  # along each curve


def with_group_curves(solution: Solution, panels: tuple[Panel, Panel]) -> tuple[Panel, Panel]:
    """Return the panels of the data and the discrepancy, with each group's line behind M and f.

    A group's curve is drawn at the carried columns of its first row.
    """
    problem = solution.problem
    if (groups := problem.groups) is None:
        return panels
    line = next(layer for layer in panels[1].layers if layer.role == "mean")
    x = line.x[np.unique(np.linspace(0, len(line.x) - 1, _MAX_GROUP_POINTS).astype(int))]
    shown = np.unique(groups.codes, return_index=True)[1][seeded_sample(groups.size, MAX_GROUPS)]
    row = shown.repeat(len(x))
    at = problem.rows.x[row]
    at.reshape(len(row), -1)[:, 0] = np.tile(x, len(shown))
    model = _model_for_drawing(solution.posterior, at)
    defined = np.isfinite(model)
    curves = np.full(len(row), np.nan)
    of_groups = problem.rows_at(at[defined], groups.take(row[defined]))
    curves[defined] = solution.posterior.marginals(at[defined], of_groups).moments[0]
    label = f"each {groups.name}"
    if len(shown) < groups.size:
        label += f" (a sample: {len(shown)} of {groups.size:,})"

    def with_lines(panel: Panel) -> Panel:
        heights = curves if panel.y.label == problem.rows.f_name else curves - model
        lines = [
            Layer("line", "group", label, x, y, names=(f"{groups.name} {key}",))
            for key, y in zip(groups.keys[shown], heights.reshape(len(shown), -1), strict=True)
        ]
        place = [layer.role for layer in panel.layers].index("model")
        return replace(panel, layers=(*panel.layers[:place], *lines, *panel.layers[place:]))

    return with_lines(panels[0]), with_lines(panels[1])
