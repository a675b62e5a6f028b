"""`Fit`: the immutable result of `tgp.fit`."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._keywords import suggests_keywords
from tgp_widgets._text import choice, html_report, text_report
from tgp_widgets._types import Floats
from tgp_widgets.calibration.check import Calibration
from tgp_widgets.calibration.scores import CrossValidation
from tgp_widgets.calibration.whitening import BASES
from tgp_widgets.engine.arguments import Arguments
from tgp_widgets.engine.averages import Averages, average
from tgp_widgets.engine.averaging import averaged
from tgp_widgets.engine.cross_validation import cross_validate
from tgp_widgets.engine.estimation import estimate
from tgp_widgets.engine.mcmc import require_pyro, sampled
from tgp_widgets.engine.new_rows import read_held_out, read_inputs, read_joint_inputs
from tgp_widgets.engine.pins import is_top_level
from tgp_widgets.engine.posterior import Posterior
from tgp_widgets.engine.preparation import prepare, read_methods, read_seed, same_problem
from tgp_widgets.engine.problem import Problem
from tgp_widgets.engine.regions import Region, find_regions, searched, simultaneous_score
from tgp_widgets.engine.search import Progress
from tgp_widgets.engine.significance import DiscrepancyTest, discrepancy_test
from tgp_widgets.engine.slices import importance
from tgp_widgets.engine.summary import report, where_sentence
from tgp_widgets.engine.support import is_supported
from tgp_widgets.engine.tables import prediction_table, region_table
from tgp_widgets.engine.tensors import recording
from tgp_widgets.engine.validation import validate_rows

MAX_DRAWN = 50_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A model's discrepancy from data. Made by `tgp.fit`; docs/api.md describes it."""

    notes: tuple[str, ...]
    _arguments: Arguments
    _posterior: Posterior
    _estimated: frozenset[str]
    _is_preview: bool  # in the middle of a drag: not re-estimated, and δ on a coarser grid

    @property
    def _problem(self) -> Problem:
        return self._posterior.problem

    @cached_property
    def _averages(self) -> Averages:
        return average(self._posterior, refine=not self._is_preview)

    @cached_property
    def _searched(self) -> Averages:
        return searched(self._averages)

    @cached_property
    def _score(self) -> float:
        """The normal score of the simultaneous band."""
        return simultaneous_score(self._searched)

    @cached_property
    def _regions(self) -> list[Region]:
        found = find_regions(self._searched, self._score)
        # With several inputs, the slices and the map shade by the band alone, and must agree.
        is_doubted = found and not self._problem.rows.axis.inputs
        return [] if is_doubted and not is_supported(self._posterior, self._estimated) else found

    @cached_property
    def _importance(self) -> Floats:
        return importance(self._posterior)

    @cached_property
    def _where(self) -> str:
        has_several = self._regions and self._problem.rows.axis.inputs
        return where_sentence(
            self._regions, self._problem, self._importance if has_several else None
        )

    @property
    def delta(self) -> float:
        """δ: the mean over the domain of |E[f] - M|, in the units of y."""
        return self._averages.delta

    @property
    def u_delta(self) -> float:
        """u_δ: the mean width of the 95% band of f."""
        return self._averages.u_delta

    @cached_property
    def u_predictive(self) -> float:
        """The mean width of the 95% band of a new observation."""
        lower, upper = self._posterior.observation_band(self._averages.marginals, {})
        return self._averages.mean(upper - lower)

    @property
    def log_evidence(self) -> float:
        """Of all the rows, in nats; a lower bound (the ELBO) where inference is variational."""
        return self._posterior.log_evidence

    @property
    def lengthscale(self) -> float | Floats | None:
        """In the units of x, or in days for dates; one for each of several inputs, unless shared.

        None if the kernel has none, and infinite for an input that it ignores.
        """
        values = self._posterior.values
        names = [f"lengthscale[{name}]" for name in self._problem.rows.axis.inputs]
        each = np.array([values.get(name, np.inf) for name in names])
        return each if np.isfinite(each).any() else values.get("lengthscale")

    @property
    def amplitude(self) -> float:
        """The prior standard deviation of r, in the transformed space."""
        return self._posterior.values["amplitude"]

    @property
    def noise_sd(self) -> float | Floats | None:
        """One number; or one for each training row, from error bars or a varying noise."""
        bars, level = (
            self._problem.weighted_rows.per_row.get("noise_sd"),
            self._posterior.values.get("noise_sd"),
        )
        return level if bars is None else bars * (level or 1)

    @property
    def kernel_params(self) -> dict[str, float]:
        names = [name for name in self._problem.kernel.names if not is_top_level(name)]
        return {name: self._posterior.values[name] for name in names}

    @property
    def likelihood_params(self) -> dict[str, float]:
        """Student-t's `dof`, gamma's `shape`, and the parameters of a component."""
        others = ("noise_sd", *self._problem.kernel.names)
        own = {name: value for name, value in self._posterior.values.items() if name not in others}
        return own | self._problem.component_params

    @property
    def inverse_temperature(self) -> float | None:
        """β, for choices."""
        return self._problem.component_params.get("inverse_temperature")

    @property
    def r_hat(self) -> float | None:
        """With `inference="mcmc"`: the largest split R-hat of r at the training x."""
        return getattr(self._posterior, "r_hat", None)

    @property
    def effective_sample_size(self) -> float | None:
        """With `inference="mcmc"`: the smallest there."""
        return getattr(self._posterior, "effective_sample_size", None)

    @property
    def model(self) -> Any:
        """The model as given; for a `Curve`, the fitted one, with its `params`."""
        return self._problem.model.source

    @suggests_keywords
    def predict(
        self, x: Any, *, noise_sd: Any = None, trials: Any = None, exposure: Any = None
    ) -> pd.DataFrame:
        """M, f, a new observation y, f - M and r at each x, with central 95% intervals."""
        given = {"noise_sd": noise_sd, "trials": trials, "exposure": exposure}
        inputs, per_row, index = read_inputs(self._arguments, self._problem, x, given)
        return prediction_table(self._posterior, inputs, per_row).set_axis(index)

    def covariance(self, x: Any) -> Floats:
        """The posterior covariance of f, without observation noise."""
        inputs = read_joint_inputs(self._arguments, self._problem, x)
        return self._posterior.joint(inputs).covariance()

    @suggests_keywords
    def sample(self, x: Any, size: int = 1, *, seed: int | None = None) -> Floats:
        """Joint draws of f, of shape (size, len(x)). The seed defaults to the fit's."""
        if not isinstance(size, int | np.integer) or size < 1:
            raise ValueError(f"size must be a whole number, one or more, not {size!r}.")
        inputs = read_joint_inputs(self._arguments, self._problem, x)
        if int(size) * len(inputs) > MAX_DRAWN:
            raise ValueError(
                f"size={size:,} draws at {len(inputs):,} x are more than the limit of "
                f"{MAX_DRAWN:,} values. Draw in batches, each with its own seed."
            )
        random = np.random.default_rng(self._problem.seed if seed is None else read_seed(seed))
        return self._posterior.joint(inputs).sample(size, random)

    def regions(self) -> pd.DataFrame:
        """The stretches where M lies outside the simultaneous 95% band of f.

        `sign` is that of f - M, and `size` is the largest |E[f] - M|, reached at `peak`.
        """
        return region_table(self._regions, self._problem.rows.axis)

    def importance(self) -> pd.Series:
        """For each of several inputs, how much of the discrepancy depends on it; largest first."""
        if not (inputs := self._problem.rows.axis.inputs):
            raise ValueError("importance compares several inputs, and this fit has one.")
        found = pd.Series(self._importance, list(inputs), name="importance", copy=True)
        return found.sort_values(ascending=False)

    def test_discrepancy(self) -> DiscrepancyTest:
        """Test the training rows against "M is right"."""
        problem = self._problem
        is_held = self._arguments.inverse_temperature is not None
        fitted = [
            n for n in problem.component_params if not (is_held and n == "inverse_temperature")
        ]
        return discrepancy_test(problem, problem.read_pins(self._arguments), fitted)

    @suggests_keywords
    def cross_validate(self, folds: int | None = None, *, split_by: Any = None) -> CrossValidation:
        """Score each training row without it: one at a time, or in folds that are fitted anew.

        Rows that share their `split_by` labels are left out together.
        """
        return cross_validate(
            self._arguments, self._posterior, folds, split_by, lambda a: fit_arguments(a)._posterior
        )

    @suggests_keywords
    def validate(
        self,
        data: Any = None,
        *,
        x: Any = None,
        y: Any = None,
        noise_sd: Any = None,
        trials: Any = None,
        exposure: Any = None,
        basis: str = "symmetric",
    ) -> Calibration:
        """Check the predictions against rows that the fit has not seen."""
        basis = choice("basis", basis, BASES)
        columns = {"x": x, "y": y, "noise_sd": noise_sd, "trials": trials, "exposure": exposure}
        problem = self._problem
        rows = read_held_out(self._arguments, problem.rows, problem.likelihood, data, columns)
        return validate_rows(self._posterior, rows, basis, bool(self._estimated))

    def plot(self, panel: str | None = None, *, ax: Any = None) -> Any:
        """A matplotlib figure of the panels, or of the one named. Given `ax`, it returns that."""
        from tgp_widgets.export.figures import plot_fit

        return plot_fit(self, panel, ax)

    def replace(self, **changes: Any) -> "Fit":
        """`tgp.fit` with the original arguments and these. What was estimated is again."""
        arguments = self._arguments.updated("replace", **changes)
        is_same = same_problem(self._arguments, arguments, changes)
        return fit_arguments(arguments, self._problem if is_same else None)

    def _with_notes(self, more: Sequence[str]) -> "Fit":
        """A copy keeps what has been worked out."""
        noted = copy.copy(self) if more else self
        vars(noted)["notes"] = (*self.notes, *more)
        return noted

    def _report(self) -> tuple[str, list[tuple[str, str]], list[str]]:
        return report(self._averages, self._where, self._estimated, self.notes)

    def __repr__(self) -> str:
        return text_report(*self._report())

    def _repr_html_(self) -> str:
        return html_report(*self._report())


