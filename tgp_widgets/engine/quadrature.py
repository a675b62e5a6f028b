"""Rules for expectations under a standard normal distribution."""

import math

import numpy as np
from torch import Tensor

from tgp_widgets._types import Floats
from tgp_widgets.engine.tensors import tensor


def normal_lattice(spacing: float, reach: float, through: float = 0.0) -> tuple[Floats, Floats]:
    """Evenly spaced nodes, one of them at `through`, and their weights.

    For a sigmoid that is steep on the scale of the normal, this converges far faster than
    Gauss-Hermite, whose nodes close up only as the square root of their number.
    """
    steps = math.ceil(reach / spacing)
    nodes = np.arange(-steps, steps + 1) * spacing + math.remainder(through, spacing)
    weights = np.exp(-0.5 * nodes**2)
    return nodes, weights / weights.sum()


def lattice_for(sd: Tensor) -> tuple[Tensor, Tensor]:
    """Nodes, as a column, and weights for E[h(m + sd·Z)], where h varies on a scale of one."""
    widest = max(float(sd.detach().max()), 1e-6)
    nodes, weights = normal_lattice(min(max(0.6 / widest, 0.05), 0.5), 8 + min(widest, 4))
    return tensor(nodes)[:, None], tensor(weights)


def gauss_hermite(size: int) -> tuple[Tensor, Tensor]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(size)
    return tensor(nodes), tensor(weights / weights.sum())
