"""The tabs under the plots, but for Compare. Only the open one is worked out.

Each shows at once what takes no search, and fills in the rest when the screen is up to date. The
other side is js/src/tabs.ts and js/src/parameters.ts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tgp_widgets._memo import Memo
from tgp_widgets._text import error_text, probability
from tgp_widgets._types import Floats
from tgp_widgets.calibration.check import Calibration
from tgp_widgets.engine.checks.significance import DiscrepancyTest
from tgp_widgets.engine.hyperparameters.profiles import lengthscale_profile
from tgp_widgets.engine.numerics.progress import STARTING, Tasks
from tgp_widgets.engine.solution import AnySolution, Solution
from tgp_widgets.formulas.nodes import FormulaError
from tgp_widgets.panels.calibration import calibration_panels, coverage_panel, ecdf_panel
from tgp_widgets.panels.description import Panel
from tgp_widgets.panels.diagnostics import evidence_panel, scatter_panel
from tgp_widgets.panels.emulator import emulator_panels
from tgp_widgets.panels.parameters import WHICH_TO_QUOTE, ParameterPanels
from tgp_widgets.panels.readout import Reading
from tgp_widgets.studies.quantities.derived import figures_of, read_quantities, typed_quantities
from tgp_widgets.widgets.background.fitter import Fitted
from tgp_widgets.widgets.background.outcome import TABS_OF_THE_CHECK, Tab
from tgp_widgets.widgets.session.request import Request

CHECKING = "Checking the held-out points…"
_NO_CURVE = "This model has no parameters to estimate. Choose a tgp.Curve."
_WHEN_AT_REST = "The intervals with discrepancy follow when you let go."
_UNDER_WAY = "The intervals with discrepancy are being worked out…"


class ParameterTab:
    """The tab that shows `fit.parameters`, or that it is to come. Nothing rougher stands in."""

    def __init__(self) -> None:
        self._panels = Memo[ParameterPanels | str]()
        self._shown = Memo[Tab]()

    def shown(self, request: Request, solution: AnySolution) -> Tab:
        """Return the tab as far as it is known. `refinements` works out the rest."""
        if (jacobian := solution.problem.jacobian) is None:
            return Tab(sentence=_NO_CURVE)
        panels = self._panels.peek(solution)
        if panels is None:
            sentence = _WHEN_AT_REST if request.dragging else _UNDER_WAY
            naive = ParameterPanels(jacobian.curve, None)
            tab = _parameters_tab(request, naive, solution, [sentence])
            return replace(tab, is_pending=not request.dragging)
        if isinstance(panels, str):
            return Tab(sentence=f"The parameters could not be weighed. {panels}")
        notes = solution.parameter_posterior.notes
        key = solution, request.parameters
        return self._shown.get(key, lambda: _parameters_tab(request, panels, solution, notes))

    def refinements(self, solution: AnySolution, tasks: Tasks) -> Iterator[None]:
        """Work out what `shown` left open, now that the rest of the screen is up to date."""
        jacobian = solution.problem.jacobian
        if jacobian is None or solution.is_preview or self._panels.has(solution):
            return
        tasks("Weighing the parameters")(STARTING)
        try:
            panels = ParameterPanels(jacobian.curve, solution.parameter_posterior)
            self._panels.put(solution, panels)
        except ValueError as error:  # which is no reason to lose the rest of the screen
            self._panels.put(solution, error_text(error))
        yield


def _parameters_tab(
    request: Request, parameters: ParameterPanels, solution: AnySolution, notes: Sequence[str]
) -> Tab:
    """Return the tab with the table, the intervals, and the region of the chosen pair."""
    wishes = request.parameters or {}
    # A choice outlives a change of the model.
    chosen = [name for name in wishes.get("pair") or () if name in parameters.names]
    pair = list(dict.fromkeys([*chosen, *parameters.names]))[:2]
    panels = [parameters.intervals()]
    if len(pair) == 2:
        panels.append(parameters.region(*pair))
    derived, slip = None, ""
    try:
        if typed := typed_quantities(str(wishes.get("derived") or "")):
            curve = parameters.curve
            quantities = read_quantities(typed, curve)
            derived = figures_of(quantities, curve, parameters.posterior, solution.problem.seed)
            notes = [*notes, *derived.attrs["notes"]]
    except ValueError as error:
        slip = error.reason if isinstance(error, FormulaError) else error_text(error)
    sheet = {"table": parameters.table(derived), "names": parameters.names, "pair": pair}
    return Tab(
        tuple(panels),
        sentence=" ".join([WHICH_TO_QUOTE, *notes]),
        parameters=sheet | {"slip": slip.removeprefix("derive: ")},
    )


def _emulator_tab(solution: Solution) -> Tab:
    """Return the emulator's own check, and the runs that would help it most."""
    problem = solution.problem
    if problem.simulator is None:
        return Tab(sentence="This model is no tgp.Emulator.")
    (advice,) = solution.limiting_notes or ["More runs would not make the answer much sharper."]
    return Tab(emulator_panels(problem), sentence=f"{problem.simulator.check.marked} {advice}")


