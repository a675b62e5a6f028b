"""`JointFit`: the public face of a `JointSolution`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, cast

import numpy as np
import pandas as pd

from tgp_widgets._errors import suggests_keywords
from tgp_widgets._hooks import draw, improve, report, to_gpytorch
from tgp_widgets._notes import Notes, Summarised, Summary, merged_notes
from tgp_widgets._text import choice, suggestion
from tgp_widgets._types import Floats
from tgp_widgets.calibration.check import Calibration, JointCalibration
from tgp_widgets.calibration.scores import CrossValidation
from tgp_widgets.calibration.whitening import BASES
from tgp_widgets.data.observations import MAX_JOINT
from tgp_widgets.data.outputs import output_meant
from tgp_widgets.engine.arguments.output_rows import later_cells
from tgp_widgets.engine.arguments.outputs import blaming, each_output, side_by_side_kernel_params
from tgp_widgets.engine.cell_progress import cell_progress
from tgp_widgets.engine.checks.significance import DiscrepancyTest
from tgp_widgets.engine.curves.curve import FittedCurve, side_by_side_curves
from tgp_widgets.engine.curves.own_error import Predicts, Regression
from tgp_widgets.engine.diagnostics.summary import summary_of
from tgp_widgets.engine.fit import solve_again
from tgp_widgets.engine.parameters.distribution import NotedTable
from tgp_widgets.engine.posterior.marginals import Joint
from tgp_widgets.engine.problem.stacked import x_of_all
from tgp_widgets.engine.result import Fit, cross_validation_of, drawing_seed
from tgp_widgets.engine.solution import AnySolution, JointSolution, Solution


def _with_notes(table: pd.DataFrame, parts: Mapping[str, Any]) -> pd.DataFrame:
    """Return a table that shows the notes of its parts, which are given by output."""
    table = NotedTable(table)
    table.attrs["notes"] = merged_notes({name: part.attrs["notes"] for name, part in parts.items()})
    return table


class _OutputFit(Fit):
    """One output of several, for reading and plotting."""

    def replace(self, **changes: Any) -> NoReturn:
        raise ValueError("This is one output of several. Call replace on the fit of them all.")

    def improve(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise ValueError("This is one output of several. Call improve on the fit of them all.")

    def report(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise ValueError("This is one output of several. Call report on the fit of them all.")

    def to_gpytorch(self) -> NoReturn:
        raise ValueError("This is one output of several. Call to_gpytorch on the fit of them all.")

    def cross_validate(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise ValueError(
            "This is one output of several. Its scores are in fit.cross_validate()[output], for "
            "the fit of them all."
        )


@dataclass(frozen=True, eq=False, repr=False)
class JointFit(Summarised, Predicts):
    """A model's discrepancy from several outputs, from `tgp.fit(y=[...])`. It never changes.

    `fit["lynx"]` is one output's `Fit`, for reading and plotting. It uses what the other outputs
    show, and its `log_evidence` is that of them all. The columns of an array are named "y0", "y1"
    and so on. The model returns an (n, k) array, a tuple, or a table or dict by name.

    Example:
        The examples of the methods go on from here.

        >>> pelts = tgp.datasets.lynx_hare()
        >>> fit = tgp.fit(pelts[::2], x="year", y=["hare", "lynx"], model=lambda year: (34, 20))
        >>> fit["lynx"].delta == fit.delta["lynx"]
        np.True_
    """

    _solution: JointSolution
    _caveats: Notes = ()  # what only the explorer knows of how it came about

    def __getitem__(self, output: object) -> Fit:
        if (name := output_meant(output, self.outputs)) not in self.outputs:
            raise KeyError(f"There is no output {output!r}. {suggestion(output, self.outputs)}")
        return _OutputFit(self._solution.outputs[name], self._caveats)

    def _by_output(self, name: str) -> pd.Series:
        values = [getattr(self[output], name) for output in self.outputs]
        return pd.Series(values, pd.Index(self.outputs, name="output"), name=name)

    def _long(self, table: Callable[[int, Fit], pd.DataFrame]) -> pd.DataFrame:
        parts = []
        for index, name in enumerate(self.outputs):
            with blaming(name):
                part = table(index, self[name]).rename(columns={"output": "x.output"})
            part.insert(0, "output", name)
            parts.append(part)
        return pd.concat(parts)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The outputs' names, in the order of the model's columns."""
        return tuple(self._solution.problem.outputs)

    @property
    def notes(self) -> tuple[str, ...]:
        """What to know about this result, in sentences."""
        of_parameters = self._solution.outputs[self.outputs[0]].parameter_notes
        return (*self._solution.notes, *of_parameters, *self._caveats)

    @property
    def delta(self) -> pd.Series:
        """δ, by output, each in its own units."""
        return self._by_output("delta")

    @property
    def u_delta(self) -> pd.Series:
        """u_δ, by output."""
        return self._by_output("u_delta")

    @property
    def u_predictive(self) -> pd.Series:
        """The mean width of the 95% band of a new observation, by output."""
        return self._by_output("u_predictive")

    @property
    def amplitude(self) -> pd.Series:
        """The prior standard deviation of r in the kernel's first term, by output."""
        return self._by_output("amplitude")

    @property
    def noise_sd(self) -> pd.Series:
        """The noise SD, by output: a number, error bars, or nothing if the likelihood has none."""
        return self._by_output("noise_sd")

    @property
    def output_correlation(self) -> pd.DataFrame:
        """The correlation of the outputs' r at the same x, over all the terms of the kernel.

        It is shrunk towards zero, and says little where there is no discrepancy.
        """
        names = pd.Index(self.outputs, name="output")
        return pd.DataFrame(self._solution.correlation, names, list(names), copy=True)

    @property
    def lengthscale(self) -> float | Floats | None:
        """The lengthscale that the outputs share, as for a `Fit`."""
        return self[self.outputs[0]].lengthscale

    @property
    def kernel_params(self) -> dict[str, float]:
        """The kernel's other hyperparameters. An output's own ones end in "[output]"."""
        by_output = {name: output.kernel_params for name, output in self._solution.outputs.items()}
        return side_by_side_kernel_params(by_output)

    @property
    def log_evidence(self) -> float:
        """The log evidence of all the cells, in nats. That of an average is good to about a nat."""
        return self._solution.log_evidence

    @property
    def hyperparameters(self) -> str:
        """How the hyperparameters were treated: "average" or "optimize"."""
        return "average" if self._solution.is_averaged else "optimize"

    @property
    def model(self) -> Any:
        """The model as given; for a `Curve`, the fitted one, with its `params`."""
        columns = [self[name].model for name in self.outputs]
        is_fitted = isinstance(columns[0], FittedCurve)
        return side_by_side_curves(columns) if is_fitted else self._solution.arguments.model

    @property
    def group_parameters(self) -> pd.DataFrame:
        """What `Fit.group_parameters` gives, which all the outputs share."""
        return self[self.outputs[0]].group_parameters

    @property
    def residuals(self) -> pd.DataFrame:
        """What `Fit.residuals` gives, for one `output` after the other."""
        return self._long(lambda _, fit: fit.residuals)

    @property
    @cell_progress("Weighing the parameters")
    def parameters(self) -> pd.DataFrame:
        """A `Curve`'s parameters, as in `Fit.parameters`, allowing for all the discrepancies."""
        return self[self.outputs[0]].parameters

    @property
    @cell_progress("Weighing the parameters")
    def parameter_covariance(self) -> pd.DataFrame:
        """The posterior covariance of a `Curve`'s parameters, allowing for the discrepancies."""
        return self[self.outputs[0]].parameter_covariance

    @suggests_keywords
    @cell_progress("Weighing the parameters")
    def sample_parameters(self, size: int, seed: int | None = None) -> pd.DataFrame:
        """Draw a `Curve`'s parameters from their posterior, allowing for the discrepancies.

        Args:
            size: How many draws.
            seed: None takes the fit's.

        Returns:
            A row for each draw, and a column for each parameter.

        Example:
            >>> levels = tgp.Curve(lambda year, hare, lynx: (hare, lynx))
            >>> pins = {"lengthscale": 2, "amplitude": 20, "noise_sd": 3, "coupling": "independent"}
            >>> fit.replace(model=levels, **pins).sample_parameters(100).shape
            (100, 2)
        """
        return self[self.outputs[0]].sample_parameters(size, seed)

    @cell_progress("Weighing the parameters")
    def derive(self, /, **quantities: Any) -> pd.DataFrame:
        """Functions of a `Curve`'s parameters, allowing for all the discrepancies.

        Args:
            quantities: As for `Fit.derive`.

        Returns:
            The table of `Fit.derive`.

        Example:
            >>> levels = tgp.Curve(lambda year, hare, lynx: (hare, lynx))
            >>> pins = {"lengthscale": 2, "amplitude": 20, "noise_sd": 3, "coupling": "independent"}
            >>> fit.replace(model=levels, **pins).derive(total="hare + lynx").shape
            (1, 6)
        """
        return self[self.outputs[0]].derive(**quantities)

    @suggests_keywords
    @cell_progress("Integrating")
    def integral(self, start: Any, end: Any, *, at: Any = None, group: Any = None) -> pd.DataFrame:
        """The area under each output's corrected curve.

        Args:
            start: A value of the input.
            end: A later one.
            at: As for `Fit.integral`.
            group: As for `Fit.integral`.

        Returns:
            A row for each output, with the entries of `Fit.integral` as columns.

        Example:
            >>> fit.integral(1900, 1910)["model"].round().tolist()
            [340.0, 200.0]
        """
        areas = {n: self[n].integral(start, end, at=at, group=group) for n in self.outputs}
        table = pd.DataFrame(list(areas.values()), pd.Index(self.outputs, name="output"))
        return _with_notes(table, areas)

    @suggests_keywords
    @cell_progress("Inverting")
    def invert(self, y: Any, replicates: int | None = None, **keywords: Any) -> pd.DataFrame:
        """The x at which each output's corrected curve is y, one output after the other.

        Args:
            y: Values for every output, or a dict of them for the outputs that it names.
            replicates: As for `Fit.invert`.
            keywords: The others of `Fit.invert`.

        Returns:
            The rows of `Fit.invert`, with the output's name as `output`.

        Example:
            >>> fit.invert({"lynx": 1000})[["output", "crossings"]].to_numpy().tolist()
            [['lynx', 0]]
        """
        tables = {}
        for name, values in (
            y if isinstance(y, Mapping) else dict.fromkeys(self.outputs, y)
        ).items():
            with blaming(name):
                tables[name] = self[name].invert(values, replicates, **keywords)
        return _with_notes(pd.concat(tables, names=["output"]).reset_index("output"), tables)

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
        """What `Fit.predict` gives, for one output after the other.

        Args:
            x: Values of the input, or a table that has its column.
            noise_sd: The error bars of new observations: for all outputs, or a dict by output.
            trials: Likewise, for binomial counts.
            exposure: Likewise, for Poisson counts.
            group: After a fit with `groups`, the label of one, for its own curves.

        Returns:
            A row for each output and x, with the output's name as `output`.

        Example:
            >>> fit.predict([1905, 1910])["output"].tolist()
            ['hare', 'hare', 'lynx', 'lynx']
        """
        quantities = {"noise_sd": noise_sd, "trials": trials, "exposure": exposure}
        by_quantity = {
            name: each_output(name, value, self.outputs) for name, value in quantities.items()
        }
        table = self._long(
            lambda i, fit: fit.predict(x, group=group, **{n: v[i] for n, v in by_quantity.items()})
        )
        return table.reset_index(drop=True)

    def _joint(self, x: Any) -> Joint:
        inputs = self._solution.readers[self.outputs[0]].joint_inputs(x)
        size = len(self.outputs)
        if len(inputs) * size > MAX_JOINT:
            raise ValueError(
                f"x has {len(inputs):,} values, for {size} outputs; the limit for a joint "
                f"distribution is {MAX_JOINT:,} cells. Use fewer."
            )
        return self._solution.posterior.joint(x_of_all(self._solution.problem, inputs))

    def covariance(self, x: Any) -> Floats:
        """The posterior covariance of all the outputs' f, without observation noise.

        Args:
            x: Values of the input, or a table that has its column; up to 5,000 cells.

        Returns:
            A square array, whose rows are in the order of `predict`'s.

        Example:
            >>> fit.covariance([1905, 1906, 1907]).shape
            (6, 6)
        """
        return self._joint(x).covariance()

    @suggests_keywords
    @cell_progress("Drawing")
    def sample(self, x: Any, size: int = 1, *, seed: int | None = None) -> Floats:
        """Draw all the outputs' curves f together from the posterior.

        Args:
            x: Values of the input, or a table that has its column; up to 5,000 cells.
            size: How many draws.
            seed: None takes the fit's.

        Returns:
            An array of shape (size, len(x), outputs).

        Example:
            >>> fit.sample(np.linspace(1900, 1920, 50), size=10).shape
            (10, 50, 2)
        """
        joint = self._joint(x)
        problem = self._solution.problem.first
        random = np.random.default_rng(drawing_seed(problem, size, len(joint.r_covariance), seed))
        return joint.sample(size, random).reshape(size, len(self.outputs), -1).transpose(0, 2, 1)

    @suggests_keywords
    def regions(self, simultaneous: bool = True) -> pd.DataFrame:
        """What `Fit.regions` gives, for one output after the other.

        Args:
            simultaneous: Whether each output's band holds all of its f at once.

        Returns:
            A row for each stretch, with the output's name as `output`.

        Example:
            >>> fit.regions().columns[:3].tolist()
            ['output', 'start', 'end']
        """
        return self._long(lambda _, fit: fit.regions(simultaneous)).reset_index(drop=True)

    @suggests_keywords
    @cell_progress("Looking for where to measure")
    def suggest(self, n: int = 1, goal: str = "discrepancy", *, among: Any = None) -> pd.DataFrame:
        """Where to measure all the outputs next. For one alone, ask its own fit.

        Args:
            n: How many measurements, up to 100.
            goal: "discrepancy" lowers each output's mean variance of f, as a share of what it is
                now. "parameters" lowers the log determinant of the parameters' covariance.
                "emulator" is as for `Fit.suggest`.
            among: The values of x that can be measured, or a table of them. None is the domain.

        Returns:
            A row for each: the inputs, and the `gain`, by which it should lower that number.

        Example:
            >>> fit.suggest(2).columns.tolist()
            ['year', 'gain']
        """
        return self._solution.suggestion_table(n, goal, among)

    @suggests_keywords
    def improve(self, n: int = 5, terms: Any = None) -> pd.DataFrame:
        """Find the small changes to the model that the training cells ask for.

        A change is to one output's curve, or to a parameter or an input that they share.

        Args:
            n: The most changes to list.
            terms: Your own candidates, as for `Fit.improve`. Each goes where it gains most.

        Returns:
            The table of `Fit.improve`.

        Example:
            >>> fit.improve(terms="cos(year)").change.str.startswith("cos(year), for").tolist()
            [True]
        """
        with cell_progress("Improving") as tasks:
            return improve(self._solution, n, terms, tasks)

    @suggests_keywords
    @cell_progress("Writing the report")
    def report(self, check: Calibration | None = None) -> str:
        """Write up all the outputs, as `Fit.report` does one.

        Args:
            check: What `validate` returned for this fit.

        Returns:
            Markdown, which a notebook renders.

        Example:
            >>> fit.report().splitlines()[0]
            '# Fit of hare and lynx against year, 11 rows'
        """
        written: str = report(self._solution, check, self._caveats)
        return written

    @cell_progress("Testing")
    def test_discrepancy(self) -> DiscrepancyTest:
        """Test the training cells against "M is right for every output".

        Returns:
            The test's `p_value`, `verdict` and `notes`.

        Example:
            >>> fit.test_discrepancy().p_value >= fit["hare"].test_discrepancy().p_value
            True
        """
        return self._solution.test_discrepancy()

    @suggests_keywords
    @cell_progress("Cross-validating")
    def cross_validate(self, folds: int | None = None, *, split_by: Any = None) -> CrossValidation:
        """Score each training cell without it.

        Args:
            folds: How many parts of the rows to leave out in turn, fitting everything anew. None
                leaves out one cell at a time or, if that cannot be done, takes 10 folds.
            split_by: A column, columns or labels. Rows that share them are left out together.
                None takes the fit's `groups`, if it has any.

        Returns:
            The scores of all the cells. Index it with an output's name for that output's.

        Example:
            >>> scores = fit.cross_validate()
            >>> list(scores.crps.index) == list(fit.outputs)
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
    ) -> JointCalibration:
        """Check the predictions against cells that the fit has not seen, together and by output.

        Args:
            data: A table with the training columns. Cells may be empty, and outputs left out.
            x: A column name or an array. None takes the training column.
            y: An array with a column for each output, or a dict by output. None likewise.
            noise_sd: Error bars: for all outputs, or a dict by output. None likewise.
            trials: Likewise, for binomial counts.
            exposure: Likewise, for counts of events.
            censored: Likewise, for cells that are only a limit.
            groups: Each row's group, which may be a new one. None takes the training column.
            x_sd: As for `Fit.validate`, if y lists one output.
            noise_cov: As for `Fit.validate`, if y lists one output.
            basis: How the errors are made independent: "symmetric", "eigen" or "cholesky".

        Returns:
            The joint χ², Beta fit and verdict. `check["lynx"]` is that output's alone, and
            `check.outputs` lists those that have cells.

        Example:
            >>> fit.validate(pelts[1::2]).dof
            20
        """
        basis = choice("basis", basis, BASES)
        per_row = {
            "noise_sd": noise_sd,
            "trials": trials,
            "exposure": exposure,
            "censored": censored,
            "x_sd": x_sd,
        }
        cells = later_cells(
            self._solution.readers, data, x=x, y=y, groups=groups, noise_cov=noise_cov, **per_row
        )
        return self._solution.validate_cells(cells, basis)

    def to_gpytorch(self) -> Any:
        """The posterior of every output's r as one GPyTorch model; see `Fit.to_gpytorch`.

        Returns:
            A model whose x has one more column, the position of the output that each point reads.

        Example:
            >>> model = fit.to_gpytorch()
            >>> model(model.inputs([1905, 1910], output=fit.outputs[1])).mean.shape
            torch.Size([2])
        """
        return to_gpytorch(self._solution)

    @cell_progress("Plotting")
    def plot(self, panel: str | None = None, *, ax: Any = None) -> Any:
        """Draw the result with matplotlib.

        Args:
            panel: "correlation", or one output's, such as "fit[lynx]" or "discrepancy[lynx]"; with
                several inputs, also "ranking[lynx]", "discrepancy[lynx, a]" and "map[lynx, a, b]".
                None draws the usual ones.
            ax: Axes of your own, to draw one panel in.

        Returns:
            A Figure; or `ax`, if that was given.

        Example:
            >>> fit.plot("fit[lynx]").savefig("lynx.png")
        """
        return draw(self._solution, panel, ax)

    @cell_progress("Fitting")
    def replace(self, **changes: Any) -> "JointFit":
        """Fit again with some arguments changed. What was estimated is estimated again.

        Args:
            changes: Any arguments of `tgp.fit`.

        Returns:
            A new fit.

        Example:
            >>> fit.replace(coupling="independent").output_correlation.loc["hare", "lynx"]
            np.float64(0.0)
        """
        return JointFit(solve_again(self._solution, **changes))

    def __getattr__(self, name: str) -> NoReturn:
        message = f"A fit of several outputs has no {name!r}."
        if hasattr(Fit, name) and not name.startswith("_"):
            message += f" Each output has its own: fit[output].{name}."
        raise AttributeError(message)

    def _regressions(self) -> Mapping[str, Regression]:
        return self._solution.regressions

    def _summary(self) -> Summary:
        return summary_of(self._solution, self._caveats)


def joint_solution_of(fit: JointFit) -> JointSolution:
    return fit._solution


def as_fit(solution: AnySolution, caveats: Notes = ()) -> Fit | JointFit:
    """Return the solution as users get it."""
    if isinstance(solution, Solution):
        return Fit(solution, caveats)
    return JointFit(cast(JointSolution, solution), caveats)
