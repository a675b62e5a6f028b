"""Fit a formula's parameters, and those of a component, to the training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tgp_widgets._notes import Note, Notes
from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.arguments.pairing import support_of_f
from tgp_widgets.engine.curves.calling import Model, call_for_numbers
from tgp_widgets.engine.curves.formula import Formula
from tgp_widgets.engine.curves.maximum_likelihood import ModelFit
from tgp_widgets.engine.curves.notes import estimate_notes
from tgp_widgets.engine.curves.tied_fit import TiedFit
from tgp_widgets.engine.model.design import design_of
from tgp_widgets.engine.model.likelihoods import Likelihood
from tgp_widgets.engine.model.transforms import Bijector, read_transform
from tgp_widgets.engine.numerics.finite_differences import Difference, independent_differences
from tgp_widgets.engine.numerics.tensors import seeded_sample

_PILOT_ROWS = 2_500  # of very many, on which the starts are tried


@dataclass(frozen=True, eq=False)
class CurveFit:
    formula: Formula
    values: Floats  # of the formula's parameters
    component_params: Mapping[str, float]
    standard_errors: Mapping[str, float]
    steps: Floats  # the change in each parameter that would matter
    at_bound: bool
    support: tuple[float, float]
    axis: Axis  # of the rows that it was fitted to
    notes: Notes

    def evaluate(self, x: Any) -> Any:
        """For the engine, whose x needs no reading."""
        found = self.formula.function(x, *self.values)
        return found if self.support == Likelihood.support else np.clip(found, *self.support)

    def at(self, values: Floats, x: Floats, axis: Axis) -> Floats:
        """With other values of the parameters; NaN where the curve is not defined."""
        return Model(self.formula.at(values), axis).where_defined(x).clip(*self.support)

    def differences(self, x: Floats, axis: Axis) -> list[Difference]:
        """Along the independent ways in which the parameters can move the curve at these x."""
        bounds = self.formula.low, self.formula.high
        return independent_differences(
            lambda v: self.at(v, x, axis), self.values, self.steps, *bounds
        )


def fit_curve(
    formula: Formula,
    rows: Observations,
    likelihood: Likelihood,
    pins: Mapping[str, float],
    transform: Bijector | None = None,
) -> CurveFit:
    """Groups deviate through the transform; None is the likelihood's usual one."""
    design = design_of(rows)

    def model(values: Floats) -> Floats:
        return call_for_numbers(formula.at(values), design.x, rows.axis, "model")

    fitter = ModelFit(model, rows, design, likelihood, pins)
    if len(design.reads) > 4 * _PILOT_ROWS and formula.names:
        pilot = rows.take(rows.order()[seeded_sample(len(rows), _PILOT_ROWS)])
        guesses: Sequence[Any] = [
            fit_curve(formula, replace(pilot, ties=None), likelihood, pins).values
        ]
    else:
        # Where the observations are not values of M, a straight line stands in for them.
        x = rows.axis.to_numbers(design.x)
        guesses = formula.starts(x, design.along_x(fitter.rates, x))
    starts = [np.clip(start, formula.low, formula.high) for start in guesses]
    found = fitter.run(starts, formula.low, formula.high, may_be_noisy=formula.is_users)
    if found is None:
        raise ValueError(
            f"model: {formula} returns NaN or infinity at its starting values. Check p0, and "
            "that the curve is defined at every x."
        )

    if rows.ties is not None:
        transform = transform or read_transform(likelihood.default_transform, None)
        bounds = formula.low, formula.high
        tied = TiedFit(lambda v: model(v)[design.of_row], rows, likelihood, transform, pins, bounds)
        found = tied.run(found)

    size, names = len(formula.names), [*formula.names, *fitter.free]
    values = dict(zip(names, found.values.tolist(), strict=True))
    support, fitted = support_of_f(likelihood, rows), model(found.values[:size])
    notes = estimate_notes(found, values, size, len(design.reads), rows)
    if (fitted != fitted.clip(*support)).any():
        text = (
            f"The fitted curve leaves the range of a {likelihood.name} mean, and is cut off at its "
            "limit there."
        )
        notes.append(Note("curve_cut_off", text))
    return CurveFit(
        formula=formula,
        values=found.values[:size],
        component_params=fitter.pinned | {name: values[name] for name in fitter.free},
        standard_errors=dict(zip(names, found.standard_errors.tolist(), strict=True)),
        steps=found.steps[:size],
        at_bound=bool(found.at_bound.any()),
        support=support,
        axis=rows.axis,
        notes=tuple(notes),
    )
