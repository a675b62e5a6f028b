"""A fit in words."""

from collections.abc import Callable, Collection, Sequence

from tgp_widgets._memo import kept
from tgp_widgets._text import count, number, probability
from tgp_widgets._types import Floats
from tgp_widgets.data.units import label_of
from tgp_widgets.engine.checks.significance import discrepancy_test
from tgp_widgets.engine.curves.curve import FittedCurve
from tgp_widgets.engine.model.parameters import Parameter
from tgp_widgets.engine.posterior.domain_means import DomainMeans
from tgp_widgets.engine.problem.domain import Region
from tgp_widgets.engine.problem.record import Problem

_CLEAR = 0.01  # with the stretches, that keeps the headline's false alarms under 5%


def unit_label(parameter: Parameter, problem: Problem) -> str:
    rows = problem.rows
    if parameter.role in ("lengthscale", "period"):
        return (rows.axis if parameter.input is None else rows.axis.parts[parameter.input]).unit
    own = label_of(rows.axis.y_unit)
    if parameter.role == "amplitude":
        return problem.transform.amplitude_unit or own or f"units of {rows.f_name}"
    return (own or f"units of {rows.y_name}") if parameter.role == "noise" else ""


def where_sentence(
    regions: Sequence[Region], problem: Problem, importance: Callable[[], Floats]
) -> str:
    one, many = problem.domain.nouns
    if not regions:
        return f"The data show no {one} where the model is clearly off."
    worst = max(regions, key=lambda region: region.size)
    where = problem.domain.locate(worst, problem.rows, importance)
    fault = f"too {'low' if worst.sign > 0 else 'high'} by up to {number(worst.size)} {where}"
    if len(regions) == 1:
        return f"The model is {fault}."
    return f"The model is off in {len(regions)} {many}; at worst it is {fault}."


def unseen_discrepancy(problem: Problem) -> str:
    """On uneven x, one lengthscale can miss what the test finds in the ranks of x."""
    rows = problem.rows
    if not (rows.is_plottable and rows.spacings[0].is_uneven):
        return ""
    # Without the pins, so that no slider has to wait for it.
    p = kept(problem, "p-value", lambda: discrepancy_test(problem, {}, []).p_value)
    return (p <= _CLEAR) * (
        f"The model is off (p = {probability(p)}), but this fit cannot say where. {rows.axis.name} "
        "is unevenly spread: give its logarithm as x, or fit one stretch at a time."
    )


def report(
    means: DomainMeans, where: str, estimated: Collection[str], notes: Sequence[str]
) -> tuple[str, list[tuple[str, str]], list[str]]:
    """A title, a table and sentences."""
    posterior, problem = means.posterior, means.posterior.problem
    model, bound = problem.model.source, "" if problem.is_gaussian else " (lower bound)"
    rows = [("model", repr(model))] if isinstance(model, FittedCurve) else []
    rows += [
        ("transform", f"{problem.transform.name}, {problem.correction} correction"),
        ("likelihood", problem.likelihood.name),
        ("kernel", problem.kernel.name),
        ("δ", f"{number(means.delta)} (mean size of the discrepancy)"),
        ("u_δ", f"{number(means.u_delta)} (mean width of its 95% band)"),
        ("log evidence", f"{posterior.log_evidence:.1f}{bound}"),
    ]
    free = "estimated" if len(posterior.members) == 1 else "median; averaged over"
    for name, parameter in problem.parameters.items():
        value = f"{number(posterior.values[name])} {unit_label(parameter, problem)}".strip()
        if parameter.role == "noise" and problem.noise.varies:
            value += ", varying"
        rows.append((name, f"{value} ({free if name in estimated else 'pinned'})"))
    rows += [(name, number(value)) for name, value in problem.component_params.items()]
    rows += [(name, "given for each row") for name in problem.rows.per_row]
    title = (
        f"Fit of {problem.rows.f_name} against {problem.rows.axis.name}, "
        f"{count(len(problem.rows), 'row')}"
    )
    return title, rows, [where, *(f"Note: {note}" for note in notes)]
