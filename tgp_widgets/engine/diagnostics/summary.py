"""A fit's `Summary`, for any number of outputs.

It answers two questions apart: is the model off, and can its correction be trusted? One next step
follows, and then the figures and the settings. The explorer, its pictures and the report say the
same, in the same words.
"""

from collections.abc import Iterator

import numpy as np

from tgp_widgets._notes import CORRECTION, MODEL, NEXT_STEP, Notes, Row, Summary, Verdict
from tgp_widgets._text import count, listing, number
from tgp_widgets.calibration.check import Calibration
from tgp_widgets.calibration.verdict import with_doubts
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.arguments.outputs import read_coupling
from tgp_widgets.engine.curves.curve import FittedCurve
from tgp_widgets.engine.diagnostics.misfit import OFF, of_outputs, unit_of_y
from tgp_widgets.engine.diagnostics.own_error import own_error_shows
from tgp_widgets.engine.model.parameters import Parameter
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.solution import AnySolution, JointSolution, Solution

_LISTED_PAIRS = 3  # of outputs, whose correlation is given
_NARROWER = 0.5  # than u_δ, from which the band's width at the rows' own x is given too
UNCHECKED = Verdict("unchecked", "Not checked yet: no points were held out of the fit.")


def title_of(solution: AnySolution) -> str:
    """Return what was fitted against what, and to how many rows."""
    first = next(iter(solution.outputs.values()))
    is_listed = isinstance(solution, JointSolution)
    subject = listing(list(solution.outputs)) if is_listed else first.rows.f_name
    size = count(len(solution.rows), "row")
    return f"Fit of {subject} against {first.rows.axis.named.name}, {size}"


def model_verdict(solution: AnySolution, focus: str | None = None) -> Verdict:
    """Return whether the model is off. Of several outputs, it says where for the `focus` or all."""
    verdicts = {name: output.where for name, output in solution.outputs.items()}
    return of_outputs(verdicts, list(verdicts) if focus is None else [focus])


def correction_verdict(check: Calibration | None, notes: Notes) -> Verdict:
    """Return whether the corrected curve can be trusted, given the check and the fit's notes."""
    return with_doubts(check.verdict, (*check.notes, *notes)) if check else UNCHECKED


def u_delta_at_rows(output: Solution) -> float | None:
    """Return the band's mean width at the rows' own x, if u_δ comes mostly from between them."""
    width = output.at_rows.u_delta if output.at_rows else None
    return width if width is not None and width < _NARROWER * output.u_delta else None


def needs_runs(solution: AnySolution) -> bool:
    """Return whether an emulator limits the answer."""
    outputs = solution.outputs.values()
    return any(output.problem.simulator and output.limiting_notes for output in outputs)


def can_improve(solution: AnySolution) -> bool:
    """Return whether `improve` would try any change to the model."""
    is_unsure = any(own_error_shows(output.posterior) for output in solution.outputs.values())
    return solution.rows.component is None and not is_unsure


def _next_step(solution: AnySolution, verdict: Verdict) -> str:
    """Return the one thing to type next. A doubt about the data goes before any other."""
    findings = [finding for output in solution.outputs.values() for finding in output.findings]
    remedies = [finding.remedy for finding in findings if finding.remedy]
    for remedy in remedies:
        if not remedy.yields_to_edit:
            return f"{remedy.label}, as a note below explains."
    if needs_runs(solution):
        return "suggest(goal='emulator') names the simulator's runs that would help most."
    if (remedies or verdict.status == OFF) and can_improve(solution):
        return "improve() looks for the change to the model that the data ask for."
    return "report() writes the findings up, with a paragraph on the methods."


def summary_of(solution: AnySolution, caveats: Notes = ()) -> Summary:
    """Return the summary of a fit, with the `caveats` after its own notes.

    A plain y is described in full. Listed outputs get a row each, and then what they share.
    """
    first = next(iter(solution.outputs.values()))
    sizes = _of_each_output(solution) if isinstance(solution, JointSolution) else sizes_of(first)
    verdict = model_verdict(solution)
    return Summary(
        title=title_of(solution),
        answers=[
            (MODEL, verdict.marked),
            (CORRECTION, "Not checked here: validate(rows) checks it on other rows."),
            (NEXT_STEP, _next_step(solution, verdict)),
        ],
        rows=[*_of_model(first.problem), *sizes, *settings_of(solution)],
        notes=(*solution.notes, *caveats),
    )


def sizes_of(output: Solution) -> list[Row]:
    """Return δ and u_δ, each with its plain name and its unit."""
    unit = unit_of_y(output.rows) or f"(in the units of {output.rows.f_name})"
    width = f"{number(output.u_delta)} {unit}, the mean width of the 95% band"
    if (narrow := u_delta_at_rows(output)) is not None:
        width += f"; {number(narrow)} where there are data"
    return [("off on average, δ", f"{number(output.delta)} {unit}"), ("uncertain by, u_δ", width)]


def settings_of(solution: AnySolution) -> list[Row]:
    """Return the choices that were made, and the hyperparameters with how each was found."""
    if isinstance(solution, JointSolution):
        return list(_of_listed_outputs(solution))
    (output,) = solution.outputs.values()
    return list(_of_one_output(output))


