"""Are the residuals of neighbouring points alike? If so, the kernel is too smooth."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from tgp_widgets._types import Floats, Indices
from tgp_widgets.data.neighbours import nearest

MIN_SITES = 6


@dataclass(frozen=True, eq=False)
class Neighbours:
    site: Indices  # of each row
    pairs: Indices  # (2, n), of sites

    @classmethod
    def among(cls, x: Floats, categorical: tuple[int, ...] = ()) -> Self | None:
        """Along one input, each x and the next; with several, each and its nearest."""
        distinct, site = np.unique(x, return_inverse=True, axis=0 if x.ndim > 1 else None)
        own = np.arange(len(distinct))
        if len(own) < MIN_SITES:
            return None
        if x.ndim == 1:
            return cls(site, np.array([own[:-1], own[1:]]))
        pairs = np.unique(np.sort(nearest(distinct, 2, categorical), axis=1), axis=0)
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]  # a point that is alone with its levels
        return cls(site.reshape(-1), pairs.T) if len(np.unique(pairs)) >= MIN_SITES else None

    def correlation(self, residuals: Floats) -> Floats:
        """Over the last axis. Equal x are pooled first, or the order of rows would leak in."""
        counts, order = np.bincount(self.site), np.argsort(self.site, kind="stable")
        pooled = residuals[..., order]
        if len(counts) < len(order):
            pooled = np.add.reduceat(pooled, np.cumsum(counts) - counts, axis=-1) / np.sqrt(counts)
        products = np.einsum("...n,...n->...", *(pooled[..., ends] for ends in self.pairs))
        return np.asarray(products / np.einsum("...n,...n->...", pooled, pooled).clip(1e-300))

    def upper_tail(self, correlation: float) -> float:
        """For independent normal residuals: a Beta with the exact variance and kurtosis."""
        size, links = int(self.site.max()) + 1, self.pairs.shape[1]
        degrees = np.bincount(self.pairs.ravel())
        # The pairs form a forest, so these are the traces of the squared and fourth-power form.
        second, fourth = links / 2, (2 * np.sum(degrees**2) - 2 * links) / 16
        variance = 2 * second / (size * (size + 2))
        moment = (12 * second**2 + 48 * fourth) / (size * (size + 2) * (size + 4) * (size + 6))
        kurtosis = min(moment / variance**2, 2.999)
        shape = (6 / (3 - kurtosis) - 3) / 2
        reach = np.sqrt(variance * (2 * shape + 1))
        return float(special.betainc(shape, shape, np.clip((1 - correlation / reach) / 2, 0, 1)))
