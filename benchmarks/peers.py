"""The same work done with scikit-learn, plain GPyTorch and celerite2."""

from collections.abc import Callable
from typing import Any

import gpytorch
import numpy as np
import torch
from torch import Tensor

import tgp_widgets as tgp
from benchmarks.workloads import AMPLITUDE, GRID, HELD_OUT, NOISE, Work, lengthscale, model, rows
from tgp_widgets._types import Floats

# From a lengthscale and held-out x: the mean and SD on GRID, and the held-out mean and covariance.
Predict = Callable[[float, Floats], tuple[Floats, Floats, Floats, Floats]]


def residuals(size: int, seed: int = 0) -> tuple[Floats, Floats]:
    data = rows(size, seed)
    x = data["x"].to_numpy(copy=True)
    return x, data["y"].to_numpy() - model(x)


def _updating(predict: Predict) -> Work:
    x, errors = residuals(HELD_OUT, 1)

    def work(index: int) -> dict[str, Any]:
        mean, sd, held_mean, covariance = predict(lengthscale(index), x)
        check = tgp.validate(errors, held_mean, covariance + NOISE**2 * np.eye(len(x)), x)
        summary = {"delta": np.abs(mean).mean(), "u_delta": 3.92 * sd.mean(), "chi2": check.chi2}
        return {"mean": mean, "sd": sd, **summary}

    return work


def _scikit_regressor(kernel: str, length: float, is_fixed: bool) -> Any:
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    shape = kernels.RBF(length) if kernel == "rbf" else kernels.Matern(length, nu=2.5)
    if is_fixed:
        return GaussianProcessRegressor(AMPLITUDE**2 * shape, alpha=NOISE**2, optimizer=None)
    return GaussianProcessRegressor(AMPLITUDE**2 * shape + kernels.WhiteKernel(NOISE**2))


def scikit_update(size: int, kernel: str) -> Work:
    x, errors = residuals(size)

    def predict(length: float, held: Floats) -> Any:
        regressor = _scikit_regressor(kernel, length, True).fit(x[:, None], errors)
        bands = regressor.predict(GRID[:, None], return_std=True)
        return *bands, *regressor.predict(held[:, None], return_cov=True)

    return _updating(predict)


def scikit_fit(size: int, kernel: str) -> Work:
    """One start, and a good one: the hyperparameters of the updates."""
    x, errors = residuals(size)

    def work(_: int) -> dict[str, Any]:
        regressor = _scikit_regressor(kernel, 1.0, False).fit(x[:, None], errors)
        return {"evidence": regressor.log_marginal_likelihood_value_}

    return work


class Regression(gpytorch.models.ExactGP):  # type: ignore[misc]
    def __init__(self, x: Floats, y: Floats, kernel: str, inducing: int = 0) -> None:
        likelihood = gpytorch.likelihoods.GaussianLikelihood()
        super().__init__(torch.tensor(x), torch.tensor(y), likelihood)
        shape = (
            gpytorch.kernels.RBFKernel() if kernel == "rbf" else gpytorch.kernels.MaternKernel(2.5)
        )
        self.scaled = self.kernel = gpytorch.kernels.ScaleKernel(shape)
        if inducing:
            points = torch.linspace(x.min(), x.max(), inducing)
            self.kernel = gpytorch.kernels.InducingPointKernel(self.scaled, points, likelihood)
            self.kernel.inducing_points.requires_grad_(False)
        self.double()

    def forward(self, x: Tensor) -> Any:
        return gpytorch.distributions.MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))

    def pin(self, length: float) -> None:
        self.train()
        self.scaled.base_kernel.lengthscale, self.scaled.outputscale = length, AMPLITUDE**2
        self.likelihood.noise = NOISE**2

    def evidence(self) -> Tensor:
        """For each row."""
        marginal = gpytorch.mlls.ExactMarginalLogLikelihood(self.likelihood, self)
        with gpytorch.settings.max_cholesky_size(10**6):
            return marginal(self(*self.train_inputs), self.train_targets)


def gpytorch_update(size: int, kernel: str, inducing: int = 0) -> Work:
    gp = Regression(*residuals(size), kernel, inducing)

    def predict(length: float, held: Floats) -> Any:
        gp.pin(length)
        with torch.no_grad(), gpytorch.settings.max_cholesky_size(10**6):
            both = gp.eval()(torch.tensor(np.append(GRID, held)))
            mean, covariance, size = both.mean.numpy(), both.covariance_matrix.numpy(), len(GRID)
        return (
            mean[:size],
            np.sqrt(covariance.diagonal()[:size]),
            mean[size:],
            covariance[size:, size:],
        )

    return _updating(predict)


def gpytorch_fit(size: int, kernel: str, inducing: int = 0) -> Work:
    def work(_: int) -> dict[str, Any]:
        gp = Regression(*residuals(size), kernel, inducing)
        gp.pin(1.0)
        free = [parameter for parameter in gp.parameters() if parameter.requires_grad]
        optimiser = torch.optim.LBFGS(free, max_iter=50, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            (value := -gp.evidence()).backward()
            return value

        optimiser.step(loss)
        return {"evidence": size * float(gp.evidence().detach())}

    return work


def celerite_update(size: int, with_bands: bool = True) -> Work:
    """Its variances take one solve for each point; done in blocks, they fit in memory."""
    import celerite2

    x, errors = residuals(size)

    def factorised(length: float) -> Any:
        term = celerite2.terms.Matern32Term(sigma=AMPLITUDE, rho=length, eps=1e-4)
        return celerite2.GaussianProcess(term, x, yerr=NOISE)

    def predict(length: float, held: Floats) -> Any:
        gp, variances, removed = factorised(length), [], []
        for block in np.split(GRID, 30):
            variances.append(gp.predict(errors, block, return_var=True)[1])
        for column in held:
            removed.append(gp.predict(gp.kernel.get_value(x - column), held))
        covariance = gp.kernel.get_value(held[:, None] - held) - np.array(removed)
        means = gp.predict(errors, GRID), gp.predict(errors, held)
        return (
            means[0],
            np.sqrt(np.concatenate(variances)),
            means[1],
            (covariance + covariance.T) / 2,
        )

    if with_bands:
        return _updating(predict)
    return lambda index: {"mean": factorised(lengthscale(index)).predict(errors, GRID)}
