"""A result as one message for the browser."""

from collections.abc import Mapping
from typing import Any

from tgp_widgets._notes import CORRECTION, MODEL, Verdict, codes
from tgp_widgets._text import number, probability
from tgp_widgets.calibration.check import JointCalibration, status_words
from tgp_widgets.calibration.verdict import gravest_doubt, shown_status
from tgp_widgets.engine.arguments.pins import model_pins
from tgp_widgets.engine.diagnostics.summary import UNCHECKED, model_verdict
from tgp_widgets.engine.hyperparameters.choice import averages_outright
from tgp_widgets.panels.calibration import calibration_panels
from tgp_widgets.panels.catalogue import name_for
from tgp_widgets.panels.description import Panel
from tgp_widgets.panels.layout import with_overlay, with_points
from tgp_widgets.panels.readout import readings
from tgp_widgets.widgets.background.advice import goals_of, screen_notes
from tgp_widgets.widgets.background.outcome import Outcome, Points
from tgp_widgets.widgets.messages.formula import fitted_values
from tgp_widgets.widgets.messages.sliders import sliders
from tgp_widgets.widgets.messages.steps import FAILING, next_steps, warnings
from tgp_widgets.widgets.messages.wire import compressed, encode, pack
from tgp_widgets.widgets.session.held_out import BY_HAND


def output_cards(outcome: Outcome) -> list[dict[str, Any]]:
    """Return a card for each output, which js/src/outputs.ts shows."""
    if outcome.request.focus is None:
        return []
    check = outcome.shown_check
    cards = []
    for name, solution in outcome.whole.outputs.items():
        status = "unchecked"
        help_text = "None of its values is held out."
        if isinstance(check, JointCalibration) and name in check.outputs:
            alone = check[name]
            status = shown_status(alone.status, outcome.doubts)
            help_text = (
                f"{name} alone: {alone.verdict} χ² is {number(alone.chi2)} on {alone.dof}, "
                f"p {probability(alone.p_value)}. {gravest_doubt(outcome.doubts)}"
            ).strip()
        cards.append(
            {
                "name": name,
                "delta": f"δ {number(solution.delta)}",
                "where": f"{solution.where} δ is {number(solution.delta)} and "
                f"u_δ {number(solution.u_delta)}.",
                "status": status,
                "says": status_words(status),
                "verdict": help_text,
            }
        )
    return cards


def _averaging(outcome: Outcome) -> dict[str, Any]:
    """Describe the switch: whether this result is averaged at rest, and by which setting."""
    whole = outcome.whole
    arguments = outcome.request.arguments
    is_outright = averages_outright(whole.problem, arguments.inference)
    setting = "auto" if is_outright else "average"
    return {
        "is_on": whole.is_averaged or arguments.hyperparameters in (setting, "average"),
        "by": setting,
    }


def _preview(outcome: Outcome) -> str:
    """Return a sentence on how this falls short of the result at rest, or ""."""
    solution = outcome.solution
    check = outcome.calibration
    request = outcome.request
    ways = []
    if solution.is_preview:
        ways.append("the values on auto are held, and the fit is coarser")
        if _averaging(outcome)["is_on"]:
            ways.append("nothing is averaged")
        if request.arguments.inference == "mcmc":
            ways.append("nothing is sampled")
    if outcome.is_thinned and check:
        ways.append(f"the check takes {check.dof} of the {len(request.held_out):,} held-out points")
    until = " until you let go" if request.dragging else ""
    return f"Preview{until}: {'; '.join(ways)}." if ways else ""


def sentences(outcome: Outcome) -> dict[str, Any]:
    """Return the numbers, the verdict and the notes, by their names in a frame."""
    solution = outcome.solution
    check = outcome.shown_check
    where = model_verdict(outcome.whole, outcome.request.focus)
    verdict = check.verdict if check else UNCHECKED
    warning = next(warnings(outcome), None)
    # The legend says that the reference is simulated, and its floor matters only to a failure.
    caveats = (
        [n for n in check.notes if n.code != "simulated" or check.status != "ok"] if check else []
    )
    about = "" if outcome.request.focus is None else f"{outcome.request.focus}: "
    return {
        "readings": readings(solution, check),
        "where": where,
        "where_status": where.status,
        "statistics": {"where": where.statistics, "verdict": verdict.statistics},
        "is_what_if": BY_HAND in codes(outcome.doubts),
        "verdict": f"On a sample only: {verdict}" if outcome.is_thinned else verdict,
        "status": shown_status(check.status, outcome.doubts) if check else "unchecked",
        "doubt": gravest_doubt(outcome.doubts) if check else "",
        "warning": warning.reason if warning else "",
        "notes": [
            *outcome.whole.notes,
            *(about + note for note in screen_notes(solution.problem)),
            *outcome.request.fit_caveats,
            *(note for note in caveats if note not in outcome.whole.notes),
        ],
    }


