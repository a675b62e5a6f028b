"""Fit a formula's parameters to the training rows, and say where not to trust the result.

A `CurveFitter` finds the optimum for independent rows, `best_optimum` tries other starts, and
`GeneralisedLeastSquares` reweights it for dependent rows. An ODE takes the same steps through
`SuccessiveLinearisation`, which spares solves. Errors in x repeat them on rows that are slid along
the curve.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tgp_widgets._limits import PILOT_ROWS
from tgp_widgets._notes import Note, Notes
from tgp_widgets._text import count, listing, number
from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.outputs import PLAIN
from tgp_widgets.engine.arguments.likelihood_choice import support_of_f
from tgp_widgets.engine.arguments.output_rows import Cells
from tgp_widgets.engine.arguments.spec import OutputSpec
from tgp_widgets.engine.curves.calling import Model
from tgp_widgets.engine.curves.emulated import emulated_starts, with_emulators_error
from tgp_widgets.engine.curves.formula import Formula
from tgp_widgets.engine.curves.generalised_least_squares import GeneralisedLeastSquares
from tgp_widgets.engine.curves.maximum_likelihood import CurveFitter, Ends, Optimum
from tgp_widgets.engine.curves.orthogonal import orthogonal_regression
from tgp_widgets.engine.curves.random_effects import LindstromBates, RandomEffects
from tgp_widgets.engine.curves.restarts import best_optimum
from tgp_widgets.engine.curves.successive_linearisation import SuccessiveLinearisation
from tgp_widgets.engine.curves.target import ModelAt, Target
from tgp_widgets.engine.curves.vectorised import curves_at
from tgp_widgets.engine.model.likelihoods import Likelihood
from tgp_widgets.engine.model.parameters import indexed
from tgp_widgets.engine.numerics.finite_differences import Difference, independent_differences
from tgp_widgets.formulas.binding import BoundCurve
from tgp_widgets.formulas.declaration import Declaration

_ABSURD = 1e3  # a standard error, over its parameter

SEPARATED = Note(
    "separated",
    "The fitted curve predicts every outcome with certainty, so the data do not fix its "
    "parameters, and the bands are far too narrow. Give the Curve bounds, or add data.",
)
_UNIDENTIFIED = Note(
    "curve_unidentified",
    "The data do not fix all of the model's parameters, so they have no standard errors. "
    "One may be redundant, or place a jump, which could lie anywhere between two rows. If x is "
    "far from zero, subtract a typical value of it inside the function.",
)
_POLE = Note(
    "curve_pole",
    "The fitted curve runs off to infinity between two rows, and no other start did as well. δ "
    "then means little. Unless the theory has a pole there, give the Curve bounds.",
)
_UNCONVERGED = Note(
    "curve_unconverged",
    "The fit of the model's own parameters did not converge: they keep moving while the curve "
    "stays the same, so there is no best value. Give the Curve bounds, or fewer parameters.",
)


def _is_unfixed(optimum: Optimum) -> bool:
    """Return whether the parameters have no standard errors, or have run off to absurd ones."""
    if np.isnan(errors := optimum.standard_errors).all():
        return True
    is_absurd = errors > _ABSURD * np.abs(optimum.values)
    if is_absurd.sum() < 2 or optimum.correlation is None:
        return False
    together = np.triu(optimum.correlation[np.ix_(is_absurd, is_absurd)], 1)
    return bool(np.abs(together).max() > 1 - 1 / _ABSURD**2)  # and not just both near zero


def cut_off_notes(fitted: Floats, target: Target) -> list[Note]:
    """Return a note if the fitted curve leaves the range of the likelihood's mean."""
    if (fitted == fitted.clip(*support_of_f(target.likelihood, target.rows))).all():
        return []
    text = (
        f"The fitted curve leaves the range of a {target.likelihood.name} mean, and is cut off at "
        "its limit there."
    )
    return [Note("curve_cut_off", text)]


def estimate_notes(
    optimum: Optimum, values: Mapping[str, float], size: int, targets: Sequence[Target]
) -> list[Note]:
    """Return the doubts about an optimum. The first `size` of the values are the curve's own."""
    notes = []
    rows = targets[0].rows
    sites = sum(len(target.design.reads) for target in targets)
    exact = [t.name for t, spare in zip(targets, optimum.spare, strict=False) if spare < 0.5]
    if sites > len(values) and exact:
        text = (
            f"The model can pass through every value of {listing(exact)}, which leaves nothing to "
            "estimate the noise from, and its parameters follow those values. Give noise_sd."
        )
        notes.append(Note("untestable", text))
    if size and len(values) >= sites:
        notes.append(
            Note(
                "untestable",
                f"The model has {count(len(values), 'parameter')} but the data have only "
                f"{sites} distinct {rows.site_noun}, so it can pass through them all. It is "
                "untestable here: a small δ says nothing in its favour.",
            )
        )
    if optimum.has_pole:
        notes.append(_POLE)
    if optimum.noise:
        return [
            *notes,
            Note(
                "noisy_function",
                f"The model's function is noisy: it jumps by about {number(optimum.noise, 1)} of "
                "the data's spread as its parameters move, so they are only roughly fitted. If it "
                "runs a solver, tighten the tolerance, as in solve_ivp(..., rtol=1e-9, atol=1e-9).",
            ),
        ]
    if optimum.at_bound.any():
        hit = [
            f"{name} ({number(value)})"
            for (name, value), on in zip(values.items(), optimum.at_bound, strict=True)
            if on
        ]
        notes.append(
            Note(
                "curve_at_bound",
                f"The model's {listing(hit)} reached a bound, so the data do not fix it.",
            )
        )
    elif size and optimum.separates:
        notes.append(SEPARATED)
    elif size and not notes and _is_unfixed(optimum):
        notes.append(_UNIDENTIFIED)
    if not (optimum.converged or optimum.separates):
        notes.append(_UNCONVERGED)
    return notes


