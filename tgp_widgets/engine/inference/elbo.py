"""The ELBO at fixed hyperparameters, and natural gradients run to its maximum.

The best Gaussian is the prior times one Gaussian factor for each site, over the values of r that
it reads. Those factors describe the data and hardly depend on the hyperparameters, so they are
the state that is carried from one evaluation to the next.
"""

import copy
import math

import torch
from torch import Tensor

from tgp_widgets.engine.inference.factors import (
    Approximation,
    Factors,
    Scored,
    extrapolate,
    symmetric_kl,
    times,
)
from tgp_widgets.engine.inference.inducing import Basis
from tgp_widgets.engine.inference.latent import NumericalFailure
from tgp_widgets.engine.model.corrections import Prior
from tgp_widgets.engine.model.design import Design
from tgp_widgets.engine.model.likelihoods import LIKELIHOODS
from tgp_widgets.engine.numerics.progress import checkpoint
from tgp_widgets.engine.numerics.quadrature import normal_rule
from tgp_widgets.engine.numerics.tensors import Values, recording
from tgp_widgets.engine.numerics.triangular import inner_products, solve_lower, solve_transposed
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.problem.sites import Sites

MAX_STEPS = 1_000
LOOSE_NATS = 0.005  # a tolerance that will do for one member of a mixture
_PATIENCE = 5
_MEMORY = 4


class Expectation:
    """The expected log likelihood, given Gaussian marginals of r at the sites."""

    def __init__(
        self, problem: Problem, sites: Sites, values: Values, design: Design | None = None
    ) -> None:
        self.design = design or problem.design
        self.problem, self.values, self.pooled = problem, values, sites.pooled
        self.reads = torch.arange(len(sites))[:, None] if sites.reads is None else sites.reads
        # With the sites innermost in memory, the work on each node is vectorised.
        self.prior: Prior = problem.prior(values, sites.x, sites.model).take(
            self.reads.T.contiguous().T
        )
        self.nodes, self.weights = normal_rule(*self.reads.shape)

    def log_likelihood(self, r: Tensor) -> Tensor:
        """r has shape (..., sites, inputs)."""
        predictor = self.design.predictor(self.prior.f(r), self.problem.component_params)
        return self.pooled.log_likelihood(predictor, self.values)

    def spread(self, covariance: Tensor) -> tuple[Tensor, Tensor]:
        """A root of each covariance, and the offsets of the nodes: (nodes, sites, inputs)."""
        if covariance.shape[1] == 1:
            cholesky = covariance.clamp_min(1e-200).sqrt()
            return cholesky, self.nodes[:, None] * cholesky[:, 0]
        # A site may read one x twice, which makes its covariance singular.
        jitter = 1e-9 * covariance.diagonal(dim1=1, dim2=2) + 1e-200
        cholesky, failed = torch.linalg.cholesky_ex(covariance + jitter.diag_embed())
        cholesky = cholesky + math.nan if failed.any() else cholesky
        return cholesky, (self.nodes @ cholesky.permute(2, 1, 0).flatten(1)).unflatten(
            1, (-1, len(cholesky))
        ).mT

    def expected(self, mean: Tensor, covariance: Tensor) -> Tensor:
        return self.weights @ self.log_likelihood(mean + self.spread(covariance)[1])

    def natural_target(self, mean: Tensor, covariance: Tensor) -> tuple[float, Factors]:
        """The expected log likelihood, and the factors that a full natural step would give."""
        cholesky, offsets = self.spread(covariance.detach())
        with recording():
            r = (offsets + mean.detach().T.contiguous().T).requires_grad_()
            expected = self.weights @ self.log_likelihood(r)
            (slopes,) = torch.autograd.grad(expected, r)
        along_cholesky = (
            (self.nodes.T @ slopes.mT.flatten(1)).unflatten(1, (-1, len(cholesky))).permute(2, 1, 0)
        )
        if cholesky.shape[1] == 1:
            precision = -along_cholesky / cholesky
        else:
            # The derivative of a Cholesky factor, by hand: autograd's is several times slower.
            inner = (cholesky.mT @ along_cholesky).tril()
            inner = inner + inner.tril(-1).mT
            precision = -solve_transposed(cholesky, solve_transposed(cholesky, inner).mT)
        return float(expected.detach()), Factors(precision, slopes.sum(0) + times(precision, mean))

    def narrow_start(self) -> Factors:
        """As sharp as the data are, but centred on M: a wide start overflows under exp."""
        centre = torch.zeros_like(self.prior.mean)
        _, target = self.natural_target(centre, (1e-6 * self.prior.variance).diag_embed())
        if centre.shape[1] == 1:
            return Factors(target.precision.nan_to_num().abs(), centre)
        values, vectors = torch.linalg.eigh(target.precision.nan_to_num())
        return Factors(vectors * values.abs()[:, None] @ vectors.mT, centre)