def answer_lines(said: Mapping[str, Any], is_marked: bool = True) -> list[str]:
    """Return the two answers among these `sentences`, each as a line of text."""
    status = "unreliable" if said["is_what_if"] else said["status"]
    verdict = Verdict(status, f"{said['doubt']} {said['verdict']}".strip())
    where = Verdict(said["where_status"], said["where"])
    answers = {MODEL: where, CORRECTION: verdict}
    return [f"{label}: {text.marked if is_marked else text}" for label, text in answers.items()]


def bare_panels(outcome: Outcome, when_empty: str) -> list[Panel]:
    """Return the first screen's panels without the observations, which change less often."""
    return [*outcome.curves, *calibration_panels(outcome.calibration, when_empty)]


def points_by_panel(outcome: Outcome) -> Points:
    """Return the layers of the user's rows and of the added points, by the panel that has them."""
    if outcome.request.view is not None:
        return outcome.points
    rows = outcome.request.held_out.row_layers()
    added = outcome.request.held_out.added_layers()
    outputs = {"fit": outcome.request.output}
    outputs |= {name_for("fit", name): name for name in outcome.request.held_out.rows.names}
    return {
        panel: (
            [layer for layer in rows if layer.output == name],
            [layer for layer in added if layer.output == name],
        )
        for panel, name in outputs.items()
    }


def with_all_points(outcome: Outcome, panel: Panel) -> Panel:
    """Return the panel with its observations drawn in, if it has any."""
    points = points_by_panel(outcome).get(panel.name)
    return with_points(panel, *points) if points else panel


def contents(outcome: Outcome) -> dict[str, Any]:
    """Return a frame as plain data, with its panels not yet packed."""
    solution = outcome.solution
    check = outcome.shown_check
    tab = outcome.shown_tab
    is_final = not (outcome.is_preview or outcome.awaits_check)
    return {
        "panels": [*with_overlay(outcome.curves, outcome.overlay), *tab.panels],
        **sentences(outcome),
        "tab": {"name": outcome.request.tab, "readings": tab.readings, "says": tab.sentence},
        "parameters": tab.parameters,
        "has_emulator": solution.problem.simulator is not None,
        "has_parameters": solution.problem.jacobian is not None,
        "fitted": {"model": outcome.request.model_name, "values": fitted_values(outcome.whole)},
        "focus": outcome.request.focus,
        "outputs": output_cards(outcome),
        "slice": outcome.request.view,
        "next": {
            "goals": goals_of(outcome),
            "says": outcome.answer.sentence,
            "is_found": outcome.answer.suggestions is not None,
            "wish": outcome.request.wish,
        },
        "sliders": sliders(outcome),
        "pinned": [*solution.pins, *model_pins(solution.arguments, solution.problem.rows)],
        "noise_reason": solution.problem.noise.origin,
        "ruled_out": outcome.ruled_out,
        "preview": _preview(outcome),
        "checked": check.dof if check else 0,
        "awaits_check": outcome.awaits_check,
        "averaging": _averaging(outcome),
        "offers": [{"code": o.code, "label": o.label, "help": o.note} for o in outcome.offers],
        "steps": next_steps(outcome),
        "offers_repair": bool(check and check.status in FAILING and is_final),
    }


def frame(outcome: Outcome) -> Any:
    """Return a frame as it is sent for the present settings."""
    message = contents(outcome)
    return encode(message | {"panels": pack(message["panels"])})


def frame_ahead(outcome: Outcome) -> bytes:
    """Return a frame as it is sent ahead of a drag."""
    return compressed(contents(outcome))


def result_messages(outcome: Outcome, last: Outcome | None, serial: int) -> dict[str, Any]:
    """Return the messages of a result, by name. Points are sent only when they change."""
    is_new = outcome.points and not (last and last.points is outcome.points)
    points = {"_points": encode(outcome.points)} if is_new else {}
    return points | {"_frame": frame(outcome) | {"serial": serial}}
