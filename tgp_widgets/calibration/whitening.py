"""Matrices W with W C Wᵀ = I: each turns correlated errors into independent residuals."""

from collections.abc import Callable

import numpy as np
import scipy
import torch

from tgp_widgets._types import Floats, Indices

_TIED_EIGENVALUES = 1e-6  # the relative gap below which two eigenvalues count as equal
_SINGULAR = (
    "The predictive covariance is singular or not positive definite. It must include the "
    "observation noise on its diagonal, and that noise must not be vanishingly small."
)


def product(left: Floats, right: Floats) -> Floats:
    """Return left @ right, computed by torch.

    The fit before it uses torch too, and two BLAS thread pools slow each other down.
    """
    return np.asarray((torch.from_numpy(left) @ torch.from_numpy(right)).numpy())


def _decompose(covariance: Floats) -> tuple[Floats, Floats]:
    values, vectors = (part.numpy() for part in torch.linalg.eigh(torch.from_numpy(covariance)))
    if values[0] <= values[-1] * np.finfo(np.float64).eps * 4:
        raise np.linalg.LinAlgError(_SINGULAR)
    return values, vectors


def _symmetric(covariance: Floats) -> Floats:
    values, vectors = _decompose(covariance)
    return product(vectors / np.sqrt(values), vectors.T)


def _eigen(covariance: Floats) -> Floats:
    values, vectors = _decompose(covariance)
    whitener = (vectors / np.sqrt(values)).T
    # Signs, and directions among tied eigenvalues, are arbitrary: turn them to a fixed target.
    target = np.random.RandomState(0).normal(size=covariance.shape)
    breaks = np.flatnonzero(np.diff(values) > _TIED_EIGENVALUES * values[1:]) + 1
    for cluster in np.split(np.arange(len(values)), breaks):
        rotation, _ = scipy.linalg.orthogonal_procrustes(vectors[:, cluster], target[:, cluster])
        whitener[cluster] = rotation.T @ whitener[cluster]
    return whitener


def _cholesky(covariance: Floats) -> Floats:
    size = len(covariance)
    # A slight tilt lets position, and not rounding, decide between equal variances.
    tilt = 1 + 1e-7 * np.linspace(1, 0, size)
    tilted = covariance * np.outer(tilt, tilt)
    _, pivots, rank, _ = scipy.linalg.lapack.dpstrf(tilted, lower=1)
    if rank < size:
        raise np.linalg.LinAlgError(_SINGULAR)
    order = pivots - 1
    cholesky = np.linalg.cholesky(covariance[np.ix_(order, order)])
    return np.asarray(scipy.linalg.solve_triangular(cholesky, np.eye(size)[order], lower=True))


BASES: dict[str, Callable[[Floats], Floats]] = {
    "symmetric": _symmetric,
    "eigen": _eigen,
    "cholesky": _cholesky,
}


_MANY = 500  # errors, from which Lanczos's method is far quicker than an eigendecomposition
_LANCZOS_STEPS = 200
_LANCZOS_TOLERANCE = 1e-10  # of the residuals' norm
_CLEARLY_DEFINITE = 1e-8  # of the largest variance: the least that the other errors leave of one


def _symmetric_by_lanczos(covariance: Floats, errors: Floats) -> Floats | None:
    """Return C^(-1/2) times the errors, by Lanczos's method; None if C is too ill-conditioned.

    Many held-out points have mostly noise for their variance, so that a few steps will do.
    """
    matrix = torch.from_numpy(covariance)
    cholesky, failed = torch.linalg.cholesky_ex(matrix)
    least = _CLEARLY_DEFINITE * matrix.diagonal().max()
    length = float(np.linalg.norm(errors))
    if failed or cholesky.diagonal().square().min() < least or not 0 < length < np.inf:
        return None
    basis = matrix.new_empty(_LANCZOS_STEPS + 1, len(errors))
    basis[0] = torch.from_numpy(errors / length)
    diagonal: list[float] = []
    beside: list[float] = []
    last = np.empty(0)
    for step in range(_LANCZOS_STEPS):
        known = basis[: step + 1]
        following = matrix @ known[-1]
        diagonal.append(float(following @ known[-1]))
        for _ in range(2):  # once leaves too much of the known directions
            following -= (known @ following) @ known
        values, vectors = scipy.linalg.eigh_tridiagonal(diagonal, beside)
        if values[0] <= 0:
            break
        weights = vectors @ (vectors[0] / np.sqrt(values))
        change = np.linalg.norm(weights - np.append(last, 0)) / np.linalg.norm(weights)
        beside.append(float(following.norm()))
        if min(change, beside[-1] / values[0]) < _LANCZOS_TOLERANCE:
            return np.asarray(length * (torch.from_numpy(weights) @ known).numpy())
        basis[step + 1] = following / beside[-1]
        last = weights
    return None


def whitened(
    basis: str, covariance: Floats, errors: Floats, simulated: Floats | None
) -> tuple[Floats, Floats | None]:
    """Return the residuals of the errors in this basis, and those of any simulated rows of them."""
    is_one_of_many = basis == "symmetric" and simulated is None and len(errors) > _MANY
    if is_one_of_many and (residuals := _symmetric_by_lanczos(covariance, errors)) is not None:
        return residuals, None
    whitener = BASES[basis](covariance)
    return product(whitener, errors), None if simulated is None else product(simulated, whitener.T)


def restore_order(residuals: Floats, order: Indices, basis: str) -> Floats:
    """Return the residuals in the user's order of rows, if the basis is symmetric.

    In the other bases a residual belongs to no single point, so their order is kept.
    """
    return residuals[np.argsort(order)] if basis == "symmetric" else residuals
