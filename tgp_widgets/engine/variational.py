"""Full-rank Gaussian variational inference, by natural gradients run to convergence.

The best Gaussian is the prior times one Gaussian factor exp(shiftᵀr - rᵀ·precision·r/2) for
each site, over the values of r that it reads. Those factors describe the data and hardly depend
on the hyperparameters, so they are the state that is carried from one evaluation to the next.
"""

import copy
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from tgp_widgets.engine.corrections import Prior
from tgp_widgets.engine.factors import (
    Approximation,
    Factors,
    Scored,
    extrapolate,
    symmetric_divergence,
    times,
)
from tgp_widgets.engine.inducing import MAX_INDUCING, Basis, spread_out
from tgp_widgets.engine.inference import ROUNDING, Latent, NumericalFailure, solve_lower
from tgp_widgets.engine.likelihoods import Gaussian, StudentT
from tgp_widgets.engine.problem import Problem
from tgp_widgets.engine.quadrature import normal_rule
from tgp_widgets.engine.tensors import Values, array, recording

MAX_STEPS = 1_000
_MEMORY = 4
_FIRST_INDUCING = 24
_MISSED_NATS = 0.01
_TOO_FINE = (
    f"The discrepancy has finer detail than {MAX_INDUCING:,} inducing points can follow, so it is "
    "smoothed and the noise may be overstated. The identity transform has no such limit."
)


