"""From the explorer's settings to results, reusing whatever the last change left valid."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from tgp_widgets._types import Mask
from tgp_widgets.calibration.check import Calibration
from tgp_widgets.engine.arguments import Arguments
from tgp_widgets.engine.curve import Curve
from tgp_widgets.engine.estimation import estimate
from tgp_widgets.engine.pairing import likelihood_name
from tgp_widgets.engine.pins import TOP_LEVEL
from tgp_widgets.engine.posterior import Posterior
from tgp_widgets.engine.preparation import prepare
from tgp_widgets.engine.problem import Problem
from tgp_widgets.engine.result import Fit, assemble
from tgp_widgets.engine.search import Progress
from tgp_widgets.engine.transforms import Limits
from tgp_widgets.engine.validation import validate_rows
from tgp_widgets.panels.curves import curve_panels
from tgp_widgets.panels.description import Panel
from tgp_widgets.panels.rates import rates_panel
from tgp_widgets.widgets.held_out import HeldOut

_KEPT_PROBLEMS = 8
_KEPT_ESTIMATES = 64

Pins = tuple[tuple[str, float], ...]


@dataclass(frozen=True, eq=False)
class Request:
    arguments: Arguments  # for all the user's rows
    training: Mask
    held_out: HeldOut
    extent: tuple[float, float]
    limits: Limits | None  # even while another transform is chosen
    basis: str
    draws: int
    dragging: bool

    @cached_property
    def family(self) -> Hashable:
        """Equal for requests that differ only in sliders and in what is shown."""
        a = self.arguments
        choices = (c if isinstance(c, str) else id(c) for c in (a.model, a.transform, a.kernel))
        likelihood = likelihood_name(a.likelihood, self.held_out.rows)
        return (*choices, likelihood, a.limits, a.correction, np.packbits(self.training).tobytes())

    @cached_property
    def structure(self) -> Hashable:
        """Equal within a family if the model's own parameters come out the same too."""
        a = self.arguments
        is_robust = likelihood_name(a.likelihood, self.held_out.rows) == "student_t"
        noise = a.noise_sd if is_robust and "noise_sd" not in a.per_row else None
        refitted = (a.likelihood, noise) if isinstance(a.model, Curve) else None
        return self.family, a.inverse_temperature, refitted


@dataclass(frozen=True, eq=False)
class Outcome:
    request: Request
    fit: Fit
    calibration: Calibration | None
    curves: tuple[Panel, ...]
    shortfall: float  # nats below the best evidence, as far as that is known


@dataclass(eq=False)
class _Entry:
    """Small enough to keep several: it holds no factorised matrix."""

    arguments: Arguments  # for the training rows; also keeps the ids in the key alive
    problem: Problem
    estimates: dict[Pins, tuple[dict[str, float], list[str]]] = field(default_factory=dict)
    best_evidence: float | None = None


class Workbench:
    """Used by one thread at a time."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}
        self._last_values: dict[Hashable, dict[str, float]] = {}  # by family
        self._fit: tuple[Hashable, Fit] | None = None
        self._curves: tuple[Hashable, tuple[Panel, Panel]] | None = None

    def entry(self, request: Request) -> _Entry:
        entry = self._entries.pop(request.structure, None)
        if entry is None:
            arguments = request.arguments.take(np.flatnonzero(request.training))
            entry = _Entry(arguments, prepare(arguments))
        self._entries[request.structure] = entry
        _trim(self._entries, _KEPT_PROBLEMS)
        return entry

    def can_follow_a_drag(self, request: Request) -> bool:
        return request.family in self._last_values

    def outcomes(self, request: Request, progress: Callable[[str], Progress]) -> Iterator[Outcome]:
        """The result, and then again if comparing it with the best evidence took a search."""
        entry = self.entry(request)
        fit = self._fit_for(request, entry, progress("Fitting"))
        shown = (fit, request.extent, request.draws)
        if self._curves is None or self._curves[0] != shown:
            self._curves = shown, curve_panels(fit, request.extent, request.draws)
        curves: tuple[Panel, ...] = self._curves[1]
        if (held := request.held_out).rows.component:
            curves += (rates_panel(fit, held.rows, held.mask, held.added),)
        check = None
        if len(request.held_out):
            rows = request.held_out.observations()
            check = validate_rows(fit._posterior, rows, request.basis, bool(fit._estimated))

        frozen = entry.problem.read_pins(Arguments())
        if len(fit._estimated) + len(frozen) == len(entry.problem.parameters):
            entry.best_evidence = fit.log_evidence
        best = fit.log_evidence if entry.best_evidence is None else entry.best_evidence
        outcome = Outcome(request, fit, check, curves, best - fit.log_evidence)
        yield outcome
        if entry.best_evidence is None and not request.dragging:
            values, _ = self._estimate(entry, frozen, progress("Comparing with the best fit"))
            entry.best_evidence = Posterior.at(entry.problem, values).log_evidence
            yield replace(outcome, shortfall=entry.best_evidence - fit.log_evidence)

    def _estimate(
        self, entry: _Entry, pins: dict[str, float], progress: Progress
    ) -> tuple[dict[str, float], list[str]]:
        key = tuple(sorted(pins.items()))
        if key not in entry.estimates:
            entry.estimates[key] = estimate(entry.problem, pins, progress)
            _trim(entry.estimates, _KEPT_ESTIMATES)
        return entry.estimates[key]

    def _fit_for(self, request: Request, entry: _Entry, progress: Progress) -> Fit:
        arguments = applicable_pins(request.arguments, entry.arguments, entry.problem)
        pins = entry.problem.read_pins(arguments)
        key = tuple(sorted(pins.items()))
        preview = (
            request.dragging and key not in entry.estimates and self.can_follow_a_drag(request)
        )
        if self._fit is not None and self._fit[0] == (entry, key, preview):
            return self._fit[1]
        if preview:
            values, notes = self._last_values[request.family] | pins, list[str]()
        else:
            values, notes = self._estimate(entry, pins, progress)
        fit = assemble(arguments, entry.problem, pins, values, notes, preview)
        self._last_values.pop(request.family, None)
        self._last_values[request.family] = values
        _trim(self._last_values, _KEPT_PROBLEMS)
        self._fit = (entry, key, preview), fit
        return fit


def applicable_pins(wanted: Arguments, base: Arguments, problem: Problem) -> Arguments:
    """The explorer remembers pins that the present kernel has no use for."""
    pins: dict[str, Any] = {
        name: getattr(wanted, name) if name in problem.parameters else None
        for name in TOP_LEVEL
        if name not in base.per_row
    }
    others = wanted.kernel_params or {}
    pins["kernel_params"] = {name: v for name, v in others.items() if name in problem.parameters}
    return replace(base, likelihood=wanted.likelihood, **pins)


def _trim(oldest_first: dict[Any, Any], size: int) -> None:
    while len(oldest_first) > size:
        del oldest_first[next(iter(oldest_first))]
