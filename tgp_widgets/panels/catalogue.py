"""The panels that a fit or a check can be asked for, each built only when it is wanted.

Several outputs get small multiples of one output's panels, and a map of their correlation.
"""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tgp_widgets.calibration.check import Calibration
from tgp_widgets.engine.hyperparameters.profiles import lengthscale_profile
from tgp_widgets.engine.numerics.tensors import recording
from tgp_widgets.engine.solution import JointSolution, Solution
from tgp_widgets.panels.calibration import calibration_panels, coverage_panel, ecdf_panel
from tgp_widgets.panels.curves import curve_panels, with_group_curves
from tgp_widgets.panels.description import CLEAR, UNCERTAIN, Layer, Panel, Scale
from tgp_widgets.panels.diagnostics import evidence_panel, scatter_panel
from tgp_widgets.panels.emulator import emulator_panels
from tgp_widgets.panels.inputs import (
    InputView,
    data_panel,
    in_colours,
    input_point_layers,
    map_panel,
    ranking_panel,
    slice_panel,
    telling_view,
)
from tgp_widgets.panels.layout import with_points
from tgp_widgets.panels.levels import strata_of
from tgp_widgets.panels.observations import point_layer, rates_panel, shown_rows
from tgp_widgets.panels.parameters import ParameterPanels

Makers = dict[str, Callable[[], Panel]]

_MAX_SPECKS = 1_000  # the most observations to mark on a map, since more would hide it


@dataclass(frozen=True)
class Catalogue:
    """The panels on offer, by name, each as a function that builds it."""

    makers: Makers
    usual: tuple[str, ...]  # what is drawn when no panel is named

    @classmethod
    def of(cls, panels: tuple[Panel, ...], **others: Callable[[], Panel]) -> Self:
        ready: Makers = {panel.name: functools.partial(replace, panel) for panel in panels}
        return cls(ready | others, tuple(ready))


def _as_sample(layer: Layer, total: int) -> Layer:
    if len(layer.x) < total:
        return replace(layer, label=f"{len(layer.x):,} of {total:,} rows, at random")
    return layer


def traced_evidence(solution: Solution) -> Panel:
    whole = solution.whole
    with recording():
        profile = lengthscale_profile(whole.problem, whole.pins, whole.values, lambda _: None)
    return evidence_panel(solution, *profile)


def _one_input(solution: Solution) -> Catalogue:
    rows = solution.rows
    ends = np.append(solution.means.x, [rows.x.min(), rows.x.max()])
    corrected, discrepancy = curve_panels(solution, (float(ends.min()), float(ends.max())))
    if rows.component:
        rates = rates_panel(solution, rows, np.zeros(len(rows), dtype=bool))
        return Catalogue.of((corrected, discrepancy, rates))
    points = point_layer(rows.take(shown_rows(len(rows))), "training")
    panels = with_points(corrected, [_as_sample(points, len(rows))]), discrepancy
    if solution.problem.groups is None:
        return Catalogue.of(panels)
    return Catalogue.of(panels, groups=lambda: with_group_curves(solution, panels)[0])


def _several_inputs(solution: Solution) -> Catalogue:
    """Return the catalogue of a fit with several inputs.

    A panel's name without brackets means the inputs that carry the most discrepancy.
    """
    problem = solution.problem
    names = problem.rows.axis.named.inputs
    shown = problem.rows.take(shown_rows(len(problem.rows)))

    def dotted(make: Callable[[Solution, InputView], Panel], view: InputView) -> Panel:
        panel = make(solution, view)
        layers = input_point_layers(problem, shown, view, "training")
        if panel.name == "map" and len(problem.design.x) > _MAX_SPECKS:
            return panel
        points = _as_sample(layers[panel.name], len(problem.rows))
        return with_points(panel, in_colours(problem, shown, view, panel.name, points))

    if not names:  # one input, and carried columns
        panels = dotted(data_panel, InputView()), slice_panel(solution, InputView())
        if problem.groups is None:
            return Catalogue.of(panels)
        return Catalogue.of(panels, groups=lambda: with_group_curves(solution, panels)[0])
    ranking = ranking_panel(solution)
    makers: Makers = {}
    for index, name in enumerate(names):
        makers[f"fit[{name}]"] = functools.partial(dotted, data_panel, InputView(index))
        makers[f"discrepancy[{name}]"] = functools.partial(slice_panel, solution, InputView(index))
    for i, j in itertools.permutations(range(len(names)), 2):
        view = InputView(pair=(i, j))
        makers[f"map[{names[i]}, {names[j]}]"] = functools.partial(dotted, map_panel, view)
    order = ranking.layers[0].ids.astype(int)
    pair = ", ".join(names[index] for index in sorted(order[:2]))
    along = names[telling_view(solution).along]
    plain = {name: makers[f"{name}[{along}]"] for name in ("fit", "discrepancy")}
    plain |= {"map": makers[f"map[{pair}]"], "ranking": lambda: ranking}
    usual = (*(f"discrepancy[{n}]" for n in names), "map", "ranking")
    return Catalogue(plain | makers, ("fit", *usual) if strata_of(problem) else usual)


