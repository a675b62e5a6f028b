"""What a posterior expects of new measurements, and of z = h⁻¹(f), in means and covariances.

An observation is f plus something uncorrelated with it, whatever the likelihood. So the best linear
update follows from these alone: it is exact for a Gaussian posterior, and cautious otherwise.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
import torch
from scipy import special
from torch import Tensor

from tgp_widgets._types import Floats, Indices, Mask
from tgp_widgets.engine.curves.jacobian import Jacobian
from tgp_widgets.engine.inference.latent import Latent
from tgp_widgets.engine.model.corrections import Prior, outside_range, slope_at
from tgp_widgets.engine.model.coupled_kernel import stacked
from tgp_widgets.engine.model.kernels import CurveTerm
from tgp_widgets.engine.model.likelihoods import Scatter, size_of
from tgp_widgets.engine.numerics.progress import checkpoint
from tgp_widgets.engine.numerics.tensors import array, tensor
from tgp_widgets.engine.posterior.marginals import Joint, Marginals
from tgp_widgets.engine.posterior.mixture import Posterior
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.problem.stacked import AnyProblem, x_of_all

_NUDGE = 1e-4  # of r's standard deviation
_SCORES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


def mixed(parts: Iterable[tuple[Tensor, Tensor]], weights: Floats) -> Tensor:
    """Return the covariance of a mixture, from the mean and covariance of each component."""
    within = tensor(0)
    means = []
    for (mean, covariance), weight in zip(parts, weights, strict=True):
        checkpoint()
        within = within + weight * covariance
        means.append(mean)
    offsets = torch.stack(means) - means[0]
    offsets = offsets - tensor(weights) @ offsets
    return within + offsets.T * tensor(weights) @ offsets


def mean_slope(prior: Prior, mean: Tensor, variance: Tensor) -> Tensor:
    """Return E[df/dr]. By Stein's lemma, it turns a covariance with r into one with f."""
    step = (_NUDGE * variance.sqrt()).clamp_min(1e-9 * (prior.base + mean).abs()).clamp_min(1e-150)
    up, down = (prior.moments(mean + side * step, variance)[0] for side in (1, -1))
    return (up - down) / (2 * step)


def _joints(posterior: Posterior[AnyProblem], x: Floats) -> Iterator[Joint]:
    """Yield the posterior of every output at these x, for each set of hyperparameters."""
    every = x_of_all(posterior.problem, x)
    model = posterior.problem.model_at(every)
    return (posterior.member_joint(latent, every, model) for latent in posterior.members)


def covariance_of_f(posterior: Posterior[AnyProblem], x: Floats) -> Tensor:
    """Return the covariance of f at x, with one output's x after the other's."""
    joints = _joints(posterior, x)
    parts = ((tensor(joint.marginals.moments[0]), tensor(joint.covariance())) for joint in joints)
    return mixed(parts, posterior.weights)


def covariance_with_parameters(posterior: Posterior[AnyProblem], x: Floats) -> Tensor:
    """Return the joint covariance of f at x and then the weights of the kernel's curve term."""

    def member(joint: Joint, latent: Latent) -> tuple[Tensor, Tensor]:
        at = joint.marginals
        mean, covariance, cross = latent.curve_moments(tensor(at.x))
        cross = mean_slope(at.prior, at.r_mean, at.r_variance)[:, None] * cross
        rows = (
            torch.hstack([tensor(joint.covariance()), cross]),
            torch.hstack([cross.T, covariance]),
        )
        return torch.cat([tensor(at.moments[0]), mean]), torch.vstack(rows)

    whole = mixed(map(member, _joints(posterior, x), posterior.members), posterior.weights)
    return _given_priors(whole, cast(CurveTerm, posterior.problem.first.curve_term()))


def _given_priors(covariance: Tensor, term: CurveTerm) -> Tensor:
    """Return the covariance, conditioned on the user's priors.

    Each counts as one measurement of its parameter, of the same width.
    """
    jacobian = cast(Jacobian, term.jacobian)
    for along, prior in zip(jacobian.directions, jacobian.curve.formula.priors, strict=False):
        if prior is not None and along.any():
            reads = tensor(term.sd * along)
            sd = float(np.ptp(prior.ppf(special.ndtr([-1, 1])))) / 2
            shared = covariance[:, -len(reads) :] @ reads
            covariance -= torch.outer(shared, shared) / (shared[-len(reads) :] @ reads + sd**2)
    return covariance


def _chance_of_a_value(problem: Problem, at: Marginals, settings: Scatter) -> Floats:
    """Return the chance of not being censored, at a limit beyond which no row was measured."""
    rows = problem.rows
    chance = np.ones(len(at.x))
    f = array(at.prior.f(at.r_at(tensor(_SCORES)))).clip(*problem.mean_limits)
    for side in (-1, 1):
        if (is_limit := np.sign(rows.censored) == side).any():
            limit = side * (side * rows.y[is_limit]).max()
            if not (side * rows.y[rows.censored == 0] > side * limit).any():
                tails = problem.likelihood.log_tail(
                    np.full(len(at.x), limit), f, settings, side > 0
                )
                chance -= _WEIGHTS @ np.exp(tails) / _WEIGHTS.sum()
    return chance.clip(1e-9)


