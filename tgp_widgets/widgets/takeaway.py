"""An outcome in each of the forms in which it can leave the explorer."""

import base64
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from tgp_widgets._text import error_text
from tgp_widgets.engine.tensors import thinned
from tgp_widgets.export.code import code
from tgp_widgets.export.page import page
from tgp_widgets.export.table import curves_csv
from tgp_widgets.widgets.frame import drawn_panels, frame, sentences
from tgp_widgets.widgets.request import Outcome
from tgp_widgets.widgets.wire import pack

_MAX_CSV_ROWS = 10_000  # with several inputs


def summary(outcome: Outcome) -> str:
    reports = [repr(result) for result in (outcome.fit, outcome.calibration) if result is not None]
    return "\n\n".join(filter(None, [*reports, sentences(outcome)["warning"]]))


def as_code(outcome: Outcome) -> str:
    fit, request = outcome.fit, outcome.request
    given, held = request.arguments, request.held_out
    training = held.split.among_given(given)
    if len(held.split.absorbed):  # no table of the user's has all the training rows
        given, training = fit._arguments, np.ones(fit._arguments.given_rows, dtype=bool)
    return code(fit, outcome.calibration, given, training, held.observations, request.basis)


def as_csv(outcome: Outcome) -> bytes:
    if outcome.request.view is not None:
        return curves_csv(outcome.fit, thinned(outcome.fit._problem.design.x, _MAX_CSV_ROWS))
    curve = next(layer for layer in outcome.curves[0].layers if layer.role == "mean")
    return curves_csv(outcome.fit, curve.x[np.isfinite(curve.y)])


def as_picture(outcome: Outcome, file_format: str, dpi: int = 200) -> bytes:
    from tgp_widgets.export.figures import as_bytes, figure_of  # matplotlib is slow to import

    said = sentences(outcome)
    numbers = "    ".join(f"{reading.label} {reading.text}" for reading in said["readings"])
    notes = [f"Note: {note}" for note in said["notes"]]
    caption = [numbers, f"{said['where']} {said['verdict']}", said["warning"], *notes]
    panels = [panel for panel in drawn_panels(outcome) if not panel.message]
    return as_bytes(figure_of(panels, caption), file_format, dpi)


def as_page(outcome: Outcome) -> bytes:
    title, settings, _ = outcome.fit._report()
    shown = {reading.label for reading in sentences(outcome)["readings"]}
    state = frame(outcome) | {"panels": pack(drawn_panels(outcome, "Nothing was held out."))}
    described = [(name, value) for name, value in settings if name not in shown]
    return page(title, summary(outcome), {"title": title, "settings": described, "frame": state})


def still(outcome: Outcome) -> dict[str, Any]:
    """What a notebook shows where widgets do not run."""
    try:
        with warnings.catch_warnings():
            # Nobody asked for this picture, so a letter that its font lacks needs no warning.
            warnings.filterwarnings("ignore", "Glyph")
            picture = as_picture(outcome, "png", 90)
    except Exception as error:  # it must not take the live explorer down with it
        return {"text/plain": f"{summary(outcome)}\n\nThe picture failed: {error_text(error)}"}
    return {"text/plain": summary(outcome), "image/png": base64.b64encode(picture).decode()}


# By the names that js/src/controls/exports.ts asks for.
DOWNLOADS: dict[str, Callable[[Outcome], bytes]] = {
    "code": lambda outcome: as_code(outcome).encode(),
    "csv": as_csv,
    "svg": lambda outcome: as_picture(outcome, "svg"),
    "png": lambda outcome: as_picture(outcome, "png"),
}
