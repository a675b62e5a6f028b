"""The Parameters tab. js/src/parameters.ts is the other side."""

from tgp_widgets._memo import Memo
from tgp_widgets._text import error_text
from tgp_widgets.engine.numerics.progress import STARTING, Tasks
from tgp_widgets.engine.solution import Solution
from tgp_widgets.panels.parameters import CONFOUNDED, ParameterPanels
from tgp_widgets.widgets.background.outcome import Tab
from tgp_widgets.widgets.session.request import Request

_NO_CURVE = "This model has no parameters to estimate. Choose a tgp.Curve."
_LINEARISED = (
    "The equations are linearised at their best fit, so that no slider has to solve them. "
    "The intervals may then be much too narrow: report those of “Solve again” or fit.parameters."
)


class ParameterTab:
    def __init__(self) -> None:
        self._panels, self._shown = Memo[ParameterPanels | str](), Memo[Tab]()

    def shown(self, request: Request, solution: Solution, tasks: Tasks) -> Tab:
        key = solution, request.parameters
        return self._shown.get(key, lambda: self._tab(request, solution, tasks))

    def _tab(self, request: Request, solution: Solution, tasks: Tasks) -> Tab:
        if (jacobian := solution.problem.jacobian) is None:
            return Tab(sentence=_NO_CURVE)
        curve, wish = jacobian.curve, request.parameters or {}
        has_solver = curve.formula.solver is not None
        is_spared = has_solver and not wish.get("solves")
        is_linear = is_spared or solution.is_preview

        def weigh() -> ParameterPanels | str:
            if not solution.is_preview:
                tasks("Weighing the parameters")(STARTING)
            try:
                found = solution.linear_parameters if is_linear else solution.parameters
            except ValueError as error:  # which is no reason to lose the rest of the screen
                return error_text(error)
            return ParameterPanels(curve, found)

        if isinstance(found := self._panels.get((solution, is_linear), weigh), str):
            return Tab(sentence=f"The parameters could not be weighed. {found}")
        # A choice outlives a change of the model.
        chosen = [name for name in wish.get("pair") or () if name in found.names]
        pair = list(dict.fromkeys([*chosen, *found.names]))[:2]
        panels = found.intervals(), *([found.region(*pair)] if len(pair) == 2 else [])
        sentence = " ".join([CONFOUNDED, *[_LINEARISED] * is_spared, *found.posterior.notes])
        sheet = {"table": found.table(), "pair": pair, "has_solver": has_solver}
        return Tab(panels, sentence=sentence, parameters=sheet)
