"""What to do next, most urgent first. The other side is js/src/controls/steps.ts.

The page shows the first step under the two answers, with its reason and its button together. The
others that mend a fault go among the notes.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tgp_widgets._notes import codes
from tgp_widgets._text import count
from tgp_widgets.engine.curves.fitting import SEPARATED
from tgp_widgets.engine.diagnostics.misfit import OFF
from tgp_widgets.engine.diagnostics.summary import can_improve, model_verdict, needs_runs
from tgp_widgets.engine.hyperparameters.choice import obstacle
from tgp_widgets.engine.hyperparameters.estimation import COLLAPSED, NOISE_COLLAPSED
from tgp_widgets.widgets.background.outcome import Outcome
from tgp_widgets.widgets.session.held_out import BY_HAND

FAILING = ("too_narrow", "too_wide", "wrong_shape")
_SHARE = 0.2  # of the rows, that a step holds out

# Notes that undo the answers, the gravest first.
_WARNINGS = {
    SEPARATED.code: "The fitted curve is certain of every outcome, so the bands are overconfident.",
    COLLAPSED.code: "The amplitude collapsed to zero, so the band around the curve is "
    "overconfident.",
    NOISE_COLLAPSED: "The noise collapsed to zero, so any scatter in the data counts as the "
    "model's error.",
}
_CUT_BY_Y = "Rows were held out by their y, and that alone can make the model look off."


@dataclass(frozen=True)
class Step:
    """A reason, and the button that answers it. Without an `action`, the page goes by the code."""

    code: str
    reason: str
    label: str = ""
    action: Mapping[str, Any] | None = None
    note: str = ""  # the note that says the same, in terms of code
    is_remedy: bool = True  # it mends a fault, and so stays on show behind a more urgent one


_IMPROVE = Step(
    "improve", "Find the change to the model that the data ask for.", "Look for it", is_remedy=False
)


def _gravest_note(outcome: Outcome) -> str | None:
    """Return the code of the gravest note that undoes the answers, if there is any."""
    present = codes(outcome.whole.notes)
    return next((code for code in _WARNINGS if code in present), None)


def _can_average(outcome: Outcome) -> bool:
    """Return whether averaging would mend the gravest note."""
    is_collapsed = _gravest_note(outcome) in (COLLAPSED.code, NOISE_COLLAPSED)
    return is_collapsed and not obstacle(outcome.whole.problem, outcome.request.arguments.inference)


def warnings(outcome: Outcome) -> Iterator[Step]:
    """Yield a step for all that undoes the answers."""
    if outcome.request.held_out.split.is_chosen_by_y:
        action = {"type": "fraction", "fraction": _SHARE}
        yield Step("chosen_by_y", _CUT_BY_Y, "Hold out at random", action)
    if outcome.shortfall_warning:
        yield Step("shortfall", outcome.shortfall_warning, "Back to auto", {"type": "unpin"})
    if code := _gravest_note(outcome):
        label = "Average over the sliders" if _can_average(outcome) else ""
        yield Step("average", _WARNINGS[code], label)


def _by_hand(outcome: Outcome) -> Iterator[Step]:
    held_out = outcome.request.held_out
    if ids := held_out.added.positions[held_out.origins == "hand"].tolist():
        yield Step(
            "by_hand",
            f"You placed {count(len(ids), 'point')} by hand, so the check is only a what-if.",
            "Remove it" if len(ids) == 1 else "Remove them",
            {"type": "remove", "rows": [], "added": ids},
            next(note for note in held_out.observations.notes if note.code == BY_HAND),
        )


def _onward(outcome: Outcome) -> Iterator[Step]:
    """Yield the steps of an analysis in which nothing needs mending."""
    check = outcome.shown_check
    is_off = model_verdict(outcome.whole).status == OFF
    if needs_runs(outcome.whole):
        reason = "More runs of the simulator would sharpen this answer most."
        yield Step("emulator", reason, "Show which", is_remedy=False)
    if is_off and can_improve(outcome.whole):
        yield _IMPROVE
    if check is None:
        reason = "Keep some rows out of the fit, to check its predictions on."
        action = {"type": "fraction", "fraction": _SHARE}
        yield Step("hold_out", reason, f"Check on {_SHARE:.0%}", action, is_remedy=False)
    elif check.status == "too_few":
        reason = "Hold out a larger share of the rows, or measure more."
        yield Step("hold_out_more", reason, is_remedy=False)
    elif check.status == "ok" and not outcome.doubts:
        reason = (
            "Predict with the corrected curve, not with the model alone."
            if is_off
            else "Nothing needs mending."
        )
        yield Step("report", reason, "Write the report", is_remedy=False)


def next_steps(outcome: Outcome) -> list[Step]:
    """Return the steps, most urgent first."""
    by_hand = list(_by_hand(outcome))
    steps = [*warnings(outcome), *by_hand]
    for offer in sorted(outcome.offers, key=lambda offer: offer.yields_to_edit):
        if offer.yields_to_edit and _IMPROVE not in steps:
            steps.append(_IMPROVE)
        action = {"type": "offer", "code": offer.code}
        steps.append(Step(offer.code, offer.reason, offer.label, action, offer.note))
    check = outcome.shown_check
    if check and check.status in FAILING and not by_hand:
        reason = "The bands cannot be trusted. The correction may be too smooth for these data."
        if check.status == "too_wide":
            reason = "The bands are wider than they need be. Another kind of correction may suit."
        steps.append(Step("repair", reason, "Repair the kernel", {"type": "repair"}))
    return [*steps, *(step for step in _onward(outcome) if step not in steps)]