def unit_label(parameter: Parameter, problem: Problem) -> str:
    """Return the unit of a hyperparameter in words, or "" if it has none."""
    rows = problem.rows.named
    if parameter.role in ("lengthscale", "period"):
        return (rows.axis if parameter.input is None else rows.axis.parts[parameter.input]).unit
    if parameter.role == "group_spread":
        return "times its first estimate"
    if parameter.role == "group_length":
        return "of each input's range" if rows.axis.inputs else rows.axis.unit
    y_unit = unit_of_y(rows)
    if parameter.role in ("amplitude", "group_size"):
        return problem.transform.amplitude_unit or y_unit or f"units of {rows.f_name}"
    if parameter.role == "noise":
        return y_unit or f"units of {rows.y_name}"
    return ""


def _of_model(problem: Problem) -> Iterator[Row]:
    if isinstance(problem.model.source, FittedCurve):
        yield "model", repr(problem.model.source)
    if problem.jacobian is not None:
        yield "parameters", "fit.parameters has intervals that allow for the model being off"


def _of_evidence(solution: AnySolution) -> Row:
    is_exact = all(output.problem.is_gaussian for output in solution.outputs.values())
    return "log evidence", f"{solution.log_evidence:.1f}{'' if is_exact else ' (lower bound)'}"


def _of_hyperparameter(output: Solution, name: str, if_free: str) -> Row:
    """Return a hyperparameter's row. `if_free` says how it was found, unless it was pinned."""
    problem = output.problem
    parameter = problem.parameters[name]
    value = f"{number(output.values[name])} {unit_label(parameter, problem)}".strip()
    if parameter.role == "noise" and problem.noise.varies:
        value += ", varying"
    return name, f"{value} ({'pinned' if name in output.pins else if_free})"


def _of_groups(rows: Observations) -> Iterator[Row]:
    if rows.groups is not None:
        yield "groups", f"{rows.groups.size:,}, by {rows.groups.name}"


def _of_one_output(output: Solution) -> Iterator[Row]:
    problem = output.problem
    rows = problem.rows
    kernel = problem.kernel
    yield "transform", f"{problem.transform.name}, {problem.correction} correction"
    yield "likelihood", problem.likelihood.name
    yield "kernel", f"{kernel.name}, times the envelope" if kernel.envelope else kernel.name
    yield _of_evidence(output)
    if_free = "median; averaged over" if output.is_averaged else "estimated"
    for name in problem.parameters:
        yield _of_hyperparameter(output, name, if_free)
    for name, value in problem.component_params.items():
        yield name, number(value)
    yield from _of_groups(rows)
    if rows.correlation is not None:
        yield rows.correlation.argument, "given"
    else:
        for name in rows.typical():
            yield name, "given for each row"
    if rows.is_censored:
        sizes = {"left": int((rows.censored < 0).sum()), "right": int((rows.censored > 0).sum())}
        sides = [f"{count(size, 'row')} on the {side}" for side, size in sizes.items() if size]
        yield "censored", ", ".join(sides)


def _of_listed_outputs(solution: JointSolution) -> Iterator[Row]:
    outputs = solution.outputs
    first = next(iter(outputs.values()))
    if_free = "averaged over" if first.is_averaged else "estimated"
    kernel = first.problem.kernel
    yield "kernel", kernel.name
    yield _of_evidence(solution)
    amplitudes = [name for name, _ in kernel.terms]  # each output has its own
    for name in kernel.names:
        if name not in amplitudes:
            yield _of_hyperparameter(first, name, if_free)
    if len(outputs) > 1:
        coupling = read_coupling(solution.arguments.coupling, list(outputs), len(kernel.terms))
        how = if_free if coupling is None else "pinned"
        yield "discrepancies' correlation", f"{_correlation_words(solution)} ({how})"
    yield from _of_groups(solution.rows)


def _of_each_output(solution: JointSolution) -> Iterator[Row]:
    for name, output in solution.outputs.items():
        kind = f"{output.problem.likelihood.name}, {output.problem.transform.name} transform"
        delta, u_delta = (
            f"{number(size)} {unit_of_y(output.rows)}".strip()
            for size in (output.delta, output.u_delta)
        )
        sizes = f"off on average by δ {delta}, uncertain by u_δ {u_delta}"
        yield name, f"{sizes} ({count(len(output.rows), 'value')}; {kind})"


def _correlation_words(solution: JointSolution) -> str:
    """Return, as text, the correlations of the pairs that are most alike or most opposed."""
    names = list(solution.outputs)
    matrix = solution.correlation
    if not np.triu(matrix, 1).any():
        return "independent"
    pairs = sorted(zip(*np.triu_indices(len(names), 1), strict=True), key=lambda p: -abs(matrix[p]))
    words = [f"{names[i]} and {names[j]} {matrix[i, j]:.2f}" for i, j in pairs[:_LISTED_PAIRS]]
    if len(pairs) > _LISTED_PAIRS:
        words.append("…")
    return "; ".join(words)
