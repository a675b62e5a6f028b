"""Inducing points: r ≈ μ + Φ·v with v standard normal, plus the variance that Φ misses."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from tgp_widgets._types import Floats, Indices
from tgp_widgets.engine.inference import NumericalFailure, solve_lower
from tgp_widgets.engine.kernels import Kernel
from tgp_widgets.engine.tensors import Values

MAX_INDUCING = 1024
_JITTERS = (1e-13, 1e-11, 1e-9)  # of the mean prior variance


def spread_out(x: Floats) -> Indices:
    """Positions in farthest-point order, so that every leading part covers the data evenly."""
    position = (x - x.min()) / np.ptp(x)
    # The tilt lets position, and not rounding, decide between points that are equally far.
    tilt = 1 + 1e-4 * position
    order, distance = [0], np.abs(position - position[0])
    for _ in range(min(len(x), MAX_INDUCING) - 1):
        order.append(int(np.argmax(distance * tilt)))
        distance = np.minimum(distance, np.abs(position - position[order[-1]]))
    return np.array(order)


@dataclass(frozen=True, eq=False)
class Basis:
    anchors: Tensor
    root: Tensor  # Cholesky factor of k(anchors, anchors)
    features: Tensor  # Φ, one row per training x
    missed: Tensor

    @classmethod
    def build(
        cls, kernel: Kernel, values: Values, anchors: Tensor, x: Tensor, variance: Tensor
    ) -> Self:
        gram = kernel.matrix(values, anchors, anchors)
        unit = gram.diagonal().mean() * torch.eye(len(anchors), dtype=torch.float64)
        for jitter in _JITTERS:
            root, failed = torch.linalg.cholesky_ex(gram + jitter * unit)
            if not failed:
                break
        else:
            raise NumericalFailure("The kernel is not positive definite at these hyperparameters.")
        features = solve_lower(root, kernel.matrix(values, x, anchors).T).T
        return cls(anchors, root, features, (variance - (features**2).sum(1)).clamp_min(0))
