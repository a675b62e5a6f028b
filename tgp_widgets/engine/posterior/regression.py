"""A posterior as a curve with an error of its own, for use as the model of other rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis
from tgp_widgets.engine.numerics.tensors import array, runs, tensor
from tgp_widgets.engine.posterior.marginals import Marginals
from tgp_widgets.engine.posterior.mixture import Posterior

_ENTRIES = 2**17  # of a kernel matrix, which then stays in the processor's cache


@dataclass(frozen=True, eq=False)
class FittedRegression:
    """The posterior of f, by its mean and covariance. Under a transform, the latter is linearised.

    Given a `centre`, its mean stands for the mixture's, which is many times dearer. The covariance
    is then taken around that, so it includes what the shortcut loses.
    """

    posterior: Posterior
    centre: Posterior | None = None  # of one member, under the identity
    widening: float = 1.0  # of the SD

    @property
    def axis(self) -> Axis:
        return self.posterior.problem.rows.axis

    @cached_property
    def _coefficients(self) -> torch.Tensor:
        assert self.centre is not None
        return self.centre.members[0].coefficients

    @property
    def roughly(self) -> "FittedRegression":
        """The same at its centre alone, which is enough to choose between points."""
        return replace(self, posterior=self.centre or self.posterior)

    def mean(self, x: Floats) -> Floats:
        if self.centre is None:
            return self.posterior.marginals(x).moments[0]
        centre = self.centre.members[0]
        parts = runs(len(x), max(_ENTRIES // len(centre.inducing_points), 1))
        r = [self._coefficients @ centre.cross_covariance(tensor(x[run])) for run in parts]
        return self.posterior.problem.model.source(x) + array(torch.cat(r))

    def _by_member(self, x: Floats) -> tuple[Floats, Floats]:
        """Return each member's distance from the mean, and its SD of f over that of r."""
        at: Marginals = self.posterior.member_marginals(x)
        means, variances = at.moments
        mean = self.posterior.weights @ means if self.centre is None else self.mean(x)
        tiny = 1e-300
        return means - mean, np.sqrt((variances + tiny) / (array(at.r_variance) + tiny))

    def covariance(self, x1: Floats, x2: Floats, is_paired: bool) -> Floats:
        weights = self.posterior.weights
        offsets, slopes = self._by_member(x1)
        other_offsets, other_slopes = (offsets, slopes) if x1 is x2 else self._by_member(x2)
        product = "m,mi,mi->i" if is_paired else "m,mi,mj->ij"
        total = np.einsum(product, weights, offsets, other_offsets, optimize=True)
        first = tensor(x1)
        second = first if x1 is x2 else tensor(x2)
        is_small = len(x1) * (1 if is_paired else len(x2)) <= _ENTRIES
        start = 0
        for latent in self.posterior.batches if is_small else self.posterior.members:
            within = array(latent.between(first, second, is_paired)).reshape(-1, *total.shape)
            own = slice(start, start := start + len(within))
            left = weights[own, None] * slopes[own]
            subscripts = "mi,mi,mi->i" if is_paired else "mi,mij,mj->ij"
            total += np.einsum(subscripts, left, within, other_slopes[own])
        return self.widening**2 * total
