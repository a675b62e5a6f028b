"""The solved problem. `Fit` wraps it for users, and the rest of the package takes it as it is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._memo import kept
from tgp_widgets._notes import Notes, Verdict, codes, merged_notes
from tgp_widgets._text import choice
from tgp_widgets._types import Floats, Indices
from tgp_widgets.calibration.check import Calibration, JointCalibration, with_roughness
from tgp_widgets.data.observations import MAX_JOINT, Observations
from tgp_widgets.data.outputs import PLAIN
from tgp_widgets.engine.arguments.output_rows import Cells
from tgp_widgets.engine.arguments.outputs import by_output
from tgp_widgets.engine.arguments.pins import is_top_level, model_pins
from tgp_widgets.engine.arguments.reader import Reader
from tgp_widgets.engine.arguments.record import Arguments, read_methods
from tgp_widgets.engine.checks.cross_validation import Predictor
from tgp_widgets.engine.checks.local_scatter import outliers_of
from tgp_widgets.engine.checks.roughness import RoughnessTest
from tgp_widgets.engine.checks.shared_noise import shared_noise_notes
from tgp_widgets.engine.checks.significance import DiscrepancyTest, discrepancy_test, joint_test
from tgp_widgets.engine.checks.validation import validate_rows, validate_together
from tgp_widgets.engine.curves.own_error import Regression
from tgp_widgets.engine.diagnostics.findings import Finding, findings_of
from tgp_widgets.engine.diagnostics.misfit import UNTESTABLE, Misfit
from tgp_widgets.engine.diagnostics.own_error import limiting_notes
from tgp_widgets.engine.hyperparameters.estimation import COLLAPSED, Estimate, is_supported
from tgp_widgets.engine.model.group_kernel import role_of
from tgp_widgets.engine.model.parameters import indexed
from tgp_widgets.engine.numerics.progress import Tasks, unwatched
from tgp_widgets.engine.parameters.distribution import ParameterPosterior
from tgp_widgets.engine.parameters.mixing import parameters_of
from tgp_widgets.engine.planning.runs import next_runs
from tgp_widgets.engine.planning.suggestions import (
    GOALS,
    MAX_SUGGESTED,
    Suggestions,
    read_count,
    suggest,
)
from tgp_widgets.engine.posterior.mixture import Posterior
from tgp_widgets.engine.posterior.regions import (
    LEVEL,
    POINTWISE,
    DomainMeans,
    at_rows,
    beyond_the_curve,
    domain_means,
    find_regions,
    on_several_rows,
    searched,
    simultaneous_score,
)
from tgp_widgets.engine.posterior.regression import FittedRegression
from tgp_widgets.engine.posterior.slices import importance
from tgp_widgets.engine.problem.domain import Region
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.problem.stacked import AnyProblem

_BEYOND_DOUBT = 2.0  # standard deviations past the simultaneous band


@dataclass(frozen=True, eq=False)
class AnySolution(ABC):
    """A posterior with the arguments that gave it, for any number of outputs."""

    arguments: Arguments
    pins: Mapping[str, float]
    posterior: Posterior[AnyProblem]
    best: Estimate | None  # which a mixture on few sites does without
    is_averaged: bool = False
    is_preview: bool = False  # in the middle of a drag: not re-estimated, and δ on a coarser grid

    @property
    @abstractmethod
    def outputs(self) -> Mapping[str, "Solution"]:
        """Each output's solution, by name. One plain column has no name."""

    @property
    def problem(self) -> AnyProblem:
        return self.posterior.problem

    @property
    def rows(self) -> Observations:
        """The training rows that have any output, as the user gave them."""
        return self.problem.rows.as_given

    @property
    def values(self) -> Mapping[str, float]:
        """The hyperparameters; of an average, their medians."""
        return self.posterior.values

    @property
    def log_evidence(self) -> float:
        return self.posterior.log_evidence

    @property
    def estimated(self) -> set[str]:
        return set(self.problem.parameters) - set(self.pins)

    @property
    def predictor(self) -> Predictor:
        return Predictor.of(self.posterior)

    @property
    def readers(self) -> dict[str, Reader]:
        return {name: output.reader for name, output in self.outputs.items()}

    @property
    def inference_notes(self) -> Notes:
        """The notes on the search for the hyperparameters, and on the posterior."""
        of_search = () if self.is_averaged or self.best is None else self.best.notes
        return (*of_search, *self.posterior.notes)

    @cached_property
    def _shared_noise_notes(self) -> Notes:
        return shared_noise_notes(self.posterior, self.is_preview)

    @property
    def notes(self) -> Notes:
        of_table = self.problem.notes if len(self.outputs) > 1 else ()
        by_output = merged_notes(
            {
                name: (*output.problem_notes, *output.limiting_notes)
                for name, output in self.outputs.items()
            }
        )
        return (*of_table, *by_output, *self.inference_notes, *self._shared_noise_notes)

    @cached_property
    def parameter_posterior(self) -> ParameterPosterior:
        return parameters_of(self.arguments, self.pins, self.posterior, is_preview=self.is_preview)

    @abstractmethod
    def test_discrepancy(self) -> DiscrepancyTest: ...

    @abstractmethod
    def validate_cells(
        self, cells: Cells, basis: str = "symmetric", tasks: Tasks = unwatched
    ) -> Calibration:
        """Return the calibration check on held-out rows, which are given by output."""

    def suggest(
        self, n: Any, goal: Any, among: Any = None, sizes: Mapping[str, float] | None = None
    ) -> Suggestions:
        return suggest(self.posterior, self.readers.values(), n, goal, among, sizes)

    def suggestion_table(self, n: Any, goal: Any, among: Any) -> pd.DataFrame:
        """Return the table of `Fit.suggest`: of measurements, or of a simulator's runs."""
        if choice("goal", goal, [*GOALS, "emulator"]) != "emulator":
            return self.suggest(n, goal, among).table(self.rows.axis)
        if among is not None:
            raise ValueError("among is for measurements, not goal='emulator'. Leave it out.")
        return next_runs(self.problem, read_count(n, MAX_SUGGESTED))

    @cached_property
    def regressions(self) -> dict[str, Regression]:
        """Each output's corrected curve, as the model of other rows."""
        return {name: FittedRegression(output.posterior) for name, output in self.outputs.items()}