def parameter_makers(solution: Solution) -> Makers:
    """Return the makers of the parameter panels, of which there are none without a fitted curve.

    "region" without brackets is that of the first two parameters.
    """
    if (jacobian := solution.problem.jacobian) is None:
        return {}

    def panels() -> ParameterPanels:
        return ParameterPanels(jacobian.curve, solution.parameters)

    regions: Makers = {
        f"region[{', '.join(pair)}]": functools.partial(lambda pair: panels().region(*pair), pair)
        for pair in itertools.permutations(jacobian.curve.formula.names, 2)
    }
    first = {"region": next(iter(regions.values()))} if regions else {}
    return {"parameters": lambda: panels().intervals()} | first | regions


def fit_catalogue(solution: Solution) -> Catalogue:
    catalogue = (
        _several_inputs(solution) if solution.problem.rows.axis.inputs else _one_input(solution)
    )
    others: Makers = {
        "evidence": lambda: traced_evidence(solution),
        "scatter": lambda: scatter_panel(solution),
    }
    if solution.problem.simulator:
        others |= Catalogue.of(emulator_panels(solution.problem)).makers
    return replace(catalogue, makers=others | catalogue.makers | parameter_makers(solution))


def check_catalogue(check: Calibration) -> Catalogue:
    """Return the panels that a held-out check can be asked for."""
    panels = calibration_panels(check, "")
    return Catalogue.of(
        panels, ecdf=lambda: ecdf_panel(check), coverage=lambda: coverage_panel(check)
    )


_CORRELATION_HELP = (
    "Whether the model errs in the same direction for two outputs at the same x: near 1 it does, "
    "and near −1 in opposite ones. Either way, one output's data then inform the other."
)
_SPREAD_HELP = " ± is a rough standard deviation; hatched pairs lie within two of those of zero."


def correlation_panel(solution: JointSolution) -> Panel:
    names = tuple(solution.outputs)
    matrix = solution.correlation[::-1].ravel()
    offsets = solution.posterior.member_correlations() - solution.correlation
    spread = np.sqrt(np.einsum("m,mij->ij", solution.posterior.weights, offsets**2))[::-1].ravel()
    has_spread = spread > 1e-6
    texts = [
        f"{value:.2f}".replace("-", "−") + (f" ± {sd:.2f}" if is_known else "")
        for value, sd, is_known in zip(matrix, spread, has_spread, strict=True)
    ]
    edges = np.arange(len(names) + 1, dtype=np.float64) - 0.5
    cells = Layer(
        "map",
        "map",
        "correlation",
        edges,
        edges,
        values=matrix,
        states=np.where(has_spread & (np.abs(matrix) < 2 * spread), UNCERTAIN, CLEAR).astype(float),
        names=tuple(texts),
    )
    x, y = (Scale("", "levels", (-0.5, edges[-1]), names=labels) for labels in (names, names[::-1]))
    how = "" if has_spread.any() else " (best fit)"
    if solution.problem.pinned_coupling or len(names) == 1:
        how = " (pinned)"
    help_text = _CORRELATION_HELP
    if has_spread.any():
        help_text += _SPREAD_HELP
    title = f"Correlation of the discrepancies{how}"
    return Panel("correlation", title, help_text, x, y, (cells,), section="coupling")


def name_for(panel: str, output: str) -> str:
    """Return the name of one output's panel, as in "fit[lynx]" and "map[lynx, a, b]"."""
    stem, _, inputs = panel.partition("[")
    return f"{stem}[{output}, {inputs}" if inputs else f"{stem}[{output}]"


def small_multiple(panel: Panel, output: str) -> Panel:
    """Return one output's panel, with the output in its name and its title."""
    section = "outputs" if panel.section == "curves" else panel.section
    title = f"{output}: {panel.title[:1].lower()}{panel.title[1:]}"
    return replace(panel, name=name_for(panel.name, output), title=title, section=section)


def joint_catalogue(solution: JointSolution) -> Catalogue:
    """Return the catalogue of a fit with several outputs.

    With several inputs, each output is shown along the one that matters most to it.
    """

    def small(make: Callable[[], Panel], output: str) -> Panel:
        return small_multiple(make(), output)

    makers: Makers = {
        name_for(name, output): functools.partial(small, make, output)
        for output, marginal in solution.outputs.items()
        for name, make in fit_catalogue(marginal).makers.items()
        if name.partition("[")[0] in ("fit", "discrepancy", "map", "ranking", "scatter", "emulator")
    }
    makers["correlation"] = functools.partial(correlation_panel, solution)
    usual = [
        name_for(name, output) for name in ("fit", "discrepancy") for output in solution.outputs
    ]
    if len(solution.outputs) > 1:
        usual.append("correlation")
    return Catalogue(makers, tuple(usual))