_SCATTER_ROWS = 50_000  # from which the likelihood's own parameters are fitted


@dataclass(frozen=True, eq=False)
class CurveFit:
    """A formula with its fitted parameters, their standard errors, and notes on the fit."""

    formula: Formula
    values: Floats  # of the formula's parameters
    component_params: Mapping[str, float]
    likelihood_params: Mapping[str, float]  # its own, around this curve
    standard_errors: Mapping[str, float]
    steps: Floats  # the change in each parameter that would matter
    at_bound: bool
    support: tuple[float, float]
    axis: Axis  # of the rows that it was fitted to
    notes: Notes
    ends: Sequence[Ends] | None = None  # of the fit's own differences, where new ones take solves
    correlation: Floats | None = None  # that goes with the standard errors
    targets: Sequence[Target] = ()  # what it was fitted to, of every output
    random: RandomEffects | None = None

    def _evaluate(self, x: Any) -> Any:
        curve = self.formula.at(self.values)(x)
        return curve if self.support == Likelihood.support else np.clip(curve, *self.support)

    @property
    def function(self) -> Callable[..., Any]:
        """The fitted curve, for a `Model` to call at x that has been read and checked."""
        curve = self.formula.at(self.values)
        if isinstance(curve, BoundCurve):
            return replace(curve, support=self.support)
        return self._evaluate

    def at(self, values: Floats, x: Floats, axis: Axis) -> Floats:
        """Return the curve at x for other values of the parameters; NaN where it is undefined."""
        return Model(self.formula.at(values), axis).where_defined(x).clip(*self.support)

    def at_each(self, sets: Floats, x: Floats, axis: Axis) -> Floats:
        """Return what `at` does for each row of `sets`, shape (sets, x); NaN where it raises."""
        owner = np.arange(len(sets)).repeat(len(x))
        every = np.tile(x, (len(sets), *[1] * (x.ndim - 1)))
        curves = curves_at(self.formula, self.values, sets, owner, every, axis)
        return curves.reshape(len(sets), len(x)).clip(*self.support)

    def differences(self, x: Floats, axis: Axis) -> list[Difference]:
        """Return finite differences along the independent ways to move the curve at these x."""
        return self.differences_of(lambda values: self.at(values, x, axis))

    def differences_of(self, function: ModelAt) -> list[Difference]:
        if self.ends is not None:
            return [Difference(down, up, function(up) - function(down)) for down, up in self.ends]
        bounds = self.formula.low, self.formula.high
        return independent_differences(function, self.values, self.steps, *bounds)


def cannot_start(formula: Formula, start: Floats) -> ValueError:
    failures = (solver.failure(values) for solver, values in formula.solves(start))
    if formula.solver and (failure := next(filter(None, failures), None)):
        values = ", ".join(f"{n}={v:g}" for n, v in zip(formula.names, start, strict=True))
        error = ValueError(
            f"model: {formula} could not be solved at its starting values, {values}. From "
            f"t0 = {formula.solver.system.t0:g}, it stopped at t = {failure.time:.6g}: "
            f"{failure.reason.rstrip('.')}. Check rhs, p0, y0 and t0."
        )
        error.__cause__ = failure.cause
        return error
    return ValueError(
        f"model: {formula} returns NaN or infinity at its starting values. Check p0, and "
        "that the curve is defined at every x."
    )


def _starts(formula: Formula, targets: Sequence[Target]) -> tuple[list[Floats], bool]:
    """Return the starts, and whether they come from a search, so that no others need be tried."""
    if formula.simulator and formula.names:
        return emulated_starts(formula, targets), True
    if len(targets) > 1:
        return [formula.p0], False
    (target,), design = targets, targets[0].design
    if len(design.reads) > 4 * PILOT_ROWS and formula.names and not formula.solver:
        return [_fit(formula, [target.sampled(PILOT_ROWS)])[0].values], True
    # Where the observations are not values of M, a straight line stands in for them.
    x = target.rows.axis.to_numbers(design.x)
    y = design.along_x(target.deviance.rates, x)
    guesses = formula.starts(x, y, design.along_x(target.deviance.site_weights, np.ones(len(x))))
    return [np.clip(start, formula.low, formula.high) for start in guesses], False


