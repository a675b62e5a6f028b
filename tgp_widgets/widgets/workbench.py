"""A request's results, from the quickest to the most thorough."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from tgp_widgets.calibration.check import Calibration
from tgp_widgets.engine.result import Fit
from tgp_widgets.engine.validation import validate_rows
from tgp_widgets.panels.curves import curve_panels
from tgp_widgets.panels.description import Panel
from tgp_widgets.panels.inputs import InputView, input_panels, slice_panel, telling_view
from tgp_widgets.panels.rates import rates_panel
from tgp_widgets.widgets.controls import ruled_out
from tgp_widgets.widgets.fitter import STARTING, Fitted, Tasks
from tgp_widgets.widgets.held_out import MAX_LIVE
from tgp_widgets.widgets.inputs import point_layers
from tgp_widgets.widgets.memo import Last
from tgp_widgets.widgets.request import Outcome, Points, Request
from tgp_widgets.widgets.tabs import Tabs

_SLOW_CHECK = 800  # points, from which the fit is shown before it has been checked on them all


def _curves(fit: Fit, request: Request) -> tuple[Panel, ...]:
    if request.view is None:
        return curve_panels(fit, request.extent, request.draws, request.zoom)
    return input_panels(fit, request.view, request.draws, request.zoom)


def _overlay(request: Request) -> tuple[Panel, ...]:
    if (fit := request.overlay) is None:
        return ()
    return (slice_panel(fit, request.view),) if request.view else curve_panels(fit, request.extent)


class Workbench:
    """Used by one thread at a time."""

    def __init__(self) -> None:
        self._tabs = Tabs()
        self._curves, self._overlay = Last[tuple[Panel, ...]](), Last[tuple[Panel, ...]]()
        self._checked = Last[Calibration]()
        self._first_view = Last[InputView]()
        self._points = Last[Points]()
        self._ruled_out = Last[Mapping[str, str]]()

    def outcomes(self, request: Request, fitted: Fitted, tasks: Tasks) -> Iterator[Outcome]:
        fit, entry, held = fitted.fit, fitted.entry, request.held_out
        if held.rows.axis.inputs and request.view is None:
            # Only once, or the panels would change places under a slider.
            request = replace(request, view=self._first_view.get(None, lambda: telling_view(fit)))
        is_known = self._checked.has((fit, held, request.basis, request.check_caveats, False))
        thin = len(held) > (MAX_LIVE if request.dragging else _SLOW_CHECK) and not is_known
        check = self._check(fit, request, thin)
        best = fitted.evidence if entry.best_evidence is None else entry.best_evidence
        outcome = Outcome(
            request=request,
            fit=fit,
            calibration=check,
            is_thinned=thin,
            curves=self._panels(fit, request),
            overlay=self._overlay.get(
                (request.overlay, request.extent, request.view), lambda: _overlay(request)
            ),
            points=self._points.get(
                request.view and (entry, held, request.view),
                lambda: point_layers(entry.problem, held, request.view),
            ),
            ruled_out=self._ruled_out.get(
                (entry, request.limits), lambda: ruled_out(fit, request.limits)
            ),
            shortfall=best - fitted.evidence,
            tab=self._tabs.shown(request, fitted, check),
        )
        yield outcome
        if request.dragging:
            return
        if thin:
            tasks("Checking the held-out points")(STARTING)
            check = self._check(fit, request, False)
            tab = self._tabs.shown(request, fitted, check)
            yield (outcome := replace(outcome, calibration=check, is_thinned=False, tab=tab))
        for _ in self._tabs.refinements(request, fitted, tasks):
            yield (outcome := replace(outcome, tab=self._tabs.shown(request, fitted, check)))
        if entry.best_evidence is None:
            best = entry.find_best(tasks("Comparing with the best fit"))
            yield replace(outcome, shortfall=best - fitted.evidence)

    def _check(self, fit: Fit, request: Request, thin: bool) -> Calibration | None:
        if not len(held := request.held_out):
            return None
        rows = held.thinned if thin else held.observations
        noted = replace(rows, notes=rows.notes + request.check_caveats)
        return self._checked.get(
            (fit, held, request.basis, request.check_caveats, thin),
            lambda: validate_rows(fit._posterior, noted, request.basis, bool(fit._estimated)),
        )

    def _panels(self, fit: Fit, request: Request) -> tuple[Panel, ...]:
        shown = (fit, request.extent, request.view, request.draws, request.zoom)
        curves = self._curves.get(shown, lambda: _curves(fit, request))
        if (held := request.held_out).rows.component:
            curves += (rates_panel(fit, held.rows, held.mask, held.added, request.problem_names),)
        return curves