@dataclass(frozen=True, eq=False)
class Solution(AnySolution):
    """The solution for one output, and the results that follow from it, on demand."""

    posterior: Posterior
    part_of: AnySolution | None = None  # if y is a list

    @property
    def outputs(self) -> Mapping[str, "Solution"]:
        return {self.problem.name: self}

    @property
    def whole(self) -> AnySolution:
        """The solution of all the fit's outputs."""
        return self.part_of or self

    @property
    def parameters(self) -> ParameterPosterior:
        """The posterior of a fitted curve's parameters, jointly with r.

        Working it out evaluates the curve at many other parameters.
        """
        return self.whole.parameter_posterior

    @property
    def parameter_notes(self) -> Notes:
        """The notes on `parameters`, which are empty until that has been computed."""
        return self.parameters.notes if "parameter_posterior" in vars(self.whole) else ()

    @property
    def problem(self) -> Problem:
        return self.posterior.problem

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The guesses about the data, which are worked out when they are first asked for."""
        return findings_of(
            self.problem, self.arguments, self.whole.problem.outputs.keys() - {PLAIN}
        )

    @property
    def problem_notes(self) -> Notes:
        """The notes that hold whatever the hyperparameters are."""
        return (*self.problem.notes, *(finding.note for finding in self.findings))

    @cached_property
    def limiting_notes(self) -> Notes:
        """A note if the model's own error, and not the data, limits the answer."""
        return limiting_notes(self.posterior, self.whole.problem)

    @property
    def reader(self) -> Reader:
        return Reader(self.arguments, self.rows, self.problem.likelihood)

    @property
    def discrepancy(self) -> Posterior:
        """The posterior from which all that is said of the discrepancy is read."""
        return self.posterior.of_discrepancy

    @cached_property
    def means(self) -> DomainMeans:
        return domain_means(self.discrepancy, refine=not self.is_preview)

    @property
    def delta(self) -> float:
        return self.means.delta

    @property
    def u_delta(self) -> float:
        return self.means.u_delta

    @cached_property
    def u_predictive(self) -> float:
        at = self.means.marginals
        at = self.posterior.marginals(at.x) if self.problem.own_error else at
        lower, upper = self.posterior.observation_band(at, {})
        return self.means.mean(upper - lower)

    @cached_property
    def searched(self) -> DomainMeans:
        """The points, with the posterior there, among which regions of misfit are looked for."""
        return searched(self.means)

    @cached_property
    def at_rows(self) -> DomainMeans | None:
        """The posterior at the distinct training x, if there is one input."""
        return at_rows(self.discrepancy)

    @cached_property
    def score(self) -> float:
        """The normal score of the simultaneous band's ends, as 1.96 is of the pointwise band's."""
        return simultaneous_score(self.searched)

    @cached_property
    def regions(self) -> list[Region]:
        regions = find_regions(self.searched, self.score, self.at_rows)
        # With several inputs, the slices and the map shade by the band alone, and must agree.
        if not regions or self.problem.rows.axis.named.inputs:
            return regions
        # Without heavy tails, outliers draw a curve away from all the other rows.
        if not self.has_support() or (not self.problem.has_heavy_tails and self._is_only_outliers):
            return []
        rows = self.problem.rows.named
        # Among very many rows, no region is as narrow as that.
        if not rows.is_plottable or len(rows) > MAX_JOINT:
            return regions
        return on_several_rows(regions, self.pointwise_regions, rows.x, self.outliers)

    @property
    def outliers(self) -> Indices:
        """The indices of the training rows that lie far from their neighbours."""
        return outliers_of(self.problem)

    @property
    def _is_only_outliers(self) -> bool:
        """Whether there are outliers, and the other rows show no discrepancy."""
        return bool(len(self.outliers)) and self._p_value > LEVEL

    def has_support(self) -> bool:
        return is_supported(self.posterior, self.estimated)

    @cached_property
    def importance(self) -> Floats:
        return importance(self.discrepancy)

    @cached_property
    def pointwise_regions(self) -> list[Region]:
        return find_regions(self.searched, POINTWISE, self.at_rows)

    @property
    def _p_value(self) -> float:
        # A preview leaves out the pins, so that no slider has to wait for the test.
        return (self._test({}) if self.is_preview else self.test_discrepancy()).p_value

    @cached_property
    def _rejection(self) -> float | None:
        """The discrepancy test's p-value, if it rejects the model and no region does; else None."""
        if self.regions:
            return None
        p = self._p_value
        # A band at optimised hyperparameters has false alarms of its own, so this test gets less of
        # the significance level.
        level = LEVEL / 5 if read_methods(self.arguments)[0] == "optimize" else LEVEL
        return p if p <= level else None

    @cached_property
    def likely_regions(self) -> list[Region]:
        """The pointwise regions, if the test rejects the model but no region is certain."""
        if self._rejection is None:
            return []
        return self.pointwise_regions or beyond_the_curve(self.at_rows)

    @cached_property
    def where(self) -> Verdict:
        """The answer to "Is the model off?"."""
        misfit = Misfit(self.problem, self.means, lambda: self.importance)
        if self._is_only_outliers and not self.regions:
            return misfit.only_outliers(len(self.outliers), self._p_value)
        if self._rejection is not None:
            return misfit.likely(self.likely_regions, self._rejection)
        if not self.regions:
            if "untestable" in codes(self.problem.notes):
                return UNTESTABLE
            has_band = COLLAPSED.code not in codes(self.inference_notes)
            return misfit.none_seen(self._p_value, has_band)
        if self._is_borderline and (p := self._p_value) > LEVEL:
            return misfit.unconfirmed(self.regions, self.at_rows, p)
        return misfit.clear(self.regions, self.at_rows)

    @property
    def _is_borderline(self) -> bool:
        """Whether every region lies so near the band's edge that the test may not bear it out."""
        places = filter(None, (self.searched, self.at_rows))
        return not any(place.side(self.score + _BEYOND_DOUBT).any() for place in places)

    @property
    def lengthscale(self) -> float | Floats | None:
        values = self.posterior.values
        names = [indexed("lengthscale", name) for name in self.problem.rows.axis.named.inputs]
        by_input = np.array([values.get(name, np.inf) for name in names])
        return by_input if np.isfinite(by_input).any() else values.get("lengthscale")

    @property
    def kernel_params(self) -> dict[str, float]:
        names = [name for name in self.problem.kernel.names if not is_top_level(name)]
        names += filter(role_of, self.problem.parameters)
        return {name: self.posterior.values[name] for name in names}

    def validate(
        self, rows: Observations, basis: str = "symmetric", tasks: Tasks = unwatched
    ) -> Calibration:
        """Return the calibration check on held-out rows.

        The test against a rougher kernel affects the verdict only if the hyperparameters were
        averaged, so only then does this wait for it.
        """
        rows = self.problem.as_seen(rows)
        check = validate_rows(self.posterior, rows, basis, bool(self.estimated))
        if not self.is_averaged:
            return with_roughness(check, RoughnessTest(self.arguments, self.posterior, rows), False)
        progress = tasks("Trying a rougher kernel")
        test = RoughnessTest(self.arguments, self.posterior, rows, progress)
        return with_roughness(check, float(test), True)

    def validate_cells(
        self, cells: Cells, basis: str = "symmetric", tasks: Tasks = unwatched
    ) -> Calibration:
        return self.validate(cells[self.problem.name], basis, tasks)

    def _test(self, pins: Mapping[str, float]) -> DiscrepancyTest:
        held = model_pins(self.arguments, self.problem.rows)
        fitted = [name for name in self.problem.component_params if name not in held]
        name = "pinned test" if pins else "test"  # a drag needs the second while the first changes
        problem = self.problem
        # A fitted curve outlives a change of kernel, which the test does not depend on.
        owner = problem.jacobian.curve if problem.jacobian else problem
        transform = self.arguments.transform, problem.transform.low, problem.transform.high
        key = pins, transform, problem.group_kernel.spread_names, len(problem.rows)
        return kept(owner, name, lambda: discrepancy_test(problem, pins, fitted), key)

    @property
    def scatter_pins(self) -> dict[str, float]:
        """The pins that affect the test for discrepancy: all but the kernel's and the groups'."""
        others = (*self.problem.kernel.names, *filter(role_of, self.pins))
        return {name: value for name, value in self.pins.items() if name not in others}

    def test_discrepancy(self) -> DiscrepancyTest:
        return self._test(self.scatter_pins)


