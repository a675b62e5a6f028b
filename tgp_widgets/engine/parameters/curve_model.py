"""A fitted curve as a function of its parameters, at the sites of one output or of several."""

from functools import cached_property

import numpy as np

from tgp_widgets._memo import kept
from tgp_widgets._types import Floats
from tgp_widgets.engine.curves.jacobian import Jacobian
from tgp_widgets.engine.curves.vectorised import takes_arrays
from tgp_widgets.engine.inference.evidence import CompressedEvidence
from tgp_widgets.engine.inference.latent import NumericalFailure
from tgp_widgets.engine.model.corrections import outside_range
from tgp_widgets.engine.model.likelihoods import Totals
from tgp_widgets.engine.numerics.tensors import array, runs
from tgp_widgets.engine.parameters.conditional import CurveLikelihoods, Hyperparameters
from tgp_widgets.engine.parameters.distribution import ParameterPrior
from tgp_widgets.engine.parameters.tangent import Differencer, Tangent
from tgp_widgets.engine.posterior.mixture import Posterior
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.problem.sites import Sites
from tgp_widgets.engine.problem.stacked import AnyProblem

_SHARED_SOLVES = 256
_DEAR_ENTRIES = 10_000  # of an emulator's kernel, for one curve


def jacobian_of(problem: AnyProblem) -> Jacobian:
    if problem.jacobian is None:
        raise ValueError(
            "This model has no parameters to estimate. Give model=tgp.Curve(function, p0), or one "
            "of tgp.models, and not one that was already fitted."
        )
    return problem.jacobian


def _sites_for(posterior: Posterior[AnyProblem]) -> Sites:
    """Return the sites to work on.

    Many rows are compressed once, as finely as most sets of hyperparameters need.
    """
    if not posterior.problem.is_compressed:
        return posterior.problem.sites
    evidence = CompressedEvidence(posterior.problem.with_curve_term())
    heavy = posterior.members[: 1 + int(np.searchsorted(np.cumsum(posterior.weights), 0.9))]
    return max((evidence.choose(member.values)[0] for member in heavy), key=len)


class OutputCurve:
    """One output's M at its sites, as a function of the curve's parameters."""

    def __init__(self, problem: Problem, sites: Sites) -> None:
        self.problem = problem
        self.sites = sites
        self._fit = jacobian_of(problem).curve
        # On a limit of the transform, r would be infinite.
        low = problem.transform.low
        high = problem.transform.high
        model = sites.model
        above, below = (np.min(d, where=d > 0, initial=1.0) for d in (model - low, high - model))
        self._limits = (
            low + max(1e-9 * above, 4 * np.spacing(abs(low)), 1e-240) if np.isfinite(low) else low,
            high - max(1e-9 * below, 4 * np.spacing(abs(high))) if np.isfinite(high) else high,
        )

    def _raw(self, sets: Floats) -> Floats:
        curves = self._fit.at_each(sets, array(self.sites.x), self.problem.rows.axis)
        return curves.clip(*self.problem.model.guard)

    @cached_property
    def _compressed(self) -> Floats | float:
        """The change that compression made to M at its sites."""
        if self.sites is self.problem.sites:
            return 0.0
        return self.sites.model - self._raw(self._fit.values[None])[0]

    def __call__(self, sets: Floats) -> Floats:
        """Return M for each row of parameters, shape (sets, sites)."""
        if (sets == self._fit.values).all():
            return np.tile(self.sites.model.clip(*self._limits), (len(sets), 1))
        curves = self._raw(sets)
        is_outside = outside_range(self.problem.transform, curves)
        return np.where(is_outside, np.nan, curves + self._compressed).clip(*self._limits)

    def weights(self, curve: Floats) -> Floats:
        """Return roughly one over the noise at each site."""
        problem, pooled = self.problem, self.sites.pooled
        if not problem.design.observes_f:
            return np.ones(len(curve))
        sizes = array(pooled.weights) if isinstance(pooled, Totals) else 1.0
        variance = problem.likelihood.unit_variance(curve)
        if problem.likelihood.has_noise and not (problem.noise.is_given and np.ndim(sizes)):
            variance = variance * problem.scales.residual_size**2
        least = 1e-6 * variance.mean() if problem.likelihood.is_discrete else 0.0
        return np.sqrt(sizes / np.maximum(variance, max(least, 1e-200)))


class JointModel:
    """A curve's parameters and the discrepancy together. Its curve is the outputs', end to end."""

    def __init__(self, posterior: Posterior[AnyProblem], known: Hyperparameters) -> None:
        self._problem = posterior.problem
        self.hyperparameters = known
        self._jacobian = jacobian_of(self._problem)
        self._sites = _sites_for(posterior)
        self.outputs = list(map(OutputCurve, self._problem.outputs.values(), self._sites.parts))
        formula = self._jacobian.curve.formula
        self.parameter_prior = ParameterPrior(
            formula.names, formula.low, formula.high, formula.priors
        )

    def around(self, tangent: Tangent) -> CurveLikelihoods:
        return CurveLikelihoods(self._problem, self._sites, tangent, self.hyperparameters.free)

    @property
    def is_costly(self) -> bool:
        """Whether each curve runs a solver or reads very many runs, so that few should be made."""
        formula = self._jacobian.curve.formula
        runs = len(formula.simulator.points) if formula.simulator else 0
        return formula.solver is not None or runs * len(self._sites) > _DEAR_ENTRIES

    def curves(self, sets: Floats) -> Floats:
        """Return the curve at each row of parameters, with NaN in it if they are impossible."""
        # The outputs share an ODE's solves, of which only the last few are kept.
        length = 1 if self._solves_singly else _SHARED_SOLVES if self.is_costly else len(sets)
        parts = [sets[run] for run in runs(len(sets), length)]
        return np.vstack([np.hstack([output(part) for output in self.outputs]) for part in parts])

    def curve(self, values: Floats) -> Floats:
        return np.concatenate([output(values[None])[0] for output in self.outputs])

    @cached_property
    def _solves_singly(self) -> bool:
        fit, first = self._jacobian.curve, self.outputs[0]
        at = array(first.sites.x), first.problem.rows.axis
        return self.is_costly and not takes_arrays(fit.formula, fit.values, *at)

    def split(self, curve: Floats) -> list[Floats]:
        return np.split(curve, np.cumsum([len(output.sites) for output in self.outputs])[:-1])

    def _weights(self, curve: Floats) -> Floats:
        return np.concatenate(list(map(OutputCurve.weights, self.outputs, self.split(curve))))

    def tangent(self, values: Floats) -> Tangent | None:
        """Return the curve linearised at these parameters, or None if it has no slope there."""
        fit, differences = self._jacobian.curve, self._jacobian.differences
        about_fit = self.parameter_prior, fit.values, fit.steps, differences
        return Differencer(self.curve, self._weights, *about_fit).at(values)

    @property
    def fitted(self) -> Tangent:
        """The curve, linearised at the best fit under M alone."""
        known: dict[object, Tangent | None] = kept(self._problem, "tangents", dict)
        if (key := tuple(len(output.sites) for output in self.outputs)) not in known:
            known[key] = self.tangent(self._jacobian.curve.values)
        if (tangent := known[key]) is None:
            raise NumericalFailure("The fitted curve is not finite at every x.")
        return tangent
