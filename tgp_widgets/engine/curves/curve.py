"""`Curve`: a parametric model, fitted to the training rows before its discrepancy is."""

import contextlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tgp_widgets._errors import reject_unknown, suggests_keywords
from tgp_widgets._notes import Notes
from tgp_widgets._text import listing, number
from tgp_widgets._types import Floats
from tgp_widgets.data.inputs import axis_of, input_columns, read_columns
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.outputs import PLAIN
from tgp_widgets.data.reading import require_measured
from tgp_widgets.data.ties import check_groups
from tgp_widgets.engine.arguments.output_rows import check_model, read_dataset
from tgp_widgets.engine.arguments.outputs import blaming
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.arguments.spec import OutputSpec
from tgp_widgets.engine.curves.calling import UnsuitableInput
from tgp_widgets.engine.curves.fitting import CurveFit, fit_curves
from tgp_widgets.engine.curves.information import corrected_aic
from tgp_widgets.engine.curves.simulator import Simulator
from tgp_widgets.engine.curves.system import Solver
from tgp_widgets.formulas.binding import Binding
from tgp_widgets.formulas.declaration import Declared, Guess, NeedsAxis, Roles, read_declaration
from tgp_widgets.formulas.signatures import as_written

NOTHING_RANDOM = (
    "No parameter of this model differs between groups. Name those that do, as in "
    "tgp.Curve(..., random=['a']), and fit it with groups=."
)


@dataclass(frozen=True, eq=False, repr=False)
class FittedCurve:
    """A `Curve` with values for its parameters, from `Curve.fit` or `Fit.model`.

    Example:
        >>> line = tgp.models.linear.fit(x=[0, 1, 2, 3], y=[1.1, 2.9, 4.9, 7.1])
        >>> round(line.params["slope"], 2)
        2.0
    """

    _fit: CurveFit

    @property
    def notes(self) -> tuple[str, ...]:
        """Where the parameters should not be trusted, in sentences."""
        return self._fit.notes

    @property
    def params(self) -> dict[str, float]:
        """The fitted values, by name. Those that the curve holds `fixed` are not among them."""
        return dict(zip(self._fit.formula.names, self._fit.values.tolist(), strict=True))

    @property
    def likelihood_params(self) -> dict[str, float]:
        """The likelihood's parameters, such as a dispersion, and a component's, such as β."""
        return {**self._fit.likelihood_params, **self._fit.component_params}

    @property
    def standard_errors(self) -> dict[str, float]:
        """The parameters' standard errors, by name; NaN where the data do not fix one.

        They assume that the curve is right, as `Fit.parameters` does not.
        """
        return dict(self._fit.standard_errors)

    @property
    def group_sd(self) -> dict[str, float]:
        """How far each parameter in `random` differs between groups: its SD, or its logarithm's.

        With nested groups, "a" is within an outer group, and "a[site]" is between the sites.
        """
        if (random := self._fit.random) is None:
            return {}
        *outer, _ = random.nesting.levels
        labels = [*(f"[{level.names[-1]}]" for level in outer), ""]
        return {
            name + label: float(variance**0.5)
            for label, covariance in zip(labels, random.covariances, strict=True)
            for name, variance in zip(random.names, covariance.diagonal(), strict=True)
        }

    @property
    def group_parameters(self) -> pd.DataFrame:
        """Each group's own values of the parameters in `random`, with a row for each group."""
        if (random := self._fit.random) is None:
            raise ValueError(NOTHING_RANDOM)
        formula = self._fit.formula
        values = random.of_groups().clip(formula.low, formula.high)
        table = pd.DataFrame(values, columns=formula.names)
        labels = pd.DataFrame(random.each_group.columns())
        table.index = labels.set_index(list(labels)).index
        table = table.iloc[:, np.flatnonzero(random.loadings.any(axis=1))]
        # Labels of mixed kinds have no order but that of their text, which they are in.
        with contextlib.suppress(TypeError):
            table = table.sort_index()
        return table

    @property
    def formula(self) -> str | None:
        """The curve's formula as text, or None if it is a function of your own."""
        return self._fit.formula.declaration.text

    @property
    def aicc(self) -> float:
        """Akaike's criterion for the model alone, corrected for few rows. Lower is better.

        It is −2·log likelihood + 2k + 2k(k + 1)/(n − k − 1), where k counts an estimated noise too.
        It is NaN where n ≤ k + 1; and for rows in groups, unless they are Gaussian with `random`.
        """
        return corrected_aic(self._fit)

    def __call__(self, x: Any) -> Floats:
        """Evaluate it, like any model.

        Args:
            x: Values of the input; for several inputs, a row for each point.

        Returns:
            The curve there, or NaN where it is not defined.

        Example:
            >>> tgp.models.linear.fit(x=[0, 1, 2, 3], y=[1.1, 2.9, 4.9, 7.1])([10]).round(2)
            array([21.])
        """
        columns = input_columns(None, x)
        known = self._fit.axis
        reads_by_name = isinstance(self._fit.formula.function, Binding) and known.inputs
        axis = known.linear if known.is_table or reads_by_name else axis_of(columns)
        if (axis.kind, len(axis.parts)) == (known.kind, len(known.parts)):
            axis = replace(axis, units=known.units, y_unit=known.y_unit)
        if axis.inputs:
            if len(columns) == len(axis.named.parts) < len(axis.parts):
                raise UnsuitableInput(
                    f"The fitted curve reads {listing(axis.inputs)}. Call it with a table of those "
                    "columns or, to use it as a model, list them all in x."
                )
            x = read_columns(columns, axis)
            return self._fit.at(self._fit.values, x, axis)
        values = self._fit.at(self._fit.values, axis.read_complete(columns[0], "x"), axis)
        return values.reshape(-1 if isinstance(x, list | tuple) else np.shape(x))

    def __repr__(self) -> str:
        declaration = self._fit.formula.declaration
        errors = {
            n: f" ± {number(e, 2)}" for n, e in self.standard_errors.items() if np.isfinite(e)
        }
        terms = [f"{n}={number(v, 5)}{errors.get(n, '')}" for n, v in self.params.items()]
        terms += [f"{name}={value:g} fixed" for name, value in declaration.roles.fixed.items()]
        for name, sd in self.group_sd.items():
            kind = declaration.roles.random[name.partition("[")[0]]
            scale = "log " if kind == "lognormal" else ""
            terms.append(f"SD of {scale}{name}={number(sd)}")
        values = ", ".join(terms)
        caveat = ", where ± assumes that the model is right" if errors else ""
        if declaration.function is None or isinstance(declaration.function, NeedsAxis):
            return f"{declaration.title}, with {values}{caveat}" if terms else declaration.title
        return f"{declaration.title}({values}){caveat}"