def assemble(
    arguments: Arguments,
    problem: Problem,
    pins: Mapping[str, float],
    values: Mapping[str, float],
    notes: Sequence[str],
    is_preview: bool = False,
    progress: Progress = lambda _: None,
) -> Fit:
    """From `estimate`'s values and notes, which averaging ignores. A preview never averages."""
    treatment, inference = read_methods(arguments)
    if treatment == "average" and not is_preview:
        posterior, notes = averaged(problem, pins, progress), ()
    elif inference == "mcmc" and not is_preview:
        posterior = sampled(problem, values, progress)
    else:
        posterior = Posterior.at(problem, values, is_preview)
    all_notes = (*problem.notes, *notes, *posterior.notes)
    return Fit(
        all_notes, arguments, posterior, frozenset(problem.parameters) - frozenset(pins), is_preview
    )


def fit_arguments(
    arguments: Arguments, problem: Problem | None = None, progress: Progress = lambda _: None
) -> Fit:
    treatment, inference = read_methods(arguments)
    if inference == "mcmc":
        require_pyro()
    with recording():
        problem = problem or prepare(arguments, progress)
        pins = problem.read_pins(arguments)
        values, notes = ({}, []) if treatment == "average" else estimate(problem, pins, progress)
        return assemble(arguments, problem, pins, values, notes, progress=progress)
