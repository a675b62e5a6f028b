"""A design between two batches. It never changes: a batch makes a new one."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from tgp_widgets._text import count, listing, number, probability
from tgp_widgets._types import Floats, Indices, Mask
from tgp_widgets.calibration.check import Calibration
from tgp_widgets.data.axis import Axis
from tgp_widgets.engine.arguments.outputs import output_names
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.fit import solve
from tgp_widgets.engine.model.kernel_names import parse_kernel
from tgp_widgets.engine.outputs.pipeline import solve_outputs
from tgp_widgets.engine.outputs.result import JointFit, joint_solution_of
from tgp_widgets.engine.planning.box import Box
from tgp_widgets.engine.planning.space import Space
from tgp_widgets.engine.planning.surrogate import Surrogate
from tgp_widgets.engine.planning.targeting import Prospects
from tgp_widgets.engine.result import Fit, solution_of
from tgp_widgets.studies.design.brief import Brief
from tgp_widgets.studies.design.runs import require_few

SURE = 0.95
IMPLAUSIBLE = 0.01  # a batch's p-value
MAX_BATCH = 50
_MAX_TERMS = 3
_ADDED_TERM = "matern52"
_RUNS_PER_INPUT = 10  # in a row, hopeless and as predicted, before a target is given up

_STALLED_PER_INPUT, _CLOSER = 4, 0.9  # and that many since a run came that much closer


@dataclass(frozen=True)
class Batch:
    runs: int
    failed: int
    kernel: str  # that predicted it
    chi2: float  # NaN if every run failed
    dof: int
    p_value: float
    action: str
    is_doubted: bool  # the check failed, and was heeded
    was_hopeless: bool  # before it
    probability: float = math.nan  # after it
    status: str = ""


def _batch_of_run(runs: int, batches: Sequence[Batch]) -> Indices:
    """Zero for those that the design started from."""
    sizes = [batch.runs for batch in batches]
    return np.repeat(np.arange(len(sizes) + 1), [runs - sum(sizes), *sizes])


def _with_kernel(arguments: Arguments, kernel: str) -> Arguments:
    """Where each term's coupling is pinned, the outputs are independent in an added one."""
    coupling, terms = arguments.coupling, len(parse_kernel(kernel)[2])
    if isinstance(coupling, list | tuple | np.ndarray) and np.ndim(coupling[:1]) == 3:
        added = terms - len(parse_kernel(str(arguments.kernel))[2])
        coupling = [*coupling, *[np.eye(len(coupling[0]))] * added]
    return replace(arguments, kernel=kernel, coupling=coupling)


def _surrogate(fit: Fit | JointFit) -> Surrogate:
    if isinstance(fit, Fit):
        posterior = solution_of(fit).posterior
        return Surrogate([posterior], posterior.members, posterior.weights)
    joint = joint_solution_of(fit)
    outputs = [each.posterior for each in joint.outputs.values()]
    return Surrogate(outputs, joint.mixture.members, joint.mixture.weights)


def _measured(surrogate: Surrogate, has_failed: Mask) -> Floats:
    found = np.full((len(has_failed), len(surrogate.outputs)), np.nan)
    for column, posterior in zip(found.T, surrogate.outputs, strict=True):
        rows = posterior.problem.rows
        runs = np.flatnonzero(~has_failed)[rows.positions]
        column[runs] = np.where(rows.censored, np.nan, rows.rate)
    return found


def _box(brief: Brief, surrogate: Surrogate) -> Box:
    transforms = [each.problem.transform for each in surrogate.outputs]
    each = zip(brief.columns.outputs, brief.target, brief.tolerance, transforms, strict=True)
    for name, aim, reach, h in each:
        if aim + reach <= h.low or aim - reach >= h.high:
            raise ValueError(
                f"The target of {name}, {aim:g} ± {reach:g}, lies outside what its {h.name} "
                f"transform allows, {h.low:g} to {h.high:g}. Change the one or the other."
            )
    return Box.of(brief.target, brief.tolerance, transforms)