_TEST_HELP = (
    "The chance that a right model would leave errors as patterned as these. It does not depend "
    "on the kernel. "
)


def when_none_held_out(request: Request) -> str:
    """Return what a panel of the check says while it has no points."""
    how = "select some observations" if request.view else "click in the data to add some"
    if request.held_out.rows.component:
        how = "select some problems"
    return f"No held-out points yet. Press “Hold out”, or {how}."


def _profile_key(fitted: Fitted) -> object:
    """Return the key of the evidence's profile: the problem, and the pins that it depends on.

    A single lengthscale only moves along its profile. Several have a profile around their values.
    """
    pins = {name: value for name, value in fitted.whole.pins.items() if name != "lengthscale"}
    return fitted.posed, pins


def _test_key(solution: Solution) -> object:
    """Return the key of the test for discrepancy, which does not depend on the kernel's pins."""
    return solution.problem, solution.scatter_pins


class Tabs:
    """A maker of the open tab, which keeps the slow parts for as long as they hold."""

    def __init__(self) -> None:
        self._profile = Memo[tuple[Floats, Floats]]()
        self._test = Memo[DiscrepancyTest]()
        self._scatter = Memo[Panel]()
        self._parameters = ParameterTab()

    def forget_result(self) -> None:
        """Let go of all that holds on to the last solution."""
        self._scatter = Memo()
        self._parameters = ParameterTab()

    def shown(self, request: Request, fitted: Fitted, check: Calibration | None) -> Tab:
        """Return the open tab, with what takes no search. `refinements` fills in the rest."""
        if request.tab == "parameters":
            return self._parameters.shown(request, fitted.whole)
        if request.tab == "training":
            return self._training_fit(request, fitted)
        if request.tab == "emulator":
            return _emulator_tab(fitted.whole.outputs[request.output])
        if request.tab not in TABS_OF_THE_CHECK:
            return Tab()
        is_pending = check is None and len(request.held_out) > 0
        empty = CHECKING if is_pending else when_none_held_out(request)
        if request.tab == "checks":
            return Tab(calibration_panels(check, empty), is_pending=is_pending)
        return Tab((ecdf_panel(check, empty), coverage_panel(check, empty)), is_pending=is_pending)

    def _training_fit(self, request: Request, fitted: Fitted) -> Tab:
        solution = fitted.whole.outputs[request.output]
        later = " when you let go." if request.dragging else "…"
        profile = self._profile.peek(_profile_key(fitted))
        evidence = evidence_panel(solution, *(profile or (np.empty(0), np.empty(0))))
        if profile is None and solution.lengthscale is not None:
            evidence = replace(evidence, message=f"Trying each lengthscale{later}")
        panels = evidence, self._scatter.get(solution, lambda: scatter_panel(solution))
        if (test := self._test.peek(_test_key(solution))) is None:
            return Tab(panels, sentence=f"Testing the model{later}")
        text = f"p {probability(test.p_value)}"
        help_text = _TEST_HELP + " ".join(test.notes)
        verdict = (
            test.verdict if request.focus is None else f"{request.focus} alone: {test.verdict}"
        )
        return Tab(panels, (Reading("test", "Any discrepancy?", text, help_text),), verdict)

    def refinements(self, request: Request, fitted: Fitted, tasks: Tasks) -> Iterator[None]:
        """Do the open tab's slow work at rest, and yield whenever `shown` has more to show."""
        posed, whole = fitted
        if request.tab == "parameters":
            yield from self._parameters.refinements(whole, tasks)
        if request.tab != "training":
            return
        solution = whole.outputs[request.output]
        if not self._test.has(_test_key(solution)):
            tasks("Testing the model")(STARTING)
            self._test.get(_test_key(solution), solution.test_discrepancy)
            yield
        if not self._profile.has(_profile_key(fitted)):
            progress = tasks("Trying each lengthscale")
            progress(STARTING)
            values = posed.estimate(whole.pins, progress).values
            self._profile.get(
                _profile_key(fitted),
                lambda: lengthscale_profile(posed.problem, whole.pins, values, progress),
            )
            yield
