"""What a frame says of each of several outputs."""

from typing import Any

from tgp_widgets._text import count, number, probability
from tgp_widgets.calibration.joint import JointCalibration
from tgp_widgets.widgets.background.outcome import Outcome

_STATUSES = {"too_few": "too few", "unchecked": "not checked"}


def output_cards(outcome: Outcome) -> list[dict[str, Any]]:
    """For js/src/outputs.ts."""
    check, cards = outcome.calibration, []
    for name, own in outcome.joint.outputs.items() if outcome.joint else ():
        status, help_text = "unchecked", "None of its cells is held out."
        if isinstance(check, JointCalibration) and name in check.outputs:
            status, help_text = (
                (alone := check[name]).status,
                (
                    f"Alone, on {count(alone.dof, 'held-out cell')}: χ² {number(alone.chi2)}, "
                    f"p {probability(alone.p_value)}. {alone.verdict}"
                ),
            )
        cards.append(
            {
                "name": name,
                "delta": f"δ {number(own.delta)}",
                "where": f"{own.where} δ is {number(own.delta)} and u_δ {number(own.u_delta)}.",
                "status": status,
                "says": _STATUSES.get(status, status.replace("_", " ")),
                "verdict": help_text,
            }
        )
    return cards
