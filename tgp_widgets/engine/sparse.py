"""Gaussian noise with several inputs: inducing points where they pay, and otherwise exact."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from tgp_widgets.data.observations import MAX_JOINT
from tgp_widgets.engine.exact import ExactEvidence
from tgp_widgets.engine.inducing import (
    SAFE_NATS,
    Basis,
    InducedLatent,
    allowed_nats,
    approximation_note,
    keeps_promise,
)
from tgp_widgets.engine.inference import Gradient, Latent, NumericalFailure, solve_transposed
from tgp_widgets.engine.likelihoods import PooledGaussian
from tgp_widgets.engine.problem import Problem
from tgp_widgets.engine.tensors import Values, detached, row_blocks, seeded_sample, tensor

_PROBES = 256
_FIRST = 96
_PREVIEW = 640


@dataclass(frozen=True, eq=False)
class _Solution:
    basis: Basis
    gain: Tensor  # ΦᵀΛΦ, where Λ is the precision of each site
    latent: InducedLatent


class SparseEvidence:
    """Titsias's bound, with so many inducing points that it is as good as the evidence."""

    def __init__(self, problem: Problem, is_preview: bool = False) -> None:
        self._allowed, self._is_preview = allowed_nats(len(problem.sites), is_preview), is_preview
        self._problem, self._sites, self._kernel = problem, problem.sites, problem.kernel
        self._pooled = cast(PooledGaussian, self._sites.pooled)
        self._exact = ExactEvidence(self._kernel, self._sites)
        self._can_be_exact = len(self._sites) <= MAX_JOINT and not is_preview
        most = min(self._sites.most_inducing, _PREVIEW if is_preview else MAX_JOINT)
        # Past this many, the exact solution is quicker.
        self._most = len(self._sites) * 2 // 5 if self._can_be_exact else most

    def _basis(self, values: Values, precision: Tensor, is_strict: bool) -> Basis | None:
        """A few sites tell, from one factorisation, what each leading set of points would miss."""
        sites, lengths = self._sites, self._problem.lengthscales(values)
        probes = torch.from_numpy(seeded_sample(len(sites), _PROBES, 1))
        weights, size = precision[probes] * len(sites) / len(probes) / 2, _FIRST
        while True:
            size = min(size, self._most)
            anchors = sites.spread_out(size, lengths)
            trial = Basis.build(self._kernel, values, anchors, sites.x[probes])
            gains = weights @ trial.features.square()
            missed = weights @ trial.missed + gains.sum() - gains.cumsum(0)
            if missed[-1] < self._allowed / 2:
                size = min(size, 16 * (int((missed >= self._allowed / 2).sum()) // 16 + 2))
                break
            # The second half did little, so the doublings that are left will not do enough.
            hopeless = 4 * size > self._most and missed[-1] > max(
                0.2 * float(missed[size // 2]), 10
            )
            if self._can_be_exact and (hopeless or size == self._most):
                return None
            if size == self._most:
                break
            size *= 2
        while True:
            basis = Basis.build(self._kernel, values, sites.spread_out(size, lengths), sites.x)
            cost = float(precision @ basis.missed) / 2
            if cost < (SAFE_NATS if is_strict else self._allowed):
                return basis
            if size == self._most:
                return None if self._can_be_exact else basis
            is_near = cost < self._allowed
            size += size // (2 if is_near else 3)
            is_strict &= not is_near or size > self._most
            size = min(size, self._most)

    @torch.no_grad()
    def _solve(self, values: Values, is_strict: bool = False) -> _Solution | None:
        precision = self._pooled.noise_variance(values).reciprocal()
        basis = self._basis(values, precision, is_strict)
        if basis is None:
            return None
        features, model = basis.features, tensor(self._sites.model)
        weighted = features.T * precision
        gain = weighted @ features
        root, failed = torch.linalg.cholesky_ex(gain + torch.eye(len(gain), dtype=torch.float64))
        if failed:
            raise NumericalFailure("The noise is too small beside the amplitude. Pin a larger one.")
        pull = weighted @ (self._pooled.means - model)
        weights = torch.cholesky_solve(pull[:, None], root)[:, 0]
        missed = float(precision @ basis.missed) / 2
        bound = self._pooled.log_likelihood(model + features @ weights, values)
        bound = bound - weights @ weights / 2 - root.diagonal().log().sum() - missed
        is_accurate = keeps_promise(missed, is_strict and len(gain) == self._most)
        note = approximation_note(f"{len(gain):,} inducing points", is_accurate)
        latent = InducedLatent(
            self._kernel, values, basis.anchors, float(bound), (note,), basis.root, root, weights
        )
        return _Solution(basis, gain, latent)

    def latent(self, values: Values) -> Latent:
        solution = self._solve(values, not self._is_preview)
        return self._exact.latent(values) if solution is None else solution.latent

    def __call__(self, values: Values, tolerance: float) -> Tensor:
        fixed, gradient = detached(values), Gradient(values)
        solution = self._solve(fixed)
        if solution is None:
            return self._exact(values, tolerance)
        basis, latent, pooled, x = solution.basis, solution.latent, self._pooled, self._sites.x
        if not gradient.free:
            return tensor(latent.log_evidence)
        # With P = I + ΦᵀΛΦ and a = Λ(y - f), the slope along Φ is a·wᵀ + ΛΦ(I - P⁻¹).
        precision, w = pooled.noise_variance(fixed).reciprocal(), latent.weights
        f = tensor(self._sites.model) + basis.features @ w
        learnt = torch.cholesky_solve(solution.gain, latent.precision_root)
        spread = learnt.trace() + precision @ basis.missed
        inner = torch.outer(w, w) + solution.gain @ learnt
        along_anchors = solve_transposed(basis.root, solve_transposed(basis.root, inner).T) / -2
        learnt, pull = solve_transposed(basis.root, learnt).T, precision * (pooled.means - f)

        noise = pooled.precision(values) / pooled.precision(fixed)
        gradient.add(pooled.log_likelihood(f, values) - noise * spread / 2)
        gradient.add(precision @ self._kernel.diagonal(values, x) / -2)
        anchors, coefficients = basis.anchors, latent.coefficients
        gradient.add((along_anchors * self._kernel.matrix(values, anchors, anchors)).sum())
        for rows in row_blocks(len(x), len(anchors)):
            slope = precision[rows, None] * basis.features[rows] @ learnt
            slope.addr_(pull[rows], coefficients)
            gradient.add((slope * self._kernel.matrix(values, x[rows], anchors)).sum())
        return gradient.attached_to(latent.log_evidence)
