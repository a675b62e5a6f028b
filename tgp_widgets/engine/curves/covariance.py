"""The covariance of a curve's fitted parameters, from one linearisation of the curve.

The inverse information, the sandwich and the jackknife differ only in what they take for the
covariance of the coefficients of the linearisation's columns.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tgp_widgets._types import Floats, Indices
from tgp_widgets.engine.numerics.finite_differences import Difference, effects

_ENOUGH_GROUPS = 8  # for a jackknife, beyond the number of coefficients
_SINGULAR = 1e-10


def unknown_covariance(size: int) -> Floats:
    """Return the covariance of parameters that the data do not tell apart, which is all NaN."""
    return np.full((size, size), np.nan)


def correlation_of(covariance: Floats) -> Floats:
    sd = np.sqrt(covariance.diagonal())
    return np.asarray(covariance / sd / sd[:, None]) if sd.all() else np.nan * covariance


@dataclass(frozen=True, eq=False)
class Linearisation:
    """A function near the fitted parameters: moving them by `shifts[i]` adds `columns[:, i]`."""

    columns: Floats  # shape (rows, directions)
    shifts: Floats  # shape (directions, parameters)

    @classmethod
    def of(cls, differences: list[Difference]) -> Self:
        return cls(*effects(differences))

    def weighted(self, weights: Floats) -> Self:
        """Return the same with each row multiplied by its weight."""
        return replace(self, columns=weights[:, None] * self.columns)

    def orthonormal(self) -> Self:
        """Return the same along directions whose columns are orthonormal."""
        columns, triangle = np.linalg.qr(self.columns)
        return replace(self, columns=columns, shifts=np.linalg.solve(triangle.T, self.shifts))

    def leverages(self) -> Floats:
        """Return the degrees of freedom that the parameters take from each row."""
        return np.asarray((np.linalg.qr(self.columns)[0] ** 2).sum(axis=1))

    def _influence(self) -> Floats:
        """Return how far each row's error moves the estimate, shape (rows, parameters)."""
        return np.asarray(np.linalg.pinv(self.columns, rcond=0).T @ self.shifts)

    def covariance(self, information: Floats | None = None) -> Floats:
        """Return the inverse information; NaN if the one given is not positive definite.

        `information` is about the columns' coefficients. By default it is that of rows with
        independent errors of SD 1.
        """
        if information is None:
            influence = self._influence()
            return influence.T @ influence
        if not np.isfinite(information).all() or np.linalg.eigvalsh(information)[0] <= 0:
            return unknown_covariance(self.shifts.shape[1])
        return np.asarray(self.shifts.T @ np.linalg.solve(information, self.shifts))

    def under(self, covariance: Floats) -> Floats:
        """Return the covariance of the estimate, where the rows' errors have this one."""
        influence = self._influence()
        return np.asarray(influence.T @ covariance @ influence)

    def sandwich(self, groups: Indices, errors: Floats) -> Floats:
        """Return the cluster-robust covariance, for these errors of rows in these groups."""
        pulls = np.array([np.bincount(groups, by_row) for by_row in self._influence().T * errors])
        size = pulls.shape[1]
        return np.asarray(pulls @ pulls.T * size / (size - 1))

    def jackknife(
        self, groups: Indices, scores: Floats, information: Floats
    ) -> tuple[Floats, bool]:
        """Return the covariance from leaving out each group in turn, and whether it suffices.

        `groups` count up from zero, with no gaps. Each refit is one step of Newton's method. What
        only one group determines gets no variance.
        """
        columns = self.columns
        size = int(groups.max()) + 1
        width = columns.shape[1]
        pulls = np.zeros((size, width))
        np.add.at(pulls, groups, columns * scores[:, None])
        curvatures = np.zeros((size, width, width))
        np.add.at(curvatures, groups, np.einsum("n,ni,nj->nij", information, columns, columns))
        rest = curvatures.sum(axis=0) - curvatures
        inverses = np.linalg.pinv(rest, _SINGULAR, hermitian=True)
        moves = np.einsum("gij,gj->gi", inverses, pulls.mean(axis=0) - pulls) @ self.shifts
        is_shared = bool((np.linalg.cond(rest) < 1 / _SINGULAR).all())
        return moves.T @ moves * (1 - 1 / size), is_shared and size >= _ENOUGH_GROUPS + width