def _optimum(formula: Formula, targets: Sequence[Target], near: Floats | None = None) -> Optimum:
    """Return the best optimum of several starts, or the one that is `near` some parameters."""
    fitter = CurveFitter(formula, targets)
    is_costly = formula.solver and not targets[0].deviance.free

    def reweighted(model: ModelAt, optimum: Optimum | None) -> Optimum | None:
        """Return the optimum that allows for groups, or for a covariance of the errors."""
        if optimum is None or targets[0].rows.ties is None or formula.declaration.roles.random:
            return optimum
        return GeneralisedLeastSquares(model, targets, (formula.low, formula.high)).run(optimum)

    def whole_fit(model: ModelAt, start: Floats) -> Optimum | None:
        return reweighted(model, fitter.best(model, start))

    def fit_from(*starts: Floats) -> Optimum | None:
        if is_costly:
            return SuccessiveLinearisation(fitter, whole_fit).run(starts[0])
        return fitter.best(fitter.model, *starts)

    starts, is_screened = _starts(formula, targets) if near is None else ([near], True)
    if (optimum := fit_from(*starts)) and near is None:
        optimum = best_optimum(optimum, formula, targets, fit_from, is_screened)
    if not is_costly:  # a costly curve's rows were reweighted on its linearisation
        optimum = reweighted(fitter.model, optimum)
    if optimum is None:
        raise cannot_start(formula, starts[0])
    return optimum


def _fit(formula: Formula, targets: Sequence[Target]) -> list[CurveFit]:
    """Return each output's column of the curve that fits them all."""
    optimum = _optimum(formula, targets)
    given = targets
    if targets[0].rows.has_x_errors:
        optimum, slid = orthogonal_regression(
            targets[0], optimum, lambda target, near: _optimum(formula, [target], near)
        )
        targets = [slid]
    if formula.simulator:
        optimum = with_emulators_error(optimum, formula, targets)
    random = None
    if (kinds := formula.declaration.roles.random) and targets[0].rows.groups is not None:
        random = LindstromBates(targets).run(kinds, optimum.values, optimum.steps)
        optimum = random.applied_to(optimum, formula)
    first = targets[0].deviance
    size = len(formula.names)
    names = [*formula.names, *first.free]
    values = dict(zip(names, optimum.values.tolist(), strict=True))
    fitted = [target.model(optimum.values[:size]) for target in targets]
    for kept in [optimum.values[:size], *itertools.chain(*optimum.ends or ())]:
        for solver, own in formula.solves(kept):
            solver.keep([own])
    notes = estimate_notes(optimum, values, size, given)
    if formula.simulator:  # its bounds are the runs', of which it has more to say
        notes = [note for note in notes if note.code != "curve_at_bound"]
        notes += formula.simulator.notes_on(given[0].rows, {n: values[n] for n in formula.names})
    scatters = {
        indexed(name, target.name) if len(targets) > 1 else name: value
        for target in targets
        for name, value in target.sampled(_SCATTER_ROWS).likelihood_params(optimum.values).items()
    }
    return [
        CurveFit(
            formula=target.formula.with_signs_of(optimum.values[:size]),
            values=optimum.values[:size],
            component_params=first.pinned | {name: values[name] for name in first.free},
            likelihood_params=scatters,
            standard_errors=dict(zip(names, optimum.standard_errors.tolist(), strict=True)),
            steps=optimum.steps[:size],
            at_bound=bool(optimum.at_bound.any()),
            support=support_of_f(target.likelihood, target.rows),
            axis=target.rows.axis,
            notes=(*notes, *cut_off_notes(curve, target)),
            ends=optimum.ends,
            correlation=optimum.correlation,
            targets=[replace(target) for target in targets],  # without their caches
            random=random,
        )
        for target, curve in zip(targets, fitted, strict=True)
    ]


def fit_curves(
    model: Declaration | Formula, cells: Cells, specs: Mapping[str, OutputSpec]
) -> list[CurveFit]:
    """Return, for each output, its column of the curve that fits them all."""
    names = list(cells)
    formula = model
    if not isinstance(formula, Formula):
        x = [rows.distinct_inputs() for rows in cells.values()]
        formula = Formula.of(formula, cells[names[0]].axis, np.concatenate(x))
    for name in names:  # an emulator refuses inputs and outputs that are not its own
        formula.own_error(formula.p0, cells[name].axis, name)
    targets = []
    for index, (name, rows) in enumerate(cells.items()):
        column = formula if name == PLAIN else formula.for_output(names, index)
        spec = specs[name]
        targets.append(Target(column, rows, spec.likelihood, spec.transform, spec.model_pins, name))
    return _fit(formula, targets)
