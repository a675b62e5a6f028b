"""Inference in runs along one input, against dense NumPy."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

import tgp_widgets as tgp
from tgp_widgets.engine.inference import sequential
from tgp_widgets.engine.inference.exact import ExactEvidence, ExactLatent
from tgp_widgets.engine.inference.sequential import SequentialEvidence, SequentialLatent
from tgp_widgets.engine.model.kernels import CurveTerm
from tgp_widgets.engine.numerics.tensors import tensor, tensors
from tgp_widgets.engine.result import solution_of

SIZE = 431  # which leaves the last run short


def matern(order, t):
    t = np.sqrt(order) * np.abs(t)
    return {1: 1, 3: 1 + t, 5: 1 + t + t**2 / 3}[order] * np.exp(-t)


def rbf(t):
    return np.exp(-(t**2) / 2)


def periodic(d):
    return np.exp(-2 * np.sin(np.pi * d / 0.7) ** 2 / 0.8)


CYCLE = {"periodic.period": 0.7, "periodic.shape": 0.8}
# From the distance, that in lengthscales, and the product of the standardised x.
KERNELS = {
    "rbf": (lambda d, t, u: rbf(t), {}),
    "matern12": (lambda d, t, u: matern(1, t), {}),
    "matern32": (lambda d, t, u: matern(3, t), {}),
    "matern52": (lambda d, t, u: matern(5, t), {}),
    "rbf + periodic": (
        lambda d, t, u: rbf(t) + 0.25 * periodic(d),
        CYCLE | {"periodic.amplitude": 0.5},
    ),
    "matern32 * periodic": (lambda d, t, u: matern(3, t) * periodic(d), CYCLE),
    "matern52 * linear": (lambda d, t, u: matern(5, t) * u, {}),
}


def inputs(layout):
    random = np.random.default_rng(0)
    if layout == "even":
        return np.sort(random.uniform(0, 10, SIZE))
    centres, widths = np.array([0, 3, 3.3, 10]), np.array([1e-7, 0.1, 0.5, 0.01])
    which = random.choice(4, SIZE)
    return np.sort(random.normal(centres[which], widths[which]))


def posed(kernel, x, lengthscale, noise=0.1):
    y = np.sin(3 * x) + noise * np.random.default_rng(1).normal(size=len(x))
    pins = {"lengthscale": lengthscale, "amplitude": 1.0, "noise_sd": noise}
    own = KERNELS.get(kernel, (None, {}))[1]
    fit = tgp.fit(
        x=x, y=y, model=np.zeros_like, kernel=kernel, kernel_params=own, inference="exact", **pins
    )
    return y, solution_of(fit).posterior


def assert_matches(latent, covariance, x, y, noise, tolerance=1e-7):
    new = np.random.default_rng(2).permutation(np.append(np.linspace(-3, 13, 90), x[::6]))
    gram, cross = covariance(x, x) + noise**2 * np.eye(len(x)), covariance(x, new)
    mean = cross.T @ np.linalg.solve(gram, y)
    joint = covariance(new, new) - cross.T @ np.linalg.solve(gram, cross)
    sd = np.sqrt(joint.diagonal())
    assert isinstance(latent, SequentialLatent)
    density = stats.multivariate_normal(
        cov=stats.Covariance.from_cholesky(np.linalg.cholesky(gram))
    )
    assert latent.log_evidence == pytest.approx(density.logpdf(y), rel=tolerance)
    own_mean, own_variance = (each.numpy() for each in latent.marginals(tensor(new)))
    np.testing.assert_allclose(own_mean / sd, mean / sd, rtol=0, atol=100 * tolerance)
    np.testing.assert_allclose(own_variance, sd**2, rtol=10 * tolerance)
    own_mean, own_joint = (each.numpy() for each in latent.joint(tensor(new)))
    np.testing.assert_allclose(own_mean / sd, mean / sd, rtol=0, atol=100 * tolerance)
    np.testing.assert_allclose((own_joint - joint) / np.outer(sd, sd), 0, atol=10 * tolerance)
    through = latent.coefficients.numpy() @ cross
    np.testing.assert_allclose(through / sd, mean / sd, rtol=0, atol=100 * tolerance)


def dense(kernel, x, lengthscale):
    def covariance(a, b):
        d, u = a[:, None] - b, np.outer(a - x.mean(), b - x.mean()) / x.var()
        return KERNELS[kernel][0](d, d / lengthscale, u)

    return covariance


@pytest.mark.parametrize("layout", ["even", "clustered"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_evidence_and_predictions(kernel, layout):
    x = inputs(layout)
    for lengthscale in (0.004, 0.4, 90):
        y, posterior = posed(kernel, x, lengthscale)
        assert_matches(posterior.members[0], dense(kernel, x, lengthscale), x, y, 0.1)


@pytest.mark.parametrize("kernel", ["rbf", "matern52"])
def test_a_tiny_noise(kernel):
    x = inputs("even")
    y, posterior = posed(kernel, x, 0.6, noise=1e-4)
    assert_matches(posterior.members[0], dense(kernel, x, 0.6), x, y, 1e-4, tolerance=1e-4)


def with_line(kernel):
    return replace(kernel, curve_term=CurveTerm(lambda x: torch.stack([x**0, x / 5], 1), 2.0))


def test_the_term_of_a_fitted_curve():
    x = inputs("even")
    y, posterior = posed("matern32", x, 0.4)
    evidence = SequentialEvidence(with_line(posterior.problem.kernel), posterior.problem.sites)
    own = dense("matern32", x, 0.4)
    latent = evidence.latent(tensors(posterior.values))
    assert_matches(latent, lambda a, b: own(a, b) + 4 * (1 + np.outer(a, b) / 25), x, y, 0.1)


@pytest.mark.parametrize("lengthscale", [0.05, 3])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_gradient_is_the_dense_one(kernel, lengthscale):
    _, posterior = posed(kernel, inputs("even"), lengthscale)
    found = []
    for kind in (SequentialEvidence, ExactEvidence):
        values = {name: v.requires_grad_() for name, v in tensors(posterior.values).items()}
        evidence = kind(with_line(posterior.problem.kernel), posterior.problem.sites)
        found.append(torch.stack(torch.autograd.grad(evidence(values, 0), list(values.values()))))
    np.testing.assert_allclose(*found, rtol=1e-6, atol=1e-6)


def test_a_state_that_is_not_the_kernels_is_not_used(monkeypatch):
    state_of = sequential.state_of
    monkeypatch.setattr(
        sequential, "state_of", lambda k, v: state_of(k, v | {"lengthscale": tensor(1)})
    )
    assert isinstance(posed("rbf", inputs("even"), 0.4)[1].members[0], ExactLatent)


def test_a_kernel_without_a_state_is_dense():
    x = inputs("even")
    pins = {"lengthscale": 1, "amplitude": 1, "noise_sd": 1, "kernel_params": {"rq.alpha": 2}}
    fit = tgp.fit(x=x, y=np.sin(x), model=np.zeros_like, kernel="rq", inference="exact", **pins)
    assert isinstance(solution_of(fit).posterior.members[0], ExactLatent)
