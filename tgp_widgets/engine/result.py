"""`Fit`: the immutable result of `tgp.fit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._keywords import suggests_keywords
from tgp_widgets._text import choice, count, html_report, number, text_report
from tgp_widgets._types import Floats
from tgp_widgets.calibration.check import Calibration
from tgp_widgets.calibration.whitening import BASES
from tgp_widgets.engine.arguments import Arguments
from tgp_widgets.engine.curve import FittedCurve
from tgp_widgets.engine.estimation import estimate
from tgp_widgets.engine.new_rows import read_held_out, read_inputs, read_joint_inputs
from tgp_widgets.engine.posterior import LEVELS, Averages, Posterior
from tgp_widgets.engine.problem import TOP_LEVEL, Problem, prepare, read_seed
from tgp_widgets.engine.regions import find_regions
from tgp_widgets.engine.summary import unit_of, where_sentence
from tgp_widgets.engine.tensors import array, recording
from tgp_widgets.engine.validation import validate_rows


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
        return self._posterior.averages(refine=not self._is_preview)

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
        return float((upper - lower).mean())

    @property
    def log_evidence(self) -> float:
        """Of all the rows, in nats; a lower bound (the ELBO) where inference is variational."""
        return self._posterior.latent.log_evidence

    @property
    def lengthscale(self) -> float | None:
        """In the units of x, or in days for dates. None if the kernel has none."""
        return self._posterior.values.get("lengthscale")

    @property
    def amplitude(self) -> float:
        """The prior standard deviation of r, in the transformed space."""
        return self._posterior.values["amplitude"]

    @property
    def noise_sd(self) -> float | Floats | None:
        """One number, or the error bars of the training rows."""
        bars = self._problem.rows.per_row.get("noise_sd")
        return self._posterior.values.get("noise_sd") if bars is None else bars.copy()

    @property
    def kernel_params(self) -> dict[str, float]:
        names = [name for name in self._problem.kernel.names if name not in TOP_LEVEL]
        return {name: self._posterior.values[name] for name in names}

    @property
    def likelihood_params(self) -> dict[str, float]:
        """Student-t's `dof`, gamma's `shape`, and the parameters of a component."""
        others = (*TOP_LEVEL, *self.kernel_params)
        own = {name: value for name, value in self._posterior.values.items() if name not in others}
        return own | self._problem.component_params

    @property
    def inverse_temperature(self) -> float | None:
        """β, for choices."""
        return self._problem.component_params.get("inverse_temperature")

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
        at = self._posterior.marginals(inputs)
        mean, variance = at.moments
        lower, upper = map(at.quantile, LEVELS)
        y_lower, y_upper = self._posterior.observation_band(at, per_row)
        columns = {
            "x": self._problem.rows.axis.to_user(inputs),
            "model": at.model,
            "mean": mean,
            "sd": np.sqrt(variance),
            "lower": lower,
            "upper": upper,
            "y_lower": y_lower,
            "y_upper": y_upper,
            "discrepancy": mean - at.model,
            "discrepancy_lower": lower - at.model,
            "discrepancy_upper": upper - at.model,
            "r": array(at.r_mean),
            "r_lower": array(at.r_quantile(LEVELS[0])),
            "r_upper": array(at.r_quantile(LEVELS[1])),
        }
        return pd.DataFrame(columns, index=index)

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
        random = np.random.default_rng(self._problem.seed if seed is None else read_seed(seed))
        return self._posterior.joint(inputs).sample(size, random)

    def regions(self) -> pd.DataFrame:
        """The stretches where M lies outside the pointwise 95% band of f.

        `sign` is that of f - M, and `size` is the largest |E[f] - M|, reached at `peak`.
        """
        found = find_regions(self._averages)
        table = pd.DataFrame(found, columns=["start", "end", "sign", "size", "peak"])
        for name in ("start", "end", "peak"):
            table[name] = self._problem.rows.axis.to_user(table[name].to_numpy(np.float64))
        return table.astype({"sign": int, "size": float})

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
        """A matplotlib figure of the panels, or of the one named; `ax` takes a single panel."""
        from tgp_widgets.export.figures import plot_fit

        return plot_fit(self, panel, ax)

    def replace(self, **changes: Any) -> "Fit":
        """`tgp.fit` with the original arguments and these. What was estimated is again."""
        return fit_arguments(self._arguments.updated("replace", **changes))

    def _report(self) -> tuple[str, list[tuple[str, str]], list[str]]:
        problem = self._problem
        bound = "" if problem.is_gaussian else " (lower bound)"
        rows = [("model", repr(self.model))] if isinstance(self.model, FittedCurve) else []
        rows += [
            ("transform", f"{problem.warp.name}, {problem.correction} correction"),
            ("likelihood", problem.likelihood.name),
            ("kernel", problem.kernel.name),
            ("δ", f"{number(self.delta)} (mean size of the discrepancy)"),
            ("u_δ", f"{number(self.u_delta)} (mean width of its 95% band)"),
            ("log evidence", f"{self.log_evidence:.1f}{bound}"),
        ]
        for name, parameter in problem.parameters.items():
            value = f"{number(self._posterior.values[name])} {unit_of(parameter, problem)}".strip()
            rows.append((name, f"{value} ({'estimated' if name in self._estimated else 'pinned'})"))
        rows += [(name, number(value)) for name, value in problem.component_params.items()]
        rows += [(name, "given for each row") for name in problem.rows.per_row]
        title = (
            f"Fit of {problem.rows.f_name} against {problem.rows.axis.name}, "
            f"{count(len(problem.rows), 'row')}"
        )
        where = where_sentence(find_regions(self._averages), problem)
        return title, rows, [where, *(f"Note: {note}" for note in self.notes)]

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
) -> Fit:
    posterior = Posterior.at(problem, values)
    all_notes = (*problem.notes, *notes, *posterior.latent.notes)
    return Fit(all_notes, arguments, posterior, frozenset(values) - frozenset(pins), is_preview)


def fit_arguments(arguments: Arguments) -> Fit:
    with recording():
        problem = prepare(arguments)
        pins = problem.read_pins(arguments)
        return assemble(arguments, problem, pins, *estimate(problem, pins, lambda _: None))
