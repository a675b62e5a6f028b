"""A fit in words."""

from collections.abc import Sequence

from tgp_widgets._text import number
from tgp_widgets.engine.parameters import Parameter
from tgp_widgets.engine.problem import Problem
from tgp_widgets.engine.regions import Region


def unit_of(parameter: Parameter, problem: Problem) -> str:
    rows = problem.rows
    if parameter.role in ("lengthscale", "period"):
        return problem.rows.axis.unit
    if parameter.role == "amplitude":
        return problem.warp.amplitude_unit or f"units of {rows.f_name}"
    return f"units of {rows.y_name}" if parameter.role == "noise" else ""


def where_sentence(regions: Sequence[Region], problem: Problem) -> str:
    if not regions:
        return "The data show no stretch where the model is clearly off."
    axis, span = problem.rows.axis, problem.domain[1] - problem.domain[0]
    worst = max(regions, key=lambda region: region.size)
    start, end = axis.format(worst.start, span), axis.format(worst.end, span)
    fault = f"too {'low' if worst.sign > 0 else 'high'} by up to {number(worst.size)} " + (
        f"near {axis.name} {start}" if start == end else f"for {axis.name} from {start} to {end}"
    )
    if len(regions) == 1:
        return f"The model is {fault}."
    return f"The model is off in {len(regions)} stretches; at worst it is {fault}."
