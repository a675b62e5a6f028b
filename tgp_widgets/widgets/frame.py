"""A result as one message for the browser. js/src/protocol.ts is the other side."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from tgp_widgets._text import number
from tgp_widgets.engine.estimation import COLLAPSED
from tgp_widgets.engine.summary import where_sentence
from tgp_widgets.panels.calibration import calibration_panels
from tgp_widgets.panels.description import Panel
from tgp_widgets.panels.layout import with_points
from tgp_widgets.panels.readout import readings
from tgp_widgets.widgets.controls import ruled_out, sliders
from tgp_widgets.widgets.workbench import Outcome

SHORTFALL_NATS = 3.0
_NONE_HELD_OUT = "No held-out points yet. Press “Hold out”, or {}."


def encode(value: Any) -> Any:
    """JSON, with arrays as binary float64."""
    if isinstance(value, np.ndarray):
        return value.astype("<f8").tobytes() or None
    if dataclasses.is_dataclass(value):
        return {f.name: encode(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    return [encode(item) for item in value] if isinstance(value, list | tuple) else value


def _warning(outcome: Outcome) -> str:
    if outcome.shortfall > SHORTFALL_NATS:
        return (
            f"The pinned values lie {number(outcome.shortfall, 2)} nats below the best evidence, "
            "so the data speak against this δ and its band, whatever χ² says. Switch on auto to "
            "see the best."
        )
    if COLLAPSED in outcome.fit.notes:
        return "The amplitude collapsed to zero, so the band on f is overconfident: see the notes."
    return ""


def sentences(outcome: Outcome) -> dict[str, Any]:
    fit, check = outcome.fit, outcome.calibration
    return {
        "readings": readings(fit, check),
        "where": where_sentence(fit._regions, fit._problem),
        "verdict": check.verdict if check else "Its predictions have not been checked yet.",
        "status": check.status if check else "unchecked",
        "warning": _warning(outcome),
        "notes": [*fit.notes, *(check.notes if check else ())],
    }


def bare_panels(outcome: Outcome, when_empty: str) -> list[Panel]:
    """Without the observations, which change less often."""
    return [*outcome.curves, *calibration_panels(outcome.calibration, when_empty)]


def drawn_panels(outcome: Outcome, when_empty: str = "No held-out points.") -> list[Panel]:
    held_out = outcome.request.held_out
    first, *others = bare_panels(outcome, when_empty)
    return [with_points(first, held_out.row_layers(), held_out.added_layers()), *others]


def frame(outcome: Outcome) -> Any:
    fit = outcome.fit
    how = "select some problems" if fit._problem.rows.component else "click in the data to add some"
    return encode(
        {
            "panels": bare_panels(outcome, _NONE_HELD_OUT.format(how)),
            **sentences(outcome),
            "sliders": sliders(fit),
            "noise_reason": "from the error bars"
            if "noise_sd" in fit._problem.rows.per_row
            else "set by the likelihood",
            "ruled_out": ruled_out(fit, outcome.request.limits),
            "preview": fit._is_preview,
        }
    )
