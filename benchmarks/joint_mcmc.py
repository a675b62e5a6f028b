"""Metropolis on the joint model of the parameters and the hyperparameters, in plain NumPy.

It takes nothing from the engine but the bounds and the scales of the hyperparameters' priors. With
Gaussian noise r is integrated out exactly, which is the quickest MCMC for this model. Otherwise an
unbiased estimate stands in for that integral, so the chain is still exact.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import interpolate, special

from tgp_widgets._types import Floats
from tgp_widgets.engine.model.parameters import Parameter

Named = Mapping[str, Floats]  # a column of values, one for each walker
LogLikelihood = Callable[[Floats, Named], Floats]
_RANDOM = np.random.default_rng(0)


def rbf(x: Floats, lengthscale: Floats, amplitude: Floats) -> Floats:
    steps = np.subtract.outer(x, x) ** 2 / (2 * lengthscale[..., None] ** 2)
    return amplitude[..., None] ** 2 * np.exp(-steps.clip(max=100))


def _factor(covariance: Floats) -> torch.Tensor:
    return torch.linalg.cholesky_ex(torch.from_numpy(covariance))[0]


def _whitened(root: torch.Tensor, errors: Floats) -> torch.Tensor:
    return torch.linalg.solve_triangular(root, torch.from_numpy(errors), upper=False)


def log_normal(errors: Floats, covariance: Floats) -> Floats:
    """`errors` has a column for each independent vector."""
    root = _factor(covariance)
    volume = errors.shape[-1] * root.diagonal(0, 1, 2).log().sum(1)
    return (-_whitened(root, errors).square().sum((1, 2)) / 2 - volume).numpy()


def log_latent(
    mean: Floats,
    kernel: Floats,
    seen: Floats,
    precision: Floats,
    log_likelihood: Callable[[Floats], Floats],
) -> Floats:
    """The log of an unbiased estimate of ∫ likelihood(z)·N(z; mean, kernel) dz.

    z is drawn given stand-in observations, `seen` with that precision, and weighted back.
    """
    size, count, draws = *mean.shape, 4
    scale, identity = np.sqrt(precision), np.eye(count)
    kernel = kernel + 1e-10 * kernel[:, :1, :1] * identity
    root = _factor(kernel * scale[:, None] * scale[..., None] + identity)
    errors = ((seen - mean) * scale)[..., None]
    prior = _factor(kernel).numpy() @ _RANDOM.standard_normal((size, count, draws))
    left = errors - scale[..., None] * prior - _RANDOM.standard_normal(prior.shape)
    pull = torch.cholesky_solve(torch.from_numpy(left), root).numpy() * scale[..., None]
    z = (mean[..., None] + prior + kernel @ pull).transpose(2, 0, 1)
    weights = log_likelihood(z) + (precision * (z - seen) ** 2).sum(2) / 2
    marginal = -_whitened(root, errors).square().sum((1, 2)) / 2 - root.diagonal(0, 1, 2).log().sum(
        1
    )
    return marginal.numpy() + special.logsumexp(weights, axis=0)


@functools.cache
def sigmoid_centre() -> Callable[[Floats, Floats], Floats]:
    """From logit(M) and the amplitude: the c for which sigmoid(c + amplitude·Z) has the mean M."""
    z, centres = np.linspace(-12, 12, 481), np.linspace(-200, 200, 2001)
    logits, amplitudes, table = np.linspace(-30, 30, 241), np.linspace(0, 10, 81), []
    for amplitude in amplitudes:
        logs = special.logsumexp(
            special.log_expit(centres[:, None] + amplitude * z) - z**2 / 2, axis=1
        )
        table.append(np.interp(logits, logs - logs[::-1], centres))
    spline = interpolate.RectBivariateSpline(logits, amplitudes, np.array(table).T, kx=1, ky=1)
    return lambda logit, amplitude: spline.ev(logit, amplitude + 0 * logit)


def _log_prior(parameter: Parameter, logs: Floats) -> Floats:
    """Of the logarithm, as the table in docs/method.md gives it."""
    offset = logs - np.log(parameter.starts[0])
    if parameter.role in ("amplitude", "noise", "group_size"):
        return -np.logaddexp(offset, -offset)
    return -(((offset - offset.clip(0, np.log(parameter.plateau))) / 1.5) ** 2) / 2


@dataclass(frozen=True)
class Chain:
    log_likelihood: LogLikelihood
    hyperparameters: Sequence[Parameter]
    low: Floats  # of θ, whose prior is flat
    high: Floats

    def log_density(self, state: Floats) -> Floats:
        size, own = len(self.low), self.hyperparameters
        low = np.append(self.low, np.log([p.low for p in own]))
        high = np.append(self.high, np.log([p.high for p in own]))
        found = np.full(len(state), -np.inf)
        if (inside := ((state > low) & (state < high)).all(axis=1)).any():
            logs = state[inside, size:].T
            named = {p.name: np.exp(v)[:, None] for p, v in zip(own, logs, strict=True)}
            with np.errstate(all="ignore"):
                found[inside] = self.log_likelihood(state[inside, :size], named)
            found[inside] += sum(_log_prior(p, v) for p, v in zip(own, logs, strict=True))
        return np.nan_to_num(found, nan=-np.inf, posinf=-np.inf)

    def _proposed(self, state: Floats, others: Floats, centre: Floats) -> tuple[Floats, Floats]:
        """Differential evolution; or a move along the funnel, which widens θ with the amplitude."""
        count, size = len(state), len(self.low)
        first, second = others[_RANDOM.integers(len(others), size=(2, count))]
        steps = (first - second) * np.exp(_RANDOM.normal(-0.7, 0.8, (count, 1)))
        kind = _RANDOM.integers(4, size=(count, 1))
        is_theta = np.arange(state.shape[1]) < size
        moved = state + steps * np.where(kind == 0, is_theta, np.where(kind == 1, ~is_theta, 1))
        growth = _RANDOM.normal(0, 0.7, (count, 1))
        names = np.array([p.name for p in self.hyperparameters])
        along = (names == "amplitude") + (names == "lengthscale") * _RANDOM.uniform(
            0, 0.6, (count, 1)
        )
        each = growth * _RANDOM.choice([0, 0.5, 1, 1], (count, size))
        widened = centre + (state[:, :size] - centre) * np.exp(each)
        funnel = np.hstack([widened, state[:, size:] + growth * along])
        return np.where(kind == 3, funnel, moved), each.sum(axis=1) * (kind[:, 0] == 3)

    def run(self, centre: Floats, sd: Floats, walkers: int, steps: int) -> Floats:
        """(steps, walkers, θ), after a fifth as many steps that are dropped."""
        logs = np.log([p.clip(p.starts[0]) for p in self.hyperparameters])
        noise = _RANDOM.standard_normal((2, walkers // 2, len(centre) + len(logs)))
        state = np.append(centre, logs) + noise * np.append(sd / 3, np.full(len(logs), 0.2))
        heights, kept = np.array([self.log_density(half) for half in state]), []
        for _ in range(steps + steps // 5):
            for half in (0, 1):
                trial, volume = self._proposed(state[half], state[1 - half], centre)
                there = self.log_density(trial)
                with np.errstate(all="ignore"):
                    moves = there + volume - heights[half] > -_RANDOM.exponential(size=len(trial))
                state[half, moves], heights[half, moves] = trial[moves], there[moves]
            kept.append(state[..., : len(centre)].reshape(walkers, -1).copy())
        return np.array(kept[steps // 5 :])
