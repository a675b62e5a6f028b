"""Inducing points: r ≈ μ + Φ·v with v standard normal, plus the variance that Φ misses."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from tgp_widgets.engine.inference import Latent, NumericalFailure, solve_lower, solve_transposed
from tgp_widgets.engine.kernels import Kernel
from tgp_widgets.engine.tensors import Values

MISSED_NATS = 0.004  # what the variance that Φ misses may cost
# What a smooth kernel misses among the data moves its mean beyond them. It gains fast from more
# points, so a result at rest that misses more than this gets half as many again.
SAFE_NATS = MISSED_NATS / 16
_JITTERS = (1e-13, 1e-11, 1e-9)  # of the mean prior variance


@dataclass(frozen=True, eq=False)
class Basis:
    anchors: Tensor
    root: Tensor  # Cholesky factor of k(anchors, anchors)
    features: Tensor  # Φ, one row per training x
    missed: Tensor

    @classmethod
    def build(cls, kernel: Kernel, values: Values, anchors: Tensor, x: Tensor) -> Self:
        gram = kernel.matrix(values, anchors, anchors)
        unit = gram.diagonal().mean() * torch.eye(len(anchors), dtype=torch.float64)
        for jitter in _JITTERS:
            root, failed = torch.linalg.cholesky_ex(gram + jitter * unit)
            if not failed:
                break
        else:
            raise NumericalFailure("The kernel is not positive definite at these hyperparameters.")
        cross = gram if x is anchors else kernel.matrix(values, x, anchors)
        features = solve_lower(root, cross.T).T
        captured = torch.linalg.vector_norm(features, dim=1).square()
        return cls(anchors, root, features, (kernel.diagonal(values, x) - captured).clamp_min(0))


@dataclass(frozen=True, eq=False)
class InducedLatent(Latent):
    anchor_root: Tensor
    precision_root: Tensor  # of v
    weights: Tensor  # the mean of v

    @property
    def coefficients(self) -> Tensor:
        return solve_transposed(self.anchor_root, self.weights[:, None])[:, 0]

    def _condition(self, cross: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = solve_lower(self.anchor_root, cross)
        return self.weights @ features, features, solve_lower(self.precision_root, features)


def allowed_nats(sites: int, is_preview: bool) -> float:
    return max(MISSED_NATS, sites / 400) if is_preview else MISSED_NATS


def keeps_promise(missed_nats: float, could_not_refine: bool) -> bool:
    return missed_nats < (SAFE_NATS if could_not_refine else 5 * MISSED_NATS)


def approximation_note(used: str, is_accurate: bool) -> str:
    if is_accurate:
        return (
            f"Inference is approximate: it uses {used}, enough to keep the mean and the band "
            "within 2% of a standard deviation."
        )
    return (
        f"The discrepancy has finer detail than {used} can follow, so the approximate mean and "
        "band may be off by more than 2% of a standard deviation. Use a smoother kernel, a longer "
        "lengthscale, or inference='exact' on a sample."
    )
