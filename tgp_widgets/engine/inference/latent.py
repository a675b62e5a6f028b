"""What every inference method provides."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor

from tgp_widgets._limits import MAX_BATCHED
from tgp_widgets._memo import kept
from tgp_widgets._notes import Note, Notes
from tgp_widgets._types import Floats
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.model.corrections import Prior
from tgp_widgets.engine.model.coupled_kernel import stacked
from tgp_widgets.engine.model.kernels import CurveTerm, Kernel
from tgp_widgets.engine.numerics.progress import checkpoint
from tgp_widgets.engine.numerics.tensors import (
    Values,
    arange,
    batch_size,
    eye,
    is_batch,
    runs,
    some_sets,
    stacked_values,
    tensor,
)
from tgp_widgets.engine.numerics.triangular import inner_products
from tgp_widgets.engine.problem.stacked import stacked_rows

ROUNDING = Note(
    "rounding",
    "The noise is so small beside the amplitude that rounding errors rival it. The band near the "
    "data, and any held-out check, are not reliable.",
)


class NumericalFailure(ValueError):
    """The error for hyperparameters at which the evidence cannot be computed."""


@dataclass(frozen=True, eq=False)
class Latent(ABC):
    """A Gaussian posterior of r - μ, through the kernel's values at the inducing points z.

    Where it `can_batch`, it may hold the posteriors at a batch of hyperparameters. `marginals`,
    `joint` and `at_rows` then give results with that leading axis.
    """

    kernel: Kernel
    values: Values
    inducing_points: Tensor
    log_evidence: float
    notes: Notes

    can_batch = False

    def _own_tensors(self) -> dict[str, Tensor]:
        """Return the fields that have the leading axis of a batch."""
        named = {field.name: getattr(self, field.name) for field in fields(self)}
        del named["inducing_points"]
        return {name: value for name, value in named.items() if isinstance(value, Tensor)}

    def each_set(self, log_evidences: Tensor) -> list["Latent | None"]:
        """Return the posterior at each set of a batch; None where its log evidence is NaN."""
        by_field = {name: value.unbind() for name, value in self._own_tensors().items()}
        by_name = {name: value.unbind() for name, value in self.values.items()}
        latents = list[Latent | None]()
        for row, height in enumerate(log_evidences.tolist()):
            own: dict[str, Any] = {name: parts[row] for name, parts in by_field.items()}
            values = {name: parts[row] for name, parts in by_name.items()}
            latent = replace(self, values=values, log_evidence=height, **own)
            latents.append(latent if math.isfinite(height) else None)
        return latents

    def batched_with(self, others: Sequence[Self]) -> Self | None:
        """Return this posterior and the others as one batch; None if that would gain nothing."""
        points = self.inducing_points
        if not self.can_batch or len(points) > MAX_BATCHED:
            return None
        if not all(type(o) is type(self) and o.inducing_points.equal(points) for o in others):
            return None
        every = [self, *others]
        own: dict[str, Any] = {
            name: torch.stack([getattr(latent, name) for latent in every])
            for name in self._own_tensors()
        }
        return replace(self, values=stacked_values([latent.values for latent in every]), **own)

    @abstractmethod
    def _condition(self, cross: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return, from k(z, x), the posterior mean, and A and B in the covariance k - AᵀA + BᵀB."""

    @property
    @abstractmethod
    def coefficients(self) -> Tensor:
        """The weights α in the posterior mean αᵀ·k(z, x)."""

    def whiten(self, columns: Tensor) -> Tensor:
        """Return the columns, whitened by the prior covariance at z.

        Where inference is exact, the covariance of the data takes its place.
        """
        return self._condition(columns)[1]

    def marginals(self, x: Tensor) -> tuple[Tensor, Tensor]:
        means, variances = [], []
        entries = 2**18 // batch_size(self.values) if is_batch(self.values) else 2**21
        for part in x.split(max(entries // len(self.inducing_points), 64)):
            mean, removed, added = self._condition(self.cross_covariance(part))
            change = added.square().sum(-2) - removed.square().sum(-2)
            means.append(mean)
            variances.append(self.kernel.diagonal(self.values, part) + change)
        return torch.cat(means, dim=-1), torch.cat(variances, dim=-1).clamp_min(0)

    def means(self, x: Tensor) -> Tensor:
        coefficients = self.coefficients
        parts = x.split(max(2**21 // len(self.inducing_points), 1))
        return torch.cat([coefficients @ self.cross_covariance(part) for part in parts])

    def variances_of_sums(self, x: Tensor, weights: Tensor) -> Tensor:
        """Return the posterior variances of weighted sums of r.

        x holds one run of points for each row of `weights`, which sums r over that run.
        """
        sums, size = weights.shape
        summed = (self.cross_covariance(x).reshape(-1, sums, size) * weights).sum(2)
        _, removed, added = self._condition(summed)
        points, (i, j) = x.view(sums, size, -1), torch.triu_indices(size, size, device="cpu")
        pairs = self.kernel.pairs(self.values, *(points[:, k].flatten(0, 1) for k in (i, j)))
        prior = (pairs.view(sums, -1) * weights[:, i] * weights[:, j] * (1 + (i != j))).sum(1)
        return (prior + added.square().sum(0) - removed.square().sum(0)).clamp_min(0)

    def blocks(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the means (n, k) and covariances (n, k, k), for x of shape (k, n, inputs)."""
        size = len(x)
        means = []
        covariances = []
        i, j = torch.cartesian_prod(*[arange(size)] * 2).T
        for part in x.split(max(2**21 // len(self.inducing_points) // size, 1), dim=1):
            mean, *roots = self._condition(self.cross_covariance(part.flatten(0, 1)))
            removed, added = (root.unflatten(1, part.shape[:2]).permute(2, 1, 0) for root in roots)
            prior = self.kernel.pairs(self.values, part[i].flatten(0, 1), part[j].flatten(0, 1))
            block = prior.view(size, size, -1).permute(2, 0, 1) + added @ added.mT
            block -= removed @ removed.mT
            block.diagonal(dim1=1, dim2=2).clamp_(min=0)
            means.append(mean.view(size, -1).T)
            covariances.append(block)
        return torch.cat(means), torch.cat(covariances)

    def joint(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean, removed, added = self._condition(self.cross_covariance(x))
        change = inner_products(added, added) - inner_products(removed, removed)
        covariance = self.kernel.matrix(self.values, x, x) + change
        covariance = (covariance + covariance.mT) / 2
        covariance.diagonal(0, -2, -1).clamp_(min=0)
        return mean, covariance

    def between(self, x1: Tensor, x2: Tensor, is_paired: bool) -> Tensor:
        """Return the posterior covariance between two sets of x, or that of each pair of them."""
        first = self._condition(self.cross_covariance(x1))
        second = first if x1 is x2 else self._condition(self.cross_covariance(x2))
        if is_paired:
            removed, added = ((first[part] * second[part]).sum(-2) for part in (1, 2))
            return self.kernel.pairs(self.values, x1, x2) + added - removed
        removed, added = (inner_products(first[part], second[part]) for part in (1, 2))
        return self.kernel.matrix(self.values, x1, x2) + added - removed

    def without_known_term(self) -> Self:
        """Return the posterior of what is left of r, once the model's own error is taken out.

        The inducing points still carry both, so only the covariance with them changes.
        """
        return replace(self, kernel=replace(self.kernel, known_term=None))

    def at_rows(self, rows: Observations, prior: Prior, is_joint: bool) -> tuple[Tensor, Tensor]:
        """Return the mean of what these rows read, and its variance or covariance.

        That is r, and whatever their groups or correlated errors add to it.
        """
        mean, spread = (self.joint if is_joint else self.marginals)(tensor(rows.x))
        return prior.mean + mean, spread

    def curve_moments(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the posterior mean and covariance of the curve term's standard normal weights.

        The third array is the covariance of r at x with those weights.
        """
        term = cast(CurveTerm, self.kernel.curve_term)
        at_z, at_x = (term.sd * term.jacobian(points) for points in (self.inducing_points, x))
        size = at_z.shape[1]
        mean, removed, added = self._condition(torch.cat([at_z, self.cross_covariance(x)], dim=1))
        prior = torch.cat([eye(size), at_x])
        both = prior + added.T @ added[:, :size] - removed.T @ removed[:, :size]
        return mean[:size], both[:size], both[size:]

    def draws(self, x: Tensor, size: int, random: np.random.Generator) -> Tensor:
        """Return cheap joint draws of r - μ, shape (size, len(x)), in antithetic pairs.

        What z leaves unexplained is taken as independent between the points.
        """
        mean, removed, added = self._condition(self.cross_covariance(x))
        residual_variance = (self.kernel.diagonal(self.values, x) - (removed**2).sum(0)).clamp_min(
            0
        )
        shared, own = (
            tensor(random.standard_normal((n, size // 2))).T for n in (len(added), len(x))
        )
        offsets = shared @ added + own * residual_variance.sqrt()
        return mean + torch.cat([offsets, -offsets])

    def low_rank(self, x: Tensor) -> tuple[Tensor, Tensor] | None:
        """Return the mean, and B in the covariance BᵀB; None if that misses 0.1% of a variance."""
        mean, removed, added = self._condition(self.cross_covariance(x))
        residual_variance = self.kernel.diagonal(self.values, x) - removed.square().sum(0)
        return None if (residual_variance > 1e-3 * added.square().sum(0)).any() else (mean, added)

    def cross_covariance(self, x: Tensor) -> Tensor:
        return self.kernel.matrix(self.values, x, self.inducing_points).mT


@dataclass(frozen=True, eq=False)
class OutputLatent(Latent):
    """The marginal posterior of one output among several, under that output's own kernel."""

    whole: Latent
    output: int

    def batched_with(self, others: Sequence[Self]) -> Self | None:
        if (whole := self.whole.batched_with([other.whole for other in others])) is None:
            return None
        values = stacked_values([latent.values for latent in (self, *others)])
        return replace(self, values=values, whole=whole)

    @property
    def coefficients(self) -> Tensor:
        return self.whole.coefficients

    def _condition(self, cross: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.whole._condition(cross)

    def without_known_term(self) -> Self:
        return replace(super().without_known_term(), whole=self.whole.without_known_term())

    def cross_covariance(self, x: Tensor) -> Tensor:
        return self.whole.cross_covariance(stacked(x, self.output))

    def curve_moments(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.whole.curve_moments(stacked(x, self.output))

    def at_rows(self, rows: Observations, prior: Prior, is_joint: bool) -> tuple[Tensor, Tensor]:
        placed = kept(rows, "stacked", lambda: stacked_rows(rows, self.output), self.output)
        return self.whole.at_rows(placed, prior, is_joint)


_BATCH_ENTRIES = 2**18  # in the arrays of one run of a batch, which then stay in the cache


class BatchWork(NamedTuple):
    """The time that an evaluation takes, as the number of array entries that take as long."""

    entries: int  # for each set of hyperparameters
    overhead: int  # for each call, which a batch pays only once


class Evidence(ABC):
    """An inference method: from hyperparameters to the log marginal likelihood and a posterior."""

    @abstractmethod
    def __call__(self, values: Values, tolerance: float) -> Tensor:
        """Return the log evidence, or its lower bound, to about `tolerance` nats.

        It is differentiable, and may start from the last call.
        """

    @property
    def batch_work(self) -> BatchWork | None:
        """The cost of working on a batch of hyperparameters together; None if they go singly."""
        return None

    @property
    def batch_cost(self) -> float:
        """The share of one call's work that a set in a batch takes; 1 if they go one by one."""
        work = self.batch_work
        return 1.0 if work is None else work.entries / (work.entries + work.overhead)

    def _heights_together(self, batch: Values, tolerance: float) -> Floats:
        """Return the log evidence at each set, or NaN for one that needs a call of its own."""
        raise NotImplementedError

    def _members_together(self, batch: Values) -> Sequence[Latent | None]:
        """Return the posterior at each set, or None for one that needs a call of its own."""
        raise NotImplementedError

    @torch.no_grad()
    def of_batch(self, batch: Values, tolerance: float) -> Floats:
        """Return the log evidence at each set of hyperparameters, with -inf where it fails.

        Unless they are worked out together, each starts from the one before it.
        """
        heights = np.full(batch_size(batch), np.nan)
        if work := self.batch_work:
            for run in runs(len(heights), max(_BATCH_ENTRIES // work.entries, 1)):
                with contextlib.suppress(NumericalFailure):
                    heights[run] = self._heights_together(some_sets(batch, run), tolerance)
        for row in np.flatnonzero(~np.isfinite(heights)).tolist():
            checkpoint()
            try:
                heights[row] = float(self(some_sets(batch, row), tolerance))
            except NumericalFailure:
                heights[row] = -math.inf
        return heights

    @abstractmethod
    def latent(self, values: Values) -> Latent:
        """Return the posterior, which depends on no earlier call."""

    def member(self, values: Values) -> Latent:
        """Return the posterior at one of the sets of hyperparameters in a mixture.

        It is less precise than `latent`, and may start from the last call.
        """
        return self.latent(values)

    @torch.no_grad()
    def members(self, batch: Values, tick: Callable[[], None] = checkpoint) -> list[Latent]:
        """Return what `member` does, for each set of hyperparameters in a batch."""
        solved: Sequence[Latent | None] = [None] * batch_size(batch)
        if self.batch_work:
            with contextlib.suppress(NumericalFailure):
                solved = self._members_together(batch)
        latents = []
        for row, latent in enumerate(solved):
            if latent is None:
                tick()
            latents.append(latent or self.member(some_sets(batch, row)))
        return latents


class Gradient:
    """A gradient that is summed term by term, so that one term's graph is in memory at a time."""

    def __init__(self, values: Values) -> None:
        self.free = [value for value in values.values() if value.requires_grad]
        self._sums = [torch.zeros_like(value) for value in self.free]

    def add(self, term: Tensor) -> None:
        if term.requires_grad:
            parts = torch.autograd.grad(term, self.free, materialize_grads=True)
            for total, part in zip(self._sums, parts, strict=True):
                total += part

    def attached_to(self, value: float) -> Tensor:
        moved = torch.stack(self.free)
        return value + torch.stack(self._sums) @ (moved - moved.detach())