class Objective:
    def __init__(self, data: Expectation, basis: Basis) -> None:
        self.data, self.basis = data, basis
        self.features, self.residual_variance = (
            basis.features[data.reads],
            basis.residual_variance[data.reads],
        )
        self._identity = torch.eye(len(basis.inducing_points), dtype=torch.float64)

    def trace_term(self, factors: Factors) -> float:
        return float((factors.precision_diagonal * self.residual_variance.detach()).sum()) / 2

    def gaussian(self, factors: Factors) -> Approximation | None:
        features, centre = self.features, self.data.prior.mean
        flat, is_scalar = features.flatten(0, 1), features.shape[1] == 1
        weighted = factors.precision * features if is_scalar else factors.precision @ features
        precision = self._identity + inner_products(flat, weighted.flatten(0, 1))
        cholesky, failed = torch.linalg.cholesky_ex(precision)
        if failed:
            return None
        pull = flat.T @ (factors.shift - times(factors.precision, centre)).flatten()
        weights = torch.cholesky_solve(pull[:, None], cholesky)[:, 0]
        spread = solve_lower(cholesky, flat.T).T.reshape(features.shape)
        covariance = spread.square().sum(2, keepdim=True) if is_scalar else spread @ spread.mT
        # tr(P⁻¹) - rank equals -Σ tr(precision·covariance).
        kl = (weights @ weights - (factors.precision * covariance).sum()) / 2
        kl = kl + cholesky.diagonal().log().sum()
        covariance = covariance + self.residual_variance.diag_embed()
        mean = centre + (flat @ weights).view_as(centre)
        return Approximation(factors, cholesky, weights, mean, covariance, kl)

    def gaussian_start(self) -> Factors:
        """From M, heavy tails can take a real discrepancy for a run of outliers."""
        stand_in, problem = copy.copy(self.data), self.data.problem
        stand_in.pooled = LIKELIHOODS["gaussian"].pool(problem.weighted_rows, problem.design.of_row)
        return Objective(stand_in, self.basis).maximise(None, 1e-6)[0].q.factors

    def score(self, factors: Factors) -> Scored | None:
        checkpoint()
        q = self.gaussian(factors)
        if q is None:
            return None
        expected, target = self.data.natural_target(q.mean, q.covariance)
        elbo = expected - float(q.kl)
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
        here = (start and self.score(start)) or self.score(self.data.narrow_start())
        if here is None:
            raise NumericalFailure(
                "The likelihood overflows at these hyperparameters. Try a smaller amplitude: "
                "under a transform it is not in the units of y."
            )
        step, visited = 1.0, [here]
        # Very precise data magnify the last digit of h⁻¹(M) + r.
        magnified = float(
            (here.q.factors.precision_diagonal.sqrt() * (1 + self.data.prior.base.abs())).sum()
        )
        heights = [-math.inf] * _PATIENCE
        for count in range(MAX_STEPS):
            if here.elbo > heights[-1]:
                heights.append(here.elbo)
            # Near a step in the likelihood the ascent creeps on, long after a weight has settled.
            if (
                tolerance >= LOOSE_NATS
                and heights[-1] - heights[-_PATIENCE] < _PATIENCE * tolerance
            ):
                return here, True
            rounding = 1e-12 * (abs(here.elbo) + len(here.q.mean)) + 1e-15 * magnified
            if count > 2 and len(visited) > 1:
                leap = self._leap(visited, step)
                visited = [*visited[-_MEMORY:], leap] if leap else [here]
                previous, here = here, visited[-1]
                if here.elbo - previous.elbo > tolerance + rounding:
                    continue
            trial = self.score(here.q.factors.towards(here.target, step))
            if trial is not None:
                slope = symmetric_kl(here.q, trial.q) / step**2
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