def noise_variance(posterior: Posterior, x: Floats, per_row: Mapping[str, Floats]) -> Floats:
    """Return the noise variance of one new observation at each x, on the scale of f.

    With groups, the observation is from a new group.
    """
    problem = posterior.problem
    at = posterior.marginals(x)
    seen = at if problem.groups is None else posterior.marginals(x, problem.rows_at(x))
    mean = seen.moments[0].clip(*problem.mean_limits)
    variance = seen.moments[1]
    by_member = [
        problem.likelihood.effective_variance(mean, variance, scatter) / np.square(size_of(scatter))
        for scatter in posterior.settings(per_row, x)
    ]
    noise = posterior.weights @ np.array(by_member) + (variance - at.moments[1]).clip(0)
    if problem.sliding:
        return noise + problem.sliding.from_x(problem.rows.axis.to_numbers(x))
    if not problem.rows.is_censored:
        return noise
    return noise / _chance_of_a_value(problem, seen, posterior.typical_settings(per_row, x))


_AT_LIMIT = 1e6  # stands for the infinite z of a model on a limit of its transform


@dataclass(frozen=True, eq=False)
class Moments:
    """The moments of z at each of some x, for each set of hyperparameters ("member").

    The mean is NaN where the model has no value.
    """

    means: Floats  # (members, x, outputs)
    covariances: Floats  # (members, x, outputs, outputs)
    weights: Floats

    def take(self, rows: Indices | Mask) -> Self:
        return replace(self, means=self.means[:, rows], covariances=self.covariances[:, rows])

    def joined(self, other: Self) -> Self:
        means = np.hstack([self.means, other.means])
        return replace(
            self, means=means, covariances=np.hstack([self.covariances, other.covariances])
        )

    def matched(self) -> tuple[Floats, Floats]:
        """Return the mean and covariance of the whole mixture at each x."""
        offsets = self.means - (mean := np.einsum("m,mnk->nk", self.weights, self.means))
        spread = self.covariances + offsets[..., None] * offsets[..., None, :]
        return mean, np.einsum("m,mnij->nij", self.weights, spread)


@dataclass(frozen=True, eq=False)
class Surrogate:
    """A fit as a search sees it. Its x always have a column for each input."""

    outputs: Sequence[Posterior]  # the marginal of each
    latents: Sequence[Latent]  # of them all; with several, over stacked x
    weights: Floats

    def sketch(self, size: int) -> Self:
        """Return the surrogate with only its `size` heaviest sets of hyperparameters."""
        weights = self.weights[:size]
        return replace(self, latents=self.latents[:size], weights=weights / weights.sum())

    def own(self, x: Floats) -> Floats:
        """Return x as the fit takes it: without its last axis, if there is one input."""
        return x if x.shape[1] > 1 else x[:, 0]

    def _points(self, x: Floats) -> Tensor:
        return torch.stack([stacked(tensor(x), index) for index in range(len(self.outputs))])

    def _prior_means(self, x: Floats) -> Floats:
        prior_means = np.full((len(self.latents), len(x), len(self.outputs)), np.nan)
        for index, posterior in enumerate(self.outputs):
            problem, h = posterior.problem, posterior.problem.transform
            model = problem.model.where_defined(self.own(x))
            if not (known := np.isfinite(model) & ~outside_range(h, model)).any():
                continue
            inputs = tensor(self.own(x)[known])
            model = model[known]
            limit = np.where(model - h.low < h.high - model, -_AT_LIMIT, _AT_LIMIT)
            for means, latent in zip(prior_means, posterior.members, strict=False):
                prior = problem.prior(latent.values, inputs, model)
                free = array(prior.base + prior.mean)
                means[known, index] = np.where(array(prior.at_limit), limit, free)
        return prior_means

    def moments(self, x: Floats) -> Moments:
        checkpoint()
        if len(self.outputs) > 1:
            by_member = [latent.blocks(self._points(x)) for latent in self.latents]
        else:
            pairs = (latent.marginals(tensor(self.own(x))) for latent in self.latents)
            by_member = [(mean[:, None], variance[:, None, None]) for mean, variance in pairs]
        means, covariances = (array(torch.stack(part)) for part in zip(*by_member, strict=True))
        return Moments(means + self._prior_means(x), covariances, self.weights)

    def covariance(self, member: int, x: Floats) -> Tensor:
        """Return z's covariance at one set of hyperparameters, shape (x, outputs, x, outputs)."""
        checkpoint()
        size = len(self.outputs)
        points = self._points(x).transpose(0, 1).flatten(0, 1) if size > 1 else tensor(self.own(x))
        return self.latents[member].joint(points)[1].view(len(x), size, len(x), size)

    def noise(self, x: Floats) -> Floats:
        """Return the noise variance of a new observation of each output, linearised in z."""
        noises = []
        for posterior in self.outputs:
            f = posterior.marginals(self.own(x)).quantile(0.5)
            slope = slope_at(posterior.problem.transform, f).clip(1e-50)
            noises.append(noise_variance(posterior, self.own(x), {}) / slope**2)
        return np.column_stack(noises)
