"""A fit in words."""

from collections.abc import Collection, Sequence

import numpy as np

from tgp_widgets._text import count, number
from tgp_widgets._types import Floats
from tgp_widgets.data.units import label_of
from tgp_widgets.engine.averages import Averages
from tgp_widgets.engine.curve import FittedCurve
from tgp_widgets.engine.domain import Interval
from tgp_widgets.engine.parameters import Parameter
from tgp_widgets.engine.problem import Problem
from tgp_widgets.engine.regions import Region

_MATTERS = 0.15  # of the importance of the first input


def unit_of(parameter: Parameter, problem: Problem) -> str:
    rows = problem.rows
    if parameter.role in ("lengthscale", "period"):
        return (rows.axis if parameter.input is None else rows.axis.parts[parameter.input]).unit
    own = label_of(rows.axis.y_unit)
    if parameter.role == "amplitude":
        return problem.warp.amplitude_unit or own or f"units of {rows.f_name}"
    return (own or f"units of {rows.y_name}") if parameter.role == "noise" else ""


def where_sentence(regions: Sequence[Region], problem: Problem, importance: Floats | None) -> str:
    """Of several inputs, it names those on which the discrepancy depends."""
    axis = problem.rows.axis
    one, many = ("place", "places") if axis.inputs else ("stretch", "stretches")
    if not regions:
        return f"The data show no {one} where the model is clearly off."
    worst = max(regions, key=lambda region: region.size)
    if isinstance(domain := problem.domain, Interval):
        span = domain.high - domain.low
        if problem.rows.spacings[0].is_uneven:
            span = min(span, 3 * float(worst.end[0] - worst.start[0]))
        start, end = axis.format(worst.start[0], span), axis.format(worst.end[0], span)
        where = (
            f"near {axis.name} {start}"
            if start == end
            else f"for {axis.name} from {start} to {end}"
        )
    else:
        sizes = np.ones(len(axis.inputs)) if importance is None else importance
        places = [
            f"{part.name} = {part.format(x, spacing.core_span)}"
            for part, x, spacing, size in zip(
                axis.parts, worst.peak, problem.rows.spacings, sizes, strict=True
            )
            if size >= _MATTERS * sizes.max()
        ]
        where = f"near {', '.join(places)}"
    fault = f"too {'low' if worst.sign > 0 else 'high'} by up to {number(worst.size)} {where}"
    if len(regions) == 1:
        return f"The model is {fault}."
    return f"The model is off in {len(regions)} {many}; at worst it is {fault}."


def report(
    averages: Averages, where: str, estimated: Collection[str], notes: Sequence[str]
) -> tuple[str, list[tuple[str, str]], list[str]]:
    """A title, a table and sentences."""
    posterior, problem = averages.posterior, averages.posterior.problem
    model, bound = problem.model.source, "" if problem.is_gaussian else " (lower bound)"
    rows = [("model", repr(model))] if isinstance(model, FittedCurve) else []
    rows += [
        ("transform", f"{problem.warp.name}, {problem.correction} correction"),
        ("likelihood", problem.likelihood.name),
        ("kernel", problem.kernel.name),
        ("δ", f"{number(averages.delta)} (mean size of the discrepancy)"),
        ("u_δ", f"{number(averages.u_delta)} (mean width of its 95% band)"),
        ("log evidence", f"{posterior.log_evidence:.1f}{bound}"),
    ]
    free = "estimated" if len(posterior.members) == 1 else "median; averaged over"
    for name, parameter in problem.parameters.items():
        value = f"{number(posterior.values[name])} {unit_of(parameter, problem)}".strip()
        if name == "noise_sd" and problem.noise_shape:
            value += ", varying"
        rows.append((name, f"{value} ({free if name in estimated else 'pinned'})"))
    rows += [(name, number(value)) for name, value in problem.component_params.items()]
    rows += [(name, "given for each row") for name in problem.rows.per_row]
    title = (
        f"Fit of {problem.rows.f_name} against {problem.rows.axis.name}, "
        f"{count(len(problem.rows), 'row')}"
    )
    return title, rows, [where, *(f"Note: {note}" for note in notes)]
