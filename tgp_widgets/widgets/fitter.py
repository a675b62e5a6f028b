"""From the explorer's settings to a fit, reusing whatever the last change left valid."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tgp_widgets.engine.arguments import Arguments
from tgp_widgets.engine.estimation import estimate
from tgp_widgets.engine.mcmc import require_pyro
from tgp_widgets.engine.posterior import Posterior
from tgp_widgets.engine.preparation import prepare, read_methods
from tgp_widgets.engine.problem import Problem
from tgp_widgets.engine.result import Fit, assemble
from tgp_widgets.engine.search import Progress
from tgp_widgets.widgets.memo import Last, put
from tgp_widgets.widgets.request import Request

_KEPT_PROBLEMS = 8
_KEPT_ROWS = 1_500_000  # in all those problems together
_KEPT_ESTIMATES = 64

Tasks = Callable[[str], Progress]  # from the name of a task; calling it may cancel the work
STARTING = -1.0  # as progress: a long step begins, and will report nothing more
Pins = tuple[tuple[str, float], ...]
Estimate = tuple[dict[str, float], list[str]]


@dataclass(eq=False)
class Entry:
    """Small enough to keep several: it holds no factorised matrix."""

    arguments: Arguments  # for the training rows; also keeps the ids in the key alive
    problem: Problem
    estimates: dict[Pins, Estimate] = field(default_factory=dict)
    best_evidence: float | None = None

    def estimate(self, pins: dict[str, float], progress: Progress) -> Estimate:
        key = tuple(sorted(pins.items()))
        found = self.estimates.get(key) or estimate(self.problem, pins, progress)
        return put(self.estimates, key, found, _KEPT_ESTIMATES)

    def find_best(self, progress: Progress) -> float:
        values, _ = self.estimate(self.problem.read_pins(Arguments()), progress)
        self.best_evidence = Posterior.at(self.problem, values).log_evidence
        return self.best_evidence


@dataclass(frozen=True, eq=False)
class Fitted:
    entry: Entry
    fit: Fit
    pins: dict[str, float]
    evidence: float  # at the best values for these pins, without the priors of an average


class Fitter:
    def __init__(self) -> None:
        self._entries: dict[Hashable, Entry] = {}
        self._last_values: dict[Hashable, dict[str, float]] = {}  # by family
        self._fitted = Last[Fitted]()

    def entry(self, request: Request, progress: Progress = lambda _: None) -> Entry:
        if read_methods(request.arguments)[1] == "mcmc":
            require_pyro()
        size = min(max(_KEPT_ROWS // len(request.held_out.rows), 1), _KEPT_PROBLEMS)
        if (entry := self._entries.get(request.structure)) is None:
            arguments = request.held_out.split.arguments(request.arguments)
            entry = Entry(arguments, prepare(arguments, progress))
        return put(self._entries, request.structure, entry, size)

    def can_follow_a_drag(self, request: Request) -> bool:
        return request.family in self._last_values

    def fitted(self, request: Request, tasks: Tasks) -> Fitted:
        entry = self.entry(request, tasks("Estimating the noise along x"))
        arguments = applicable_pins(request.arguments, entry.arguments, entry.problem)
        pins, methods = entry.problem.read_pins(arguments), read_methods(arguments)
        key = tuple(sorted(pins.items()))
        # Dragging something else, such as a held-out point, leaves the fit as it is.
        is_known = self._fitted.has((entry, key, methods, False))
        preview = request.dragging and self.can_follow_a_drag(request) and not is_known

        def make() -> Fitted:
            if preview:
                values, notes = self._last_values[request.family] | pins, list[str]()
            else:
                values, notes = entry.estimate(pins, tasks("Fitting"))
            is_averaged, is_sampled = methods[0] == "average", methods[1] == "mcmc"
            progress = tasks("Averaging" if is_averaged else "Sampling")
            fit = assemble(arguments, entry.problem, pins, values, notes, preview, progress)
            evidence = fit.log_evidence
            if (is_averaged or is_sampled) and not preview:
                evidence = Posterior.at(entry.problem, values).log_evidence
            if not preview and pins == entry.problem.read_pins(Arguments()):
                entry.best_evidence = evidence
            shown = {name: fit._posterior.values[name] for name in values}
            put(self._last_values, request.family, shown, _KEPT_PROBLEMS)
            return Fitted(entry, fit, pins, evidence)

        return self._fitted.get((entry, key, methods, preview), make)


def applicable_pins(wanted: Arguments, base: Arguments, problem: Problem) -> Arguments:
    """The explorer remembers pins that the present kernel has no use for."""
    known = {name for p in problem.parameters.values() for name in (p.name, p.group)}
    pins: dict[str, Any] = {
        name: getattr(wanted, name) if name in known else None
        for name in ("lengthscale", "amplitude", "noise_sd")
        if name not in base.per_row
    }
    if isinstance(each := pins["lengthscale"], Mapping):
        pins["lengthscale"] = {n: v for n, v in each.items() if f"lengthscale[{n}]" in known}
    elif each is None and problem.rows.axis.inputs and wanted.shares_lengthscale:
        pins["lengthscale"] = "shared"
    others = wanted.kernel_params or {}
    return replace(
        base,
        likelihood=wanted.likelihood,
        hyperparameters=wanted.hyperparameters,
        inference=wanted.inference,
        kernel_params={name: value for name, value in others.items() if name in known},
        **pins,
    )