@dataclass(frozen=True, eq=False)
class VariationalLatent(Latent):
    anchor_root: Tensor
    precision_root: Tensor
    weights: Tensor

    def _condition(self, cross: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = solve_lower(self.anchor_root, cross)
        return self.weights @ features, features, solve_lower(self.precision_root, features)


class _Objective:
    """The ELBO at fixed hyperparameters."""

    def __init__(self, problem: Problem, values: Values, inducing: Tensor) -> None:
        sites, reads = problem.sites, torch.from_numpy(problem.design.reads)
        self.problem, self.values, self.pooled = problem, values, sites.pooled
        prior = problem.prior(values, sites.x, sites.model)
        self.basis = Basis.build(problem.kernel, values, inducing, sites.x, prior.variance)
        self.prior: Prior = prior.take(reads)
        self.features, self.missed = self.basis.features[reads], self.basis.missed[reads]
        self.nodes, self.weights = normal_rule(reads.shape[1])

    def gaussian(self, factors: Factors) -> Approximation | None:
        features, centre = self.features, self.prior.mean
        flat = features.flatten(0, 1)
        identity = torch.eye(flat.shape[1], dtype=torch.float64)
        root, failed = torch.linalg.cholesky_ex(
            identity + flat.T @ (factors.precision @ features).flatten(0, 1)
        )
        if failed:
            return None
        pull = flat.T @ (factors.shift - times(factors.precision, centre)).flatten()
        weights = torch.cholesky_solve(pull[:, None], root)[:, 0]
        spread = solve_lower(root, flat.T).T.reshape(features.shape)
        covariance = spread @ spread.mT
        # tr(P⁻¹) - rank equals -Σ tr(precision·covariance).
        divergence = (weights @ weights - (factors.precision * covariance).sum()) / 2
        divergence = divergence + root.diagonal().log().sum()
        covariance = covariance + self.missed.diag_embed()
        return Approximation(
            factors, root, weights, centre + features @ weights, covariance, divergence
        )

    def expected(self, mean: Tensor, covariance: Tensor) -> Tensor:
        if mean.shape[1] == 1:
            root = covariance.clamp_min(1e-200).sqrt()
        else:
            # A site may read one x twice, which makes its covariance singular.
            jitter = 1e-9 * covariance.diagonal(dim1=1, dim2=2) + 1e-200
            root, failed = torch.linalg.cholesky_ex(covariance + jitter.diag_embed())
            root = root + math.nan if failed.any() else root
        r = mean + (root @ self.nodes.T).permute(2, 0, 1)
        predictor = self.problem.design.predictor(self.prior.f(r), self.problem.component_params)
        return self.weights @ self.pooled.log_likelihood(predictor, self.values)

    def natural_target(self, mean: Tensor, covariance: Tensor) -> tuple[float, Factors]:
        """The expected log likelihood, and the factors that a full natural step would give."""
        with recording():
            moments = [moment.detach().clone().requires_grad_() for moment in (mean, covariance)]
            expected = self.expected(*moments)
            slope, curvature = torch.autograd.grad(expected, moments)
        precision = -(curvature + curvature.mT)
        return float(expected.detach()), Factors(precision, slope + times(precision, mean))

    def narrow_start(self) -> Factors:
        """As sharp as the data are, but centred on M: a wide start overflows under exp."""
        centre = torch.zeros_like(self.prior.mean)
        _, target = self.natural_target(centre, (1e-6 * self.prior.variance).diag_embed())
        values, vectors = torch.linalg.eigh(target.precision.nan_to_num())
        return Factors(vectors * values.abs()[:, None] @ vectors.mT, centre)

    def gaussian_start(self) -> Factors:
        """From M, heavy tails can take a real discrepancy for a run of outliers."""
        stand_in = copy.copy(self)
        stand_in.pooled = Gaussian().pool(self.problem.rows, self.problem.design.of_row)
        return stand_in.maximise(None, 1e-6)[0].q.factors

    def score(self, factors: Factors) -> Scored | None:
        q = self.gaussian(factors)
        if q is None:
            return None
        expected, target = self.natural_target(q.mean, q.covariance)
        elbo = expected - float(q.divergence)
        return Scored(elbo, q, target) if math.isfinite(elbo + float(target.shift.sum())) else None

    def _leap(self, visited: list[Scored], step: float) -> Scored | None:
        here, guess = visited[-1], extrapolate(visited, step)
        for reach in (1.0, 0.3):
            trial = self.score(here.q.factors.towards(guess, reach))
            if trial is not None and trial.elbo > here.elbo:
                return trial
        return None

    def maximise(self, start: Factors | None, tolerance: float) -> tuple[Scored, bool]:
        """Until one more full step would gain less than `tolerance` nats."""
        here = (start and self.score(start)) or self.score(self.narrow_start())
        if here is None:
            raise NumericalFailure(
                "The likelihood overflows at these hyperparameters. Try a smaller amplitude: "
                "under a transform it is not in the units of y."
            )
        step, visited = 1.0, [here]
        # Very precise data magnify the last digit of h⁻¹(M) + r.
        magnified = float((here.q.factors.sharpness.sqrt() * (1 + self.prior.base.abs())).sum())
        for count in range(MAX_STEPS):
            rounding = 1e-12 * (abs(here.elbo) + len(here.q.mean)) + 1e-15 * magnified
            if count > 2 and len(visited) > 1:
                leap = self._leap(visited, step)
                visited = [*visited[-_MEMORY:], leap] if leap else [here]
                previous, here = here, visited[-1]
                if here.elbo - previous.elbo > tolerance + rounding:
                    continue
            trial = self.score(here.q.factors.towards(here.target, step))
            if trial is not None:
                slope = symmetric_divergence(here.q, trial.q) / step**2
                if trial.elbo - here.elbo >= 0.2 * step * slope - rounding:
                    if slope < tolerance + rounding:
                        return trial, True
                    here, visited = trial, [*visited[-_MEMORY:], trial]
                    step = min(1.0, 1.5 * step)
                    continue
                if step * slope < 1e3 * rounding:
                    return here, slope < max(1e-4, tolerance)
            step /= 2
        return here, False


class VariationalEvidence:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._candidates = problem.sites.x[spread_out(array(problem.sites.x))]
        self._inducing = _FIRST_INDUCING
        self._factors: Factors | None = None

    @torch.no_grad()
    def _converge(
        self, values: Values, tolerance: float
    ) -> tuple[_Objective, float, Approximation, bool]:
        """Adds inducing points until the variance they miss costs next to nothing."""
        fixed = {name: value.detach() for name, value in values.items()}
        while True:
            objective = _Objective(self._problem, fixed, self._candidates[: self._inducing])
            exhausted = self._inducing >= len(self._candidates)
            factors = self._factors or objective.narrow_start()
            if exhausted or _missed_nats(objective, factors) < _MISSED_NATS:
                best, converged = objective.maximise(factors, tolerance)
                if self._factors is None and isinstance(self._problem.likelihood, StudentT):
                    rival = objective.maximise(objective.gaussian_start(), tolerance)
                    best, converged = (
                        rival if rival[0].elbo > best.elbo + 1e-6 else (best, converged)
                    )
                elbo, q = best.elbo, best.q
                self._factors = q.factors if converged else None
                if exhausted or _missed_nats(objective, q.factors) < _MISSED_NATS:
                    return objective, elbo, q, converged
            self._inducing += self._inducing // 2

    def __call__(self, values: Values) -> Tensor:
        _, elbo, q, _ = self._converge(values, 1e-5 if self._problem.rows.component else 1e-10)
        if not any(value.requires_grad for value in values.values()):
            return q.mean.new_tensor(elbo)
        # At the optimum, the factors' own dependence on the hyperparameters has no effect.
        objective = _Objective(self._problem, values, self._candidates[: self._inducing])
        traced = objective.gaussian(q.factors)
        if traced is None:
            raise NumericalFailure("The variational posterior is degenerate.")
        return objective.expected(traced.mean, traced.covariance) - traced.divergence

    def latent(self, values: Values) -> VariationalLatent:
        self._inducing, self._factors = _FIRST_INDUCING, None
        objective, elbo, q, converged = self._converge(
            values, 1e-8 if self._problem.rows.component else 1e-10
        )
        notes = []
        if not converged:
            notes.append(
                "Variational inference did not converge, so the bands and δ are not reliable. "
                "Try a smaller amplitude, a larger noise, or another transform."
            )
        if _missed_nats(objective, q.factors) > 0.01 * len(q.mean):
            notes.append(_TOO_FINE if len(self._problem.sites.x) > MAX_INDUCING else ROUNDING)
        basis = objective.basis
        return VariationalLatent(
            self._problem.kernel,
            values,
            basis.anchors,
            elbo,
            tuple(notes),
            basis.root,
            q.root,
            q.weights,
        )


def _missed_nats(objective: _Objective, factors: Factors) -> float:
    return float((factors.sharpness * objective.missed).sum()) / 2