@dataclass(frozen=True, eq=False)
class JointSolution(AnySolution):
    """The solution for a y that lists its outputs."""

    @cached_property
    def outputs(self) -> Mapping[str, Solution]:
        # The outputs refer to a copy, or they would never be freed but by the cycle collector.
        whole = replace(self)
        arguments = by_output(self.arguments)
        best = self.best if len(arguments) == 1 else None
        return {
            name: Solution(
                arguments[name],
                self.problem.pins_of(name, self.pins),
                replace(posterior, notes=self.inference_notes) if best is None else posterior,
                best,
                self.is_averaged,
                self.is_preview,
                whole,
            )
            for name, posterior in self.posterior.outputs.items()
        }

    @cached_property
    def correlation(self) -> Floats:
        """The correlation of the outputs' r at the same x, over all the terms of the kernel."""
        by_member = self.posterior.member_correlations()
        mean: Floats = np.average(by_member, axis=0, weights=self.posterior.weights).clip(-1, 1)
        np.fill_diagonal(mean, 1)
        return mean

    def test_discrepancy(self) -> DiscrepancyTest:
        return joint_test(
            {name: output.test_discrepancy() for name, output in self.outputs.items()}
        )

    def validate_cells(
        self, cells: Cells, basis: str = "symmetric", tasks: Tasks = unwatched
    ) -> JointCalibration:
        def alone(name: str, rows: Observations) -> Calibration:
            return self.outputs[name].validate(rows, basis, tasks)

        return validate_together(self.posterior, cells, basis, alone)