@dataclass(frozen=True, eq=False)
class Stage:
    brief: Brief
    runs: pd.DataFrame  # failed ones too
    measured: Floats  # their outputs on the scale of f, with NaN where there is no value
    fit: Fit | JointFit
    prospects: Prospects
    batches: tuple[Batch, ...]

    @classmethod
    def of(
        cls, brief: Brief, runs: pd.DataFrame, kernel: str, batches: Sequence[Batch] = ()
    ) -> Self:
        require_few(len(runs))
        runs = runs.reset_index(drop=True)
        has_failed = brief.columns.has_failed(runs)
        arguments = replace(_with_kernel(brief.arguments, kernel), data=runs[~has_failed])
        is_joint = bool(output_names(arguments))
        fit = JointFit(solve_outputs(arguments)) if is_joint else Fit(solve(arguments))
        surrogate = _surrogate(fit)
        problem = surrogate.outputs[0].problem
        each = zip(problem.rows.axis.parts, brief.columns.inputs, strict=True)
        tried = np.column_stack([part.read(runs[name]) for part, name in each])
        space = Space.of(problem.domain, tried, has_failed, _batch_of_run(len(runs), batches))
        measured = _measured(surrogate, has_failed)
        misses = np.fmax.reduce(np.abs(measured - brief.target) / brief.tolerance, axis=1)
        prospects = Prospects(surrogate, _box(brief, surrogate), space, misses, problem.seed)
        stage = cls(brief, runs, measured, fit, prospects, tuple(batches))
        _ = prospects.best, prospects.is_hopeless  # what can fail must do so before it is kept
        return stage

    @property
    def axis(self) -> Axis:
        return self.prospects.surrogate.outputs[0].problem.rows.axis

    @property
    def kernel(self) -> str:
        return self.prospects.surrogate.outputs[0].problem.kernel.name

    @property
    def probability(self) -> float:
        return self.prospects.best[1]

    @property
    def batch_of_run(self) -> Indices:
        return _batch_of_run(len(self.runs), self.batches)

    @property
    def _is_doubted(self) -> bool:
        return next((batch.is_doubted for batch in reversed(self.batches) if batch.dof), False)

    @property
    def _is_checked(self) -> bool:
        return any(batch.dof for batch in self.batches)

    @cached_property
    def status(self) -> str:
        if self._is_doubted or not self._is_checked:
            return "searching"
        if self.probability >= SURE:
            return "found"
        return "unreachable" if self.prospects.is_hopeless and not self._runs_owed else "searching"

    @property
    def _runs_owed(self) -> int:
        """Before "unreachable": a fit that has missed a peak is sure that there is none."""
        since = itertools.takewhile(
            lambda batch: batch.was_hopeless and not batch.is_doubted, reversed(self.batches)
        )
        results = sum(batch.runs - batch.failed for batch in since)
        misses = self.prospects.misses[np.isfinite(self.prospects.misses)]
        stalled = int((np.minimum.accumulate(misses) <= misses.min(initial=np.inf) / _CLOSER).sum())
        inputs = len(self.brief.columns.inputs)
        return max(_RUNS_PER_INPUT * inputs - results, _STALLED_PER_INPUT * inputs - stalled + 1, 0)

    def table_at(self, x: Floats) -> pd.DataFrame:
        return pd.DataFrame(dict(zip(self.brief.columns.inputs, self.axis.columns(x), strict=True)))

    def _check(self, told: pd.DataFrame) -> Calibration | None:
        if not len(results := told[~self.brief.columns.has_failed(told)]):
            return None
        # Only χ² is acted on. This keeps the mixture, and spares the fit of a rougher kernel.
        if isinstance(self.fit, Fit):
            return Fit(replace(solution_of(self.fit), is_averaged=False)).validate(results)
        return JointFit(replace(joint_solution_of(self.fit), is_averaged=False)).validate(results)

    def _grown(self) -> tuple[str, str]:
        if len(parse_kernel(self.kernel)[2]) >= _MAX_TERMS:
            return self.kernel, f"The kernel has {_MAX_TERMS} terms already, and was kept."
        return f"{self.kernel} + {_ADDED_TERM}", f"Added a {_ADDED_TERM} term to the kernel."

    def after(self, table: pd.DataFrame, repair: bool) -> tuple[Self, Calibration | None]:
        """The next stage, and the check of the batch from before it was absorbed."""
        require_few(len(self.runs) + len(table))
        check = self._check(told := self.brief.columns.read(table))
        is_implausible = check is not None and check.p_value < IMPLAUSIBLE
        kernel, action = self.kernel, "The kernel was kept, since repair is off." * is_implausible
        if is_implausible and repair:
            kernel, action = self._grown()
        batch = Batch(
            len(told),
            int(self.brief.columns.has_failed(told).sum()),
            self.kernel,
            *((check.chi2, check.dof, check.p_value) if check else (math.nan, 0, math.nan)),
            action,
            is_doubted=is_implausible and repair,
            was_hopeless=self.prospects.is_hopeless,
        )
        new = self.of(self.brief, pd.concat([self.runs, told]), kernel, (*self.batches, batch))
        batch = replace(batch, probability=new.probability, status=new.status)
        return replace(new, batches=(*self.batches, batch)), check

    @property
    def place(self) -> str:
        """The best setting, to as many digits as a narrow tolerance may need."""
        space = self.prospects.space
        each = zip(self.axis.parts, self.prospects.best[0], space.spans, strict=True)
        return ", ".join(f"{part.name} = {part.format(x, span / 100)}" for part, x, span in each)

    @property
    def percent(self) -> str:
        chance = 100 * self.probability
        shown = number(chance, 2) if chance < 10 else f"{math.floor(10 * chance) / 10:.1f}"
        return "over 99.9%" if chance > 99.9 else "under 0.001%" if chance < 1e-3 else f"{shown}%"

    @property
    def sentence(self) -> str:
        if self.status == "found":
            return f"Found: {self.place} meets the target, with a probability of {self.percent}."
        if self.status == "unreachable":
            failing = ", outside where runs keep failing" * bool(
                self.prospects.space.has_failed.any()
            )
            return (
                f"Unreachable: no setting in the domain has a fair chance{failing}. Only something "
                "narrower than the gaps between the runs could have been missed."
            )
        said = f"Searching. The likeliest setting is {self.place}, at {self.percent}."
        if self._is_doubted:
            return (
                f"{said} The last batch failed its check, so a verdict waits for one that passes."
            )
        if self.probability >= SURE:
            return f"{said} No batch has checked the predictions yet, so a verdict waits for one."
        if not self.prospects.is_hopeless:
            return said
        owed = count(self._runs_owed, "more run")
        return f"Searching. The target looks out of reach so far; {owed} will look in the gaps."

    @property
    def remarks(self) -> list[str]:
        found = [
            f"Batch {index} was far from its prediction (p {probability(each.p_value)}). "
            + each.action
            for index, each in enumerate(self.batches, 1)
            if each.action
        ]
        if failed := int(self.prospects.space.has_failed.sum()):
            found.append(f"{count(failed, 'run')} failed. Settings near a failure are tried less.")
        return found

    @property
    def aim(self) -> str:
        brief = self.brief
        each = zip(brief.columns.outputs, brief.target, brief.tolerance, strict=True)
        return listing([f"{name} {target:g} ± {tolerance:g}" for name, target, tolerance in each])
