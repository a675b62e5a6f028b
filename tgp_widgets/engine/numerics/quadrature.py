"""Gauss quadrature: for a standard normal, and for weighted points in bins of one input."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
import torch
from scipy import special
from torch import Tensor

from tgp_widgets._types import Floats, Indices
from tgp_widgets.engine.numerics.progress import checkpoint
from tgp_widgets.engine.numerics.tensors import lifted, tensor

_BLOCK = 512  # points, each of which may have some hundreds of nodes


def normal_lattice(spacing: float, reach: float, through: float = 0.0) -> tuple[Floats, Floats]:
    """Return evenly spaced nodes, one of them at `through`, and their normal weights.

    For a sigmoid that is steep on the scale of the normal, this converges far faster than
    Gauss-Hermite, whose nodes close up only as the square root of their number.
    """
    steps = math.ceil(reach / spacing)
    nodes = np.arange(-steps, steps + 1) * spacing + math.remainder(through, spacing)
    weights = np.exp(-0.5 * nodes**2)
    return nodes, weights / weights.sum()


def lattice_for(sd: Tensor) -> tuple[Tensor, Tensor]:
    """Return nodes and weights for E[h(m + sd·Z)], where h varies on a scale of 1.

    The nodes run along a new first axis, before those of `sd`.
    """
    widest = max(float(sd.detach().max()), 1e-6)
    nodes, weights = normal_lattice(min(max(0.6 / widest, 0.05), 0.5), 8 + min(widest, 4))
    return lifted(tensor(nodes), sd.ndim), tensor(weights)


def in_blocks(function: Callable[[Tensor, Tensor], Tensor], at: Tensor, variance: Tensor) -> Tensor:
    """Return an elementwise function that uses `lattice_for`, for a block of points at a time.

    Its arrays then stay in the cache, and one wide normal does not refine the lattice of them all.
    The function may put axes of its own in front.
    """
    at, variance = torch.broadcast_tensors(at, variance)
    blocks = zip(at.flatten().split(_BLOCK), variance.flatten().split(_BLOCK), strict=True)
    joined = torch.cat([function(*block) for block in blocks], dim=-1)
    return joined.view(*joined.shape[:-1], *at.shape) if at.ndim else joined[..., 0]


@functools.cache
def _normal_rule(dimensions: int, is_generous: bool) -> tuple[Floats, Floats]:
    if dimensions == 1:
        nodes, weights = np.polynomial.hermite_e.hermegauss(24 if is_generous else 10)
        return nodes[:, None], weights / weights.sum()
    power = max(7 if is_generous else 5, math.ceil(math.log2(4 * dimensions)))
    half = special.ndtri(
        scipy.stats.qmc.Sobol(dimensions, scramble=False).random_base2(power + 1)
        + 2.0 ** -(power + 2)
    )
    half = half[half[:, 0] > 0]
    # With exactly the right mean and covariance, the rule is exact for a Gaussian likelihood.
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.vstack([half, -half]), np.full(2 * len(half), 0.5 / len(half))


def normal_rule(sites: int, dimensions: int, is_coarse: bool = False) -> tuple[Tensor, Tensor]:
    """Return nodes, shape (nodes, dimensions), and weights for a standard normal expectation.

    The rule is Gauss-Hermite in one dimension; in more, 64 or more fixed antithetic Sobol points.
    Few sites can afford more nodes, and need them: each then carries many observations. A
    coarse rule will do for the weight of a set of hyperparameters.
    """
    is_generous = sites <= (20_000 if dimensions == 1 else 40) and not is_coarse
    nodes, weights = _normal_rule(dimensions, is_generous)
    return tensor(nodes), tensor(weights)


NODES = 4


def even_bins(x: Floats, information: Floats, bins: int) -> Indices:
    """Return the index at which each bin starts among the sorted x.

    Bins are narrower where the data say more. None spans a gap as wide as a bin.
    """
    measure = (np.diff(x) / (x[-1] - x[0])) ** 0.75 * (information[1:] + information[:-1]) ** 0.25
    for _ in range(4):
        width = measure.sum() / bins
        measure = np.minimum(measure, width)
    # The offset keeps the edges off the points of a regular grid, where rounding would decide.
    position = np.floor(np.append(0, np.cumsum(measure)) / width * (1 - 1e-6) + 3e-7)
    changes = (np.diff(position) > 0) | (measure >= width)
    return np.append(0, np.flatnonzero(changes) + 1)


@dataclass(frozen=True, eq=False)
class Rules:
    """The orthonormal polynomials of each bin, up to degree NODES, by Lanczos's recurrence."""

    starts: Indices
    sizes: Indices
    sqrt_weights: Floats  # of the weights
    polynomials: list[Floats]  # times `roots`, at each point
    jacobi: Floats
    centres: Floats
    widths: Floats
    totals: Floats  # of the weights

    @classmethod
    def of(cls, x: Floats, weights: Floats, sizes: Indices) -> Self:
        """Return the polynomials for consecutive bins of these sizes, which must exceed NODES."""
        starts = np.cumsum(sizes) - sizes
        widths = x[starts + sizes - 1] - x[starts]
        centres = x[starts] + widths / 2
        position = (x - np.repeat(centres, sizes)) / np.repeat(widths, sizes).clip(1e-300)
        sqrt_weights = np.sqrt(weights)
        totals = np.add.reduceat(weights, starts)
        polynomials = [sqrt_weights / np.repeat(np.sqrt(totals), sizes)]
        jacobi = np.zeros((len(sizes), NODES + 1, NODES + 1))
        for degree in range(NODES + 1):
            checkpoint()
            following = position * polynomials[degree]
            jacobi[:, degree, degree] = np.add.reduceat(following * polynomials[degree], starts)
            if degree == NODES:
                break
            # Twice over, since points that nearly coincide spoil the first pass.
            for earlier in polynomials[-2:] + polynomials:
                following -= earlier * np.repeat(
                    np.add.reduceat(following * earlier, starts), sizes
                )
            norms = np.sqrt(np.add.reduceat(following**2, starts))
            norms[norms < 1e-12] = 0
            jacobi[:, degree + 1, degree] = norms
            polynomials.append(following / np.repeat(np.where(norms > 0, norms, np.inf), sizes))
        return cls(starts, sizes, sqrt_weights, polynomials, jacobi, centres, widths, totals)

    def rule(self, size: int) -> tuple[Floats, Floats]:
        """Return the Gauss nodes, shape (bins, size), by the Golub-Welsch method.

        The second array holds each polynomial at each node, times the root of the node's weight.
        """
        position, vectors = np.linalg.eigh(self.jacobi[:, :size, :size])
        nodes = self.centres[:, None] + self.widths[:, None] * position.clip(-0.5, 0.5)
        return nodes, vectors * np.where(vectors[:, :1] < 0, -1, 1)

    def coefficients(self, values: Floats) -> Floats:
        """Return the least-squares coefficients of degrees below NODES, shape (bins, NODES)."""
        weighted = values * self.sqrt_weights
        return np.column_stack(
            [
                np.add.reduceat(weighted * polynomial, self.starts)
                for polynomial in self.polynomials[:NODES]
            ]
        )

    def misfit(self, values: Floats, coefficients: Floats) -> Floats:
        parts = zip(coefficients.T, self.polynomials, strict=False)
        return (
            values
            - sum(np.repeat(c, self.sizes) * polynomial for c, polynomial in parts)
            / self.sqrt_weights
        )
