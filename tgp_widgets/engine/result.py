"""`Fit`: the public face of a `Solution`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._errors import suggests_keywords
from tgp_widgets._hooks import derive, draw, improve, integral, invert, report, to_gpytorch
from tgp_widgets._limits import MAX_DRAWN
from tgp_widgets._notes import Notes, Summarised, Summary
from tgp_widgets._text import choice
from tgp_widgets._types import Floats
from tgp_widgets.calibration.check import Calibration
from tgp_widgets.calibration.scores import CrossValidation
from tgp_widgets.calibration.whitening import BASES
from tgp_widgets.engine.arguments.record import read_seed
from tgp_widgets.engine.cell_progress import cell_progress
from tgp_widgets.engine.checks.cross_validation import cross_validate
from tgp_widgets.engine.checks.residuals import residual_table
from tgp_widgets.engine.checks.significance import DiscrepancyTest
from tgp_widgets.engine.curves.curve import NOTHING_RANDOM, FittedCurve
from tgp_widgets.engine.curves.own_error import Predicts, Regression
from tgp_widgets.engine.diagnostics.summary import summary_of
from tgp_widgets.engine.fit import solve, solve_again
from tgp_widgets.engine.parameters.differences import Estimates
from tgp_widgets.engine.parameters.distribution import (
    check_draws,
    covariance_table,
    draw_table,
    parameter_table,
)
from tgp_widgets.engine.posterior.tables import prediction_table, region_table
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.solution import AnySolution, Solution


def drawing_seed(problem: Problem, size: Any, points: int, seed: int | None) -> int:
    """Return the seed for `size` draws at that many points, or raise if `size` is not allowed."""
    if not isinstance(size, int | np.integer) or size < 1:
        raise ValueError(f"size must be a whole number, one or more, not {size!r}.")
    if int(size) * points > MAX_DRAWN:
        raise ValueError(
            f"size={size:,} draws at {points:,} x are more than the limit of "
            f"{MAX_DRAWN:,} values. Draw in batches, each with its own seed."
        )
    return problem.seed if seed is None else read_seed(seed)


def cross_validation_of(solution: AnySolution, folds: Any, split_by: Any) -> CrossValidation:
    arguments = solution.arguments
    given = solution.predictor, folds, arguments.in_row_order("split_by", split_by)
    return CrossValidation(cross_validate(arguments, *given, lambda rest: solve(rest).predictor))


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Summarised, Predicts):
    """A model's discrepancy from data. `tgp.fit` makes it, and it never changes.

    It keeps its own copy of the data. Where the hyperparameters are averaged over, their
    properties give the medians.

    Example:
        The examples of the methods go on from here.

        >>> growth = tgp.datasets.growth()
        >>> fit = tgp.fit(growth[::2], x="age", y="height", model=tgp.models.linear)
        >>> round(fit.delta), fit.hyperparameters
        (8, 'average')
    """

    _solution: Solution
    _caveats: Notes = ()  # what only the explorer knows of how it came about

    @property
    def notes(self) -> tuple[str, ...]:
        """What to know about this result, in sentences; about `parameters`, once they are read."""
        return (*self._solution.notes, *self._solution.parameter_notes, *self._caveats)

    @property
    def delta(self) -> float:
        """δ: the mean over the domain of |E[f] - M|, in the units of y."""
        return self._solution.delta

    @property
    def u_delta(self) -> float:
        """u_δ: the mean width of the 95% band of f."""
        return self._solution.u_delta

    @property
    def u_predictive(self) -> float:
        """The mean width of the 95% band of a new observation."""
        return self._solution.u_predictive

    @property
    def log_evidence(self) -> float:
        """The log evidence of all the rows, in nats; the ELBO where inference is variational.

        The ELBO is a lower bound on it. That of an average includes the priors, so compare it only
        among fits whose `hyperparameters` were treated alike.
        """
        return self._solution.log_evidence

    @property
    def hyperparameters(self) -> str:
        """How the hyperparameters were treated: "average" or "optimize"."""
        return "average" if self._solution.is_averaged else "optimize"

    @property
    def lengthscale(self) -> float | Floats | None:
        """The kernel's lengthscale, in the units of x, or in days for dates.

        Several inputs have one each, unless it is shared. None if the kernel has none, and infinite
        for an input that it ignores.
        """
        return self._solution.lengthscale

    @property
    def amplitude(self) -> float:
        """The prior standard deviation of r, in the transformed space."""
        return self._solution.posterior.values["amplitude"]

    @property
    def noise_sd(self) -> float | Floats | None:
        """The noise SD: one number, or one for each training row if it has error bars or varies."""
        problem = self._solution.problem
        return problem.noise.sd(self._solution.posterior.values, problem.weighted_rows.as_given)

    @property
    def kernel_params(self) -> dict[str, float]:
        """The kernel's hyperparameters other than `lengthscale` and `amplitude`, by name.

        Those two belong to the first term that has one, and a product has one amplitude. The rest
        are named after their kernel: "rq.alpha", "periodic.period", "periodic.shape",
        "periodic.amplitude" and, for a second term of one kind, "rbf_2.lengthscale".

        With groups, "group.offset" and "group.amplitude" are SDs in the units of `amplitude`, and
        either can be pinned at 0. "group.lengthscale" is in the units of x or, with several inputs,
        a share of each one's range. "group.spread", "group.spread_2" and "group.spread_3" multiply
        the groups' estimated spread along the curve's parameters. Pinning the first three, or the
        offset with an amplitude of 0, states the whole covariance, and leaves the spread out. An
        outer level has "outer_group.offset" and so on.
        """
        return self._solution.kernel_params

    @property
    def likelihood_params(self) -> dict[str, float]:
        """The likelihood's own parameters, such as `dof` or `shape`, and those of a component."""
        problem, values = self._solution.problem, self._solution.posterior.values
        of_likelihood = {p.name: values[p.name] for p in problem.likelihood.own_parameters}
        return of_likelihood | problem.component_params

    @property
    def inverse_temperature(self) -> float | None:
        """The inverse temperature β, if the observations are choices."""
        return self._solution.problem.component_params.get("inverse_temperature")

    @property
    def r_hat(self) -> float | None:
        """With `inference="mcmc"`: the largest split R-hat of r at the training x."""
        return getattr(self._solution.posterior, "r_hat", None)

    @property
    def effective_sample_size(self) -> float | None:
        """With `inference="mcmc"`: the smallest effective sample size of r at the training x."""
        return getattr(self._solution.posterior, "effective_sample_size", None)

    @property
    def model(self) -> Any:
        """The model as given; for a `Curve`, the fitted one, with its `params`."""
        return self._solution.problem.model.source

    @property
    def group_parameters(self) -> pd.DataFrame:
        """Each group's own values of the parameters in a curve's `random`, with a row for each."""
        if not isinstance(self.model, FittedCurve):
            raise ValueError(NOTHING_RANDOM)
        return self.model.group_parameters

    @property
    @cell_progress("Leaving out each row")
    def residuals(self) -> pd.DataFrame:
        """A row for each training row: its inputs, `y`, the `model` and the `residual` from it.

        `standardized` is its distance from what all the other rows predict, as a normal score.
        `outlier` says whether it lies far from its neighbours, and `influence` by how many
        standard deviations it moves the corrected curve there. Counts are given as rates.

        `standardized` is NaN beyond the sample that `cross_validate` would score, and for outputs
        that share a noise. No row is an outlier among yes-or-no data, censored rows or `noise_cov`.
        """
        solution = self._solution
        return residual_table(solution.posterior, solution.whole.predictor)

    @property
    @cell_progress("Weighing the parameters")
    def parameters(self) -> pd.DataFrame:
        """A row for each parameter of a `Curve`. It is worked out when first read.

        `estimate`, `sd`, `lower` and `upper` are the posterior mean, SD and central 95% interval
        that allow for the discrepancy. `naive_estimate` and `naive_sd` assume that the model is
        right. Any notes are shown beneath it, and are in its `attrs["notes"]`. With `by`, the last
        rows are each level's difference from the first.
        """
        posterior, jacobian = self._solution.parameters, self._solution.problem.jacobian
        assert jacobian is not None  # or there would be no posterior
        estimates = Estimates.of(jacobian.curve)
        return parameter_table(estimates.extended(posterior), estimates.naive, estimates.errors)

    @property
    @cell_progress("Weighing the parameters")
    def parameter_covariance(self) -> pd.DataFrame:
        """The posterior covariance of a `Curve`'s parameters, allowing for the discrepancy."""
        return covariance_table(self._solution.parameters)

    @suggests_keywords
    @cell_progress("Weighing the parameters")
    def sample_parameters(self, size: int, seed: int | None = None) -> pd.DataFrame:
        """Draw a `Curve`'s parameters from their posterior, allowing for the discrepancy.

        Args:
            size: How many draws.
            seed: None takes the fit's.

        Returns:
            A row for each draw, and a column for each parameter.

        Example:
            >>> drawn = fit.sample_parameters(1000)
            >>> bool((drawn["slope"] > 0).mean() > 0.9)
            True
        """
        check_draws(size, len(getattr(self.model, "params", ())))
        seed = self._solution.problem.seed if seed is None else read_seed(seed)
        return draw_table(self._solution.parameters, size, seed)

    @cell_progress("Weighing the parameters")
    def derive(self, /, **quantities: Any) -> pd.DataFrame:
        """Functions of a `Curve`'s parameters, such as a half-life, allowing for the discrepancy.

        Args:
            quantities: By name, a formula as text, or a function that takes parameters by name.
                One that uses a parameter in `by` gets a row for each level, and the differences;
                "ec50[A]/ec50[B]" names levels.

        Returns:
            A row for each, with the columns of `parameters`. Notes are in its `attrs["notes"]`.
            Where a quantity has a long tail, as a ratio may, its estimate is the median. Draws for
            which it is undefined are left out.

        Example:
            >>> fit.derive(at_ten="intercept + 10*slope")["naive_estimate"].round().tolist()
            [132.0]
        """
        return derive(self._solution, quantities)

    @suggests_keywords
    @cell_progress("Predicting")
    def predict(
        self,
        x: Any,
        *,
        noise_sd: Any = None,
        trials: Any = None,
        exposure: Any = None,
        group: Any = None,
    ) -> pd.DataFrame:
        """The model, the corrected curve and their difference, with central 95% intervals.

        Args:
            x: Values of the input, or a table that has its column.
            noise_sd: The error bars of new observations. None takes the fit's, or their median.
            trials: Likewise, for binomial counts.
            exposure: Likewise, for Poisson counts.
            group: After a fit with `groups`, the label of one, for its own curve. None gives the
                population's, and the interval of an observation from a new group.

        Returns:
            A row for each x: `model`; `mean`, `sd`, `lower` and `upper` of f; `y_lower` and
            `y_upper` of a new observation; `discrepancy` (f - M) and `r`, with their intervals.
            A varying noise adds `noise_sd`. Several inputs have a column each in place of `x`.

        Example:
            >>> fit.predict([0, 20])["mean"].round().tolist()
            [50.0, 181.0]
        """
        inputs, per_row, index = self._solution.reader.inputs(
            x, noise_sd=noise_sd, trials=trials, exposure=exposure
        )
        ties = self._solution.reader.group(group, len(inputs))
        return prediction_table(self._solution.posterior, inputs, per_row, ties).set_axis(index)

    def covariance(self, x: Any) -> Floats:
        """The posterior covariance of f, without observation noise.

        Args:
            x: Up to 5,000 values of the input, or a table that has its column.

        Returns:
            An array of shape (len(x), len(x)).

        Example:
            >>> fit.covariance([5, 6, 7]).shape
            (3, 3)
        """
        return self._solution.posterior.joint(self._solution.reader.joint_inputs(x)).covariance()

    @suggests_keywords
    @cell_progress("Drawing")
    def sample(self, x: Any, size: int = 1, *, seed: int | None = None) -> Floats:
        """Draw whole curves f from the posterior.

        Args:
            x: Up to 5,000 values of the input, or a table that has its column.
            size: How many curves.
            seed: None takes the fit's.

        Returns:
            An array of shape (size, len(x)).

        Example:
            >>> fit.sample(np.linspace(0, 20, 50), size=10).shape
            (10, 50)
        """
        solution = self._solution
        inputs = solution.reader.joint_inputs(x)
        random = np.random.default_rng(drawing_seed(solution.problem, size, len(inputs), seed))
        return solution.posterior.joint(inputs).sample(size, random)

    @suggests_keywords
    @cell_progress("Integrating")
    def integral(self, start: Any, end: Any, *, at: Any = None, group: Any = None) -> pd.Series:
        """The area under the corrected curve f, which does not assume that the model is right.

        Args:
            start: A value of the input. Along dates and durations, the area counts in days. It is
                over x itself, also under `x_scale="log"`.
            end: A later one.
            at: If the fit reads further columns, a dict with the value at which to hold each.
            group: After a fit with `groups`, the label of one, for its own curve.

        Returns:
            The `estimate`, its `sd`, the `lower` and `upper` ends of its central 95% interval,
            and the area under the `model` alone.

        Example:
            >>> area = fit.integral(0, 20)
            >>> bool(area["lower"] < area["estimate"] < area["upper"])
            True
        """
        return integral(self._solution, start, end, at, group)

    @suggests_keywords
    @cell_progress("Inverting")
    def invert(
        self,
        y: Any,
        replicates: int | None = None,
        *,
        at: Any = None,
        group: Any = None,
        noise_sd: Any = None,
        trials: Any = None,
        exposure: Any = None,
    ) -> pd.DataFrame:
        """The x at which the corrected curve f is y, as for an EC50 or an unknown sample.

        It searches the training range or a wider `domain`, and a little beyond. The interval is the
        stretch over which y lies in the 95% band. An end that the data do not limit, as on a
        plateau, is infinite, or NaT for dates. Where x is never negative, it stops at 0.

        Args:
            y: One value or many, on the scale of f: for counts, a share or a rate.
            replicates: How many new readings each y is the mean of, whose scatter then widens the
                interval. None takes y as exact.
            at: If the fit reads further columns, a dict with the value at which to hold each.
            group: After a fit with `groups`, the label of one, for its own curve. Without it,
                readings come from a new group.
            noise_sd: The error bar of one reading. None takes the fit's, or their median.
            trials: Likewise, for binomial counts.
            exposure: Likewise, for Poisson counts.

        Returns:
            By y: the `estimate`, the `lower` and `upper` ends of its 95% interval, and the number
            of `crossings`. Several get a row each, and none gives NaN. Notes are shown beneath
            it, and are in its `attrs["notes"]`.

        Example:
            >>> fit.invert(150)["estimate"].round().tolist()
            [12.0]
        """
        per_row = {"noise_sd": noise_sd, "trials": trials, "exposure": exposure}
        return invert(self._solution, y, replicates, at, group, per_row)

    @suggests_keywords
    def regions(self, simultaneous: bool = True) -> pd.DataFrame:
        """Where the model is off: outside the 95% band of f.

        Args:
            simultaneous: Whether the band holds all of f at once. The pointwise band is narrower,
                so a right model leaves it somewhere more often than 5% of the time.

        Returns:
            A row for each stretch: its `start` and `end`, the `sign` of f - M, and the largest
            |E[f] - M| as `size`, reached at `peak`. With several inputs a row is a patch of
            neighbouring points, with columns such as `age_start`, `age_end` and `age_peak`.

        Example:
            >>> fit.regions().query("start < 1")["sign"].tolist()  # too high for newborns
            [-1]
        """
        regions = self._solution.regions if simultaneous else self._solution.pointwise_regions
        return region_table(regions, self._solution.problem.rows.axis.named)

    @cell_progress("Ranking the inputs")
    def importance(self) -> pd.Series:
        """For each of several inputs, how much of the discrepancy depends on it.

        Returns:
            Root mean squares in the units of y, by input, largest first.

        Example:
            >>> x = np.random.default_rng(0).uniform(size=(60, 2))
            >>> y = np.random.default_rng(1).normal(np.sin(6 * x[:, 1]), 0.1)
            >>> tgp.fit(x=x, y=y, model=lambda x: 0).importance().index.tolist()
            ['x1', 'x0']
        """
        if not (inputs := self._solution.problem.rows.axis.named.inputs):
            raise ValueError("importance compares several inputs, and this fit has one.")
        importance = pd.Series(
            self._solution.importance, list(inputs), name="importance", copy=True
        )
        return importance.sort_values(ascending=False)

    @suggests_keywords
    @cell_progress("Looking for where to measure")
    def suggest(self, n: int = 1, goal: str = "discrepancy", *, among: Any = None) -> pd.DataFrame:
        """Where to measure next. Each pick allows for those before it, and may repeat one.

        A new measurement is taken to be like the median row, independent of the others, and of a
        new group. Choices and other components are refused, since such a row has no one x.

        Args:
            n: How many measurements, up to 100.
            goal: "discrepancy" lowers the mean variance of f over the domain. "parameters" lowers
                the log determinant of the covariance of a `Curve`'s parameters. "emulator" lists
                runs of an `Emulator`'s simulator instead, with their parameters. Each lowers its
                variance at the rows' x, by the share `gain`.
            among: The values of x that can be measured, or a table of them, which may have each
                row's error bar, trials or exposure. None is the domain. For several inputs without
                a `domain`, it is the rows and points between neighbours, since the box around them
                may hold settings that cannot be had.

        Returns:
            A row for each: the inputs, and the `gain`, by which it should lower that number.

        Example:
            >>> fit.suggest(2, among=[5, 10, 12.5])["age"].tolist()
            [12.5, 12.5]
        """
        return self._solution.suggestion_table(n, goal, among)

    @cell_progress("Testing")
    def test_discrepancy(self) -> DiscrepancyTest:
        """Test the training rows against "M is right". The kernel does not affect it.

        Returns:
            The test's `p_value`, `verdict` and `notes`.

        Example:
            >>> fit.test_discrepancy().p_value
            0.0005
        """
        return self._solution.test_discrepancy()

    @suggests_keywords
    @cell_progress("Cross-validating")
    def cross_validate(self, folds: int | None = None, *, split_by: Any = None) -> CrossValidation:
        """Score each training row without it.

        Args:
            folds: How many parts to leave out in turn, fitting everything anew. None leaves out
                one row, or one group, at a time.
            split_by: A column, columns or labels. Rows that share them are left out together.
                None takes the fit's `groups`, if it has any.

        Returns:
            The `log_score`, `crps` and `coverage`, and a `table` by row.

        Example:
            >>> 0.9 < fit.cross_validate().coverage < 0.99
            True
        """
        return cross_validation_of(self._solution, folds, split_by)

    @suggests_keywords
    @cell_progress("Checking")
    def validate(
        self,
        data: Any = None,
        *,
        x: Any = None,
        y: Any = None,
        noise_sd: Any = None,
        trials: Any = None,
        exposure: Any = None,
        censored: Any = None,
        groups: Any = None,
        noise_cov: Any = None,
        x_sd: Any = None,
        basis: str = "symmetric",
    ) -> Calibration:
        """Check the predictions against rows that the fit has not seen.

        They need whatever the training rows had for each row: error bars, trials, exposure,
        censoring flags or groups. If all of them were measured, give `censored=False`.

        Args:
            data: A table with the training columns. Optional when x and y are arrays.
            x: A column name or an array. None takes the training column.
            y: Likewise.
            noise_sd: Likewise, for error bars.
            trials: Likewise, for binomial counts.
            exposure: Likewise, for counts of events.
            censored: Likewise, for rows whose y is only a limit.
            groups: Likewise, for each row's group, which may be a new one.
            x_sd: Likewise, for errors in x.
            noise_cov: After a fit with one: the covariance of these rows' errors, if they are
                independent of the training rows'; else that of both, the training rows first.
            basis: How the errors are made independent: "symmetric", "eigen" or "cholesky".

        Returns:
            The χ², the Beta fit and a verdict.

        Example:
            >>> fit.validate(growth[1::2]).status  # heights scatter more with age
            'wrong_shape'
            >>> fit.replace(noise_sd="varying").validate(growth[1::2]).status
            'ok'
        """
        basis = choice("basis", basis, BASES)
        rows = self._solution.reader.held_out(
            data,
            x=x,
            y=y,
            noise_sd=noise_sd,
            trials=trials,
            exposure=exposure,
            censored=censored,
            groups=groups,
            noise_cov=noise_cov,
            x_sd=x_sd,
        )
        return self._solution.validate(rows, basis)

    @suggests_keywords
    def improve(self, n: int = 5, terms: Any = None) -> pd.DataFrame:
        """Find the small changes to the model that the training rows ask for.

        It edits every part of a formula, lets parameters drift or differ by a column, and tries the
        table's other columns. A function or an ODE gets the edits that need no view inside it.
        Adopt one with `fit.replace(model=ideas.model.iloc[0])`.

        Args:
            n: The most changes to list.
            terms: Your own candidates to add to the model: text such as "x^2", a list of such, or
                a dict from a name to text or to a function of x. Only those are tried, and each
                gets a row.

        Returns:
            A row for each change that earns its place, best first: the `change` in words, its
            `formula`, the `model` as a `Curve`, its `gain` in nats after a penalty, a `p_value`
            that allows for the search, the share of δ that is `explained`, and the
            `discrepancy_p_value` of what is left. `attrs` has a `verdict` and `notes`.

        Example:
            >>> enzyme = tgp.fit(tgp.datasets.puromycin(), x="conc", y="rate",
            ...                  model="vmax*conc/(km + conc)")
            >>> enzyme.improve().change.iloc[0]
            'vmax differs by state'
        """
        with cell_progress("Improving") as tasks:
            return improve(self._solution, n, terms, tasks)

    @suggests_keywords
    @cell_progress("Writing the report")
    def report(self, check: Calibration | None = None) -> str:
        """Write up the findings, the parameters, the checks, the methods and the references.

        The methods say what was done in this very fit, and can go into a paper.

        Args:
            check: What `validate` returned for this fit. Without it, the report says that the
                predictions were not checked.

        Returns:
            Markdown, which a notebook renders. It is a string, so it can be written to a file.

        Example:
            >>> fit.report(fit.validate(growth[1::2])).splitlines()[0]
            '# Fit of height against age, 300 rows'
        """
        written: str = report(self._solution, check, self._caveats)
        return written

    def to_gpytorch(self) -> Any:
        """The posterior of r as a GPyTorch model, at the medians if the fit is an average.

        An `ExactGP` is trained on the mean of y − M at each distinct x, with fixed noise if an x
        repeats or the noise is not constant. An `ApproximateGP` has the fit's inducing points and
        no likelihood. In x, numbers keep their units, dates are days and labels are codes; the
        columns of `by` and `covariates` follow the inputs. All is differentiable in x, your own
        functions by finite differences. A model that does not reproduce the fit is refused, as it
        may be for outputs whose units differ greatly in size.

        Returns:
            An `ExactGP` for an exact fit of independent rows, and otherwise an `ApproximateGP`, in
            evaluation mode. It takes float64 x of shape (n, d), which its `inputs(x)` makes. Its
            `f(r, x)` gives the corrected curve. Its `covar_module.hyperparameters` has the
            kernel's values by name, which are trained through the one parameter `raw`.

        Example:
            >>> model = fit.to_gpytorch()
            >>> x = model.inputs([0, 20])
            >>> model.f(model(x).mean, x).round().tolist()
            [50.0, 181.0]
        """
        return to_gpytorch(self._solution)

    @cell_progress("Plotting")
    def plot(self, panel: str | None = None, *, ax: Any = None) -> Any:
        """Draw the result with matplotlib.

        Args:
            panel: "fit", "discrepancy", "evidence" or "scatter"; with several inputs, also "map",
                "ranking" and such as "discrepancy[age]" or "map[age, dose]"; for a `Curve`,
                "parameters", "region" and such as "region[a, k]"; with groups and one input,
                "groups"; for a component, "rates". None draws the usual ones.
            ax: Axes of your own, to draw one panel in.

        Returns:
            A Figure; or `ax`, if that was given.

        Example:
            >>> fit.plot("discrepancy").savefig("discrepancy.png")
        """
        return draw(self._solution, panel, ax)

    @cell_progress("Fitting")
    def replace(self, **changes: Any) -> "Fit":
        """Fit again with some arguments changed. What was estimated is estimated again.

        Args:
            changes: Any arguments of `tgp.fit`.

        Returns:
            A new fit.

        Example:
            >>> fit.replace(kernel="matern32", lengthscale=5).lengthscale
            5.0
        """
        return Fit(solve_again(self._solution, **changes))

    def _regressions(self) -> Mapping[str, Regression]:
        return self._solution.regressions

    def _summary(self) -> Summary:
        return summary_of(self._solution, self._caveats)


def solution_of(fit: Fit) -> Solution:
    return fit._solution
