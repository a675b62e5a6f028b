"""The joint model of one problem whose model is a fitted curve."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from tgp_widgets._memo import kept
from tgp_widgets._notes import Note, codes
from tgp_widgets._types import Floats
from tgp_widgets.engine.arguments.methods import read_methods
from tgp_widgets.engine.arguments.pins import model_pins
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.curves.jacobian import Jacobian
from tgp_widgets.engine.curves.maximum_likelihood import COMPONENT_BOUNDS
from tgp_widgets.engine.inference.evidence import CompressedEvidence, evidence_of
from tgp_widgets.engine.inference.latent import NumericalFailure
from tgp_widgets.engine.model.corrections import outside_range
from tgp_widgets.engine.model.likelihoods import Totals
from tgp_widgets.engine.model.parameters import Parameter
from tgp_widgets.engine.numerics.tensors import array, recording
from tgp_widgets.engine.parameters.beliefs import Beliefs
from tgp_widgets.engine.parameters.distribution import ParameterPosterior
from tgp_widgets.engine.parameters.joint_model import Hyperparameters, JointModel
from tgp_widgets.engine.parameters.members import ProblemMembers
from tgp_widgets.engine.parameters.mixing import parameter_posterior
from tgp_widgets.engine.parameters.tangent import Differencer, Tangent
from tgp_widgets.engine.posterior.mixture import Posterior
from tgp_widgets.engine.problem.sites import Sites

_AS_KNOWN = Note(
    "parameters_not_averaged",
    "The parameters' intervals take the estimated hyperparameters as known, so they may be much "
    "too narrow. hyperparameters='average' allows for those.",
)


def _sites(posterior: Posterior) -> Sites:
    """Many rows are compressed once, as finely as most of the members need."""
    problem = posterior.problem
    evidence = problem.compressor and evidence_of(problem.with_term(problem.curve_term()))
    if not isinstance(evidence, CompressedEvidence):
        return problem.sites
    heavy = posterior.members[: 1 + int(np.searchsorted(np.cumsum(posterior.weights), 0.9))]
    return max((evidence.choose(member.values)[0] for member in heavy), key=len)


def _hyperparameters(posterior: Posterior, free: list[Parameter]) -> Hyperparameters:
    values = {**posterior.values, **posterior.problem.component_params}
    members = [values | {n: float(v) for n, v in m.values.items()} for m in posterior.members]
    evidences = np.array([member.log_evidence for member in posterior.members])
    return Hyperparameters(free, values, members, posterior.weights, evidences)


class ProblemModel(JointModel):
    def __init__(self, posterior: Posterior, free: list[Parameter]) -> None:
        self._problem = problem = posterior.problem
        self._jacobian = cast(Jacobian, problem.jacobian)
        formula, self._sites = self._jacobian.curve.formula, _sites(posterior)
        self.beliefs = Beliefs(formula.names, formula.low, formula.high, formula.priors)
        self.hyperparameters, self._x = _hyperparameters(posterior, free), array(self._sites.x)
        # On a limit of the transform, r would be infinite.
        low, high, model = problem.transform.low, problem.transform.high, self._sites.model
        above, below = (np.min(d, where=d > 0, initial=1.0) for d in (model - low, high - model))
        self._limits = (
            low + max(1e-9 * above, 4 * np.spacing(abs(low)), 1e-240) if np.isfinite(low) else low,
            high - max(1e-9 * below, 4 * np.spacing(abs(high))) if np.isfinite(high) else high,
        )

    @property
    def is_costly(self) -> bool:
        return self._jacobian.curve.formula.solver is not None

    def _raw(self, values: Floats) -> Floats:
        try:
            found = self._jacobian.curve.at(values, self._x, self._problem.rows.axis)
        except ValueError:  # the user's function need not accept parameters this far out
            return np.full(len(self._x), np.nan)
        return found.clip(*self._problem.model.guard)

    @cached_property
    def _compressed(self) -> Floats | float:
        """What compression changed of M at its sites."""
        if self._sites is self._problem.sites:
            return 0.0
        return self._sites.model - self._raw(self._jacobian.curve.values)

    def curve(self, values: Floats) -> Floats:
        is_fitted = (values == self._jacobian.curve.values).all()
        found = self._sites.model if is_fitted else self._raw(values)
        if not is_fitted:
            is_outside = outside_range(self._problem.transform, found)
            found = np.where(is_outside, np.nan, found + self._compressed)
        return found.clip(*self._limits)

    def _weights(self, curve: Floats) -> Floats:
        problem, pooled = self._problem, self._sites.pooled
        if not problem.design.observes_f:
            return np.ones(len(curve))
        sizes = array(pooled.weights) if isinstance(pooled, Totals) else 1.0
        variance = problem.likelihood.unit_variance(curve)
        least = 1e-6 * variance.mean() if problem.likelihood.is_discrete else 1e-200
        return np.sqrt(sizes / np.maximum(variance, max(least, 1e-200)))

    def tangent(self, values: Floats) -> Tangent | None:
        fit, differences = self._jacobian.curve, self._jacobian.differences
        return Differencer(
            self.curve, self._weights, self.beliefs, fit.values, fit.steps, differences
        ).at(values)

    @property
    def fitted(self) -> Tangent:
        known: dict[int, Tangent | None] = kept(self._problem, "tangents", dict)
        if len(self._sites) not in known:
            known[len(self._sites)] = self.tangent(self._jacobian.curve.values)
        if (found := known[len(self._sites)]) is None:
            raise NumericalFailure("The fitted curve is not finite at every x.")
        return found

    def around(self, tangent: Tangent) -> ProblemMembers:
        return ProblemMembers(self._problem, self._sites, tangent, self.hyperparameters.free)


def _component_parameters(arguments: Arguments, posterior: Posterior) -> list[Parameter]:
    """The fit holds them, but the curve's parameters are no better known than they are."""
    problem = posterior.problem
    pins, starts = model_pins(arguments, problem.rows), problem.rows.own_parameters
    low, high = COMPONENT_BOUNDS
    return [
        Parameter(name, "other", starts[name] * low, starts[name] * high, (value,))
        for name, value in problem.component_params.items()
        if name not in pins
    ]


def parameters_of(
    arguments: Arguments,
    pins: Mapping[str, float],
    posterior: Posterior,
    *,
    is_preview: bool,
    is_linear: bool,
) -> ParameterPosterior:
    """It averages wherever the fit did, or left that out only as it would not widen the band."""
    problem = posterior.problem
    if problem.jacobian is None:
        raise ValueError(
            "This model has no parameters to estimate. Give model=tgp.Curve(function, p0), or one "
            "of tgp.models, and not one that was already fitted."
        )
    estimated = [p for name, p in problem.parameters.items() if name not in pins]
    is_held = read_methods(arguments)[0] == "optimize" or "not_averaged" in codes(posterior.notes)
    free = [*([] if is_held else estimated), *_component_parameters(arguments, posterior)]
    with recording():
        found = parameter_posterior(ProblemModel(posterior, [] if is_preview else free), is_linear)
    return replace(found, notes=found.notes + (_AS_KNOWN,) * bool(is_held and estimated))