@dataclass(frozen=True, eq=False, repr=False)
class _SideBySide(FittedCurve):
    """A fitted curve for several outputs, over which the last axis of its result runs."""

    _columns: Sequence[FittedCurve] = ()

    def __call__(self, x: Any) -> Floats:
        return np.stack([column(x) for column in self._columns], axis=-1)


def side_by_side_curves(columns: Sequence[FittedCurve], more: Notes = ()) -> FittedCurve:
    notes = dict.fromkeys([*more, *(note for column in columns for note in column._fit.notes)])
    return _SideBySide(replace(columns[0]._fit, notes=tuple(notes)), columns)


class Curve(Declared):
    """A model with free parameters: a formula, or a function as for SciPy's `curve_fit`.

    Pass it as `model=`, and it is fitted to the training rows before its discrepancy is. `p0`,
    `bounds`, `priors` and `fixed` take a parameter's name, for all its levels, or one level's.
    A function that runs a solver needs a tight tolerance, such as `rtol=1e-9`.

    Args:
        function: `function(x, *parameters)`; or a formula as text, in which inputs go by their
            columns' names, a single one also by x, and every other name is a parameter.
        p0: Starting values, in order or by name. One that is left out starts at its default in
            the signature, else at 1, or inside its bounds. Trailing arguments with a default that
            a `p0` leaves out are not fitted. A formula needs none. A start chooses among fits that
            are about as good; to keep a far better one away, give `bounds`.
        bounds: `(lower, upper)`, each one number or one for each parameter; or a dict of such
            pairs by name. None is no limit.
        priors: Frozen continuous distributions of `scipy.stats`, by name. They act in
            `Fit.parameters`. The best fit only keeps within their supports.
        by: A dict from a parameter to a column. The parameter gets a value for each level of the
            column, named like `ec50[Bentazone]`. Numbers count as labels. Each level needs more
            rows than it has parameters of its own.
        covariates: Columns that the model reads and the kernel does not. A function gets them as
            keywords.
        fixed: A dict of parameters that are held at these values.
        random: Parameters that differ between the `groups`: their names, or a dict from each to
            "normal" or "lognormal". The latter differs by a factor, and so keeps its sign.

    Example:
        >>> def decay(t, start, rate):
        ...     return start * np.exp(-rate * t)
        >>> tgp.Curve(decay, p0=[1, 0.5], bounds=(0, np.inf))
        Curve(decay: start, rate)
        >>> from scipy import stats
        >>> tgp.Curve(decay, bounds={"start": (0, None)}, priors={"rate": stats.lognorm(0.5)})
        Curve(decay: start, rate)
        >>> tgp.Curve("vmax * conc / (km + conc)", by={"vmax": "state"})
        Curve(vmax * conc / (km + conc): vmax[state])
    """

    def __init__(
        self,
        function: Callable[..., Any] | str,
        p0: Sequence[float] | Mapping[str, float] | Floats | None = None,
        bounds: tuple[Any, Any] | Mapping[str, tuple[float | None, float | None]] | None = None,
        priors: Mapping[str, Any] | None = None,
        *,
        by: Mapping[str, str] | None = None,
        covariates: Sequence[str] | str | None = None,
        fixed: Mapping[str, float] | None = None,
        random: Sequence[str] | Mapping[str, str] | str | None = None,
    ) -> None:
        roles = Roles.read(by, covariates, fixed, random)
        self._declaration = read_declaration(function, p0, bounds, priors, roles)

    def __repr__(self) -> str:
        return str(self._declaration)

    def _repr_latex_(self) -> str | None:
        expression = self._declaration.expression
        return None if expression is None else f"$\\displaystyle {expression.latex}$"

    @property
    def formula(self) -> str | None:
        """The formula as text, or None for a function of your own."""
        return self._declaration.text

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some of its arguments changed.

        One of `tgp.models` keeps its own starts and bounds for the parameters that you leave out.

        Args:
            changes: Arguments of `Curve` or, for an `ODE`, of that. None takes one away. A new
                formula keeps what was said of the names that it still has.

        Returns:
            The new curve. This one stays as it is.

        Example:
            >>> tgp.models.michaelis_menten.replace(by={"vmax": "state"}, fixed={"km": 0.06})
            Curve(michaelis_menten: vmax[state], km=0.06)
        """
        reject_unknown("replace", changes, list(inspect.signature(type(self)).parameters))
        own = self._declaration
        arguments = arguments_of(self)
        if isinstance(text := changes.get("function"), str):
            arguments = own.keywords_for(text)
        curve = type(self)(**(arguments | changes))
        if own.guess and "function" not in changes:
            curve._declaration = curve._declaration.starting_like(own)
        return curve

    @suggests_keywords
    def fit(
        self,
        data: Any = None,
        *,
        x: Any = None,
        y: Any = None,
        likelihood: Any = None,
        noise_sd: Any = None,
        trials: Any = None,
        exposure: Any = None,
        censored: Any = None,
        groups: Any = None,
        noise_cov: Any = None,
        x_sd: Any = None,
        inverse_temperature: float | None = None,
    ) -> FittedCurve:
        """Fit the parameters by maximum likelihood, as if the curve were right.

        Args:
            data: A table. Optional when x and y are arrays.
            x: The input or inputs, as for `tgp.fit`.
            y: The observations, of one output or several, as for `tgp.fit`.
            likelihood: As for `tgp.fit`.
            noise_sd: Error bars for each row, or one number.
            trials: For binomial counts: how many trials each is out of.
            exposure: For counts of events: the curve is the rate for one unit of it.
            censored: For rows whose y is only a limit, as for `tgp.fit`.
            groups: For rows that deviate together, as for `tgp.fit`.
            noise_cov: The covariance of Gaussian errors, as for `tgp.fit`.
            x_sd: Errors in x, as for `tgp.fit`. The fit is then an orthogonal distance regression.
            inverse_temperature: β, for choices. None fits it too.

        Returns:
            The fitted curve, with its `params` and `standard_errors`. Call it like any model.

        Example:
            >>> tgp.Curve(lambda x, slope: slope * x, [1]).fit(x=[1, 2, 3], y=[2.1, 3.9, 6.0])
            curve(slope=1.9929 ± 0.026), where ± assumes that the model is right
        """
        arguments = Arguments().updated(
            "fit",
            data=data,
            model=self,
            x=x,
            y=y,
            likelihood=likelihood,
            noise_sd=noise_sd,
            trials=trials,
            exposure=exposure,
            censored=censored,
            groups=groups,
            noise_cov=noise_cov,
            x_sd=x_sd,
            inverse_temperature=inverse_temperature,
        )
        dataset = read_dataset(arguments, _check_fittable)
        check_model(arguments, dataset.any)
        specs = {}
        for name, rows in dataset.rows.items():
            with blaming(name):
                specs[name] = OutputSpec.read(dataset.each[name], rows)
        fits = fit_curves(self._declaration, dataset.rows, specs)
        if PLAIN not in dataset.rows:
            return side_by_side_curves(list(map(FittedCurve, fits)), dataset.notes)
        return FittedCurve(replace(fits[0], notes=dataset.any.notes + fits[0].notes))


def _check_fittable(rows: Observations) -> Notes:
    if len(rows) == 0:
        raise ValueError("Too few rows: none is complete.")
    require_measured(rows)
    return () if rows.groups is None else check_groups(rows.groups)


def arguments_of(curve: Curve) -> dict[str, Any]:
    """Return the arguments with which its class would build this curve again."""
    declaration = curve._declaration
    function = declaration.function
    if isinstance(function, Simulator):  # whose bounds follow from the runs
        given = {name: value for name, value in function.arguments.items() if value is not None}
        return given | {n: value for n, value in declaration.keywords.items() if n != "bounds"}
    if not isinstance(function, Solver):
        source = declaration.text if function is None else as_written(function)
        return {"function": source, **declaration.keywords}
    system = function.system
    is_all = np.array_equal(np.ravel(system.observed), range(len(system.y0)))
    equation = {
        "rhs": as_written(system.rhs),
        "y0": system.y0,
        "t0": system.start,
        "observed": None if is_all else system.observed,
        "breaks": system.breaks or None,
    }
    return {n: value for n, value in equation.items() if value is not None} | declaration.keywords


def self_starting(
    function: Callable[..., Floats],
    guess: Guess,
    lower: Sequence[float],
    upper: Sequence[float] | float = np.inf,
    heights: tuple[str, ...] = (),
    text: str | None = None,
) -> Curve:
    """Return a curve that finds its own starting values. Its `heights` keep the data's sign.

    `text` is the same as a formula, which is parsed only when it is shown or edited.
    """
    curve = Curve(function, bounds=(lower, upper))
    curve._declaration = replace(curve._declaration, guess=guess, heights=heights, text=text)
    return curve


def reproducing_model(model: Any, training: Observations) -> Any:
    """Return the model that gives these training rows alone the fit that they have now.

    An ODE without a t0 starts at the first date of the whole table, which may be held out.
    """
    solver = model._declaration.function if isinstance(model, Curve) else None
    axis = training.axis.parts[0]
    if not (isinstance(solver, Solver) and solver.system.start is None):
        return model
    if (
        axis.first_day is None
        or axis.first_day == training.x.reshape(len(training), -1)[:, 0].min()
    ):
        return model
    return model.replace(t0=solver.system.on(axis).start)


def function_of(model: Any) -> Any:
    """Return the function or the text of a `Curve`, or any other model as it is."""
    return next(iter(arguments_of(model).values())) if isinstance(model, Curve) else model


def fit_behind(model: Any) -> CurveFit | None:
    """Return the record of a `FittedCurve`, or None for any other model."""
    return model._fit if isinstance(model, FittedCurve) else None
