"""An update with five outputs at the same x: ours, and that of GPyTorch's multitask ExactGP."""

from typing import Any

import gpytorch
import numpy as np
import torch
from torch import Tensor

import tgp_widgets as tgp
from benchmarks.workloads import AMPLITUDE, GRID, HELD_OUT, NOISE, Work, lengthscale
from tgp_widgets._types import Floats

_OUTPUTS = 5
_CORRELATION = 0.6 + 0.4 * np.eye(_OUTPUTS)


def _rows(size: int, seed: int = 0) -> tuple[Floats, Floats]:
    random = np.random.default_rng(seed)
    x = random.uniform(GRID[0], GRID[-1], size)
    waves = np.sin(x[:, None] + 0.4 * np.arange(_OUTPUTS))
    return x, random.normal(AMPLITUDE * waves, NOISE)


def our_update(size: int) -> Work:
    (x, y), (held_x, held_y) = _rows(size), _rows(HELD_OUT // _OUTPUTS, 1)
    pins: dict[str, Any] = {"amplitude": AMPLITUDE, "noise_sd": NOISE, "coupling": _CORRELATION}
    first = tgp.fit(x=x, y=y, model=lambda x: 0, lengthscale=1.0, **pins)

    def work(index: int) -> dict[str, Any]:
        fit = first.replace(lengthscale=lengthscale(index))
        bands, check = fit.predict(GRID), fit.validate(x=held_x, y=held_y)
        found = {"mean": bands["mean"].to_numpy(), "sd": bands["sd"].to_numpy()}
        return found | {"delta": fit.delta, "u_delta": fit.u_delta, "chi2": check.chi2}

    return work


class _Multitask(gpytorch.models.ExactGP):  # type: ignore[misc]
    def __init__(self, x: Floats, y: Floats) -> None:
        noise = gpytorch.likelihoods.MultitaskGaussianLikelihood(_OUTPUTS, has_task_noise=False)
        super().__init__(torch.tensor(x), torch.tensor(y), noise)
        self.kernel = gpytorch.kernels.MultitaskKernel(gpytorch.kernels.RBFKernel(), _OUTPUTS)
        self.double()
        tasks = self.kernel.task_covar_module
        tasks.covar_factor.data.fill_(AMPLITUDE * 0.6**0.5)
        tasks.var = torch.full((_OUTPUTS,), 0.4 * AMPLITUDE**2, dtype=torch.float64)
        noise.noise = NOISE**2

    def forward(self, x: Tensor) -> Any:
        mean = x.new_zeros(len(x), _OUTPUTS)
        return gpytorch.distributions.MultitaskMultivariateNormal(mean, self.kernel(x))


def gpytorch_update(size: int) -> Work:
    """With its own settings, under which it uses the Kronecker structure and is exact."""
    gp, (held_x, held_y) = _Multitask(*_rows(size)), _rows(HELD_OUT // _OUTPUTS, 1)

    def work(index: int) -> dict[str, Any]:
        gp.train().kernel.data_covar_module.lengthscale = lengthscale(index)
        with torch.no_grad():
            both = gp.eval()(torch.tensor(np.append(GRID, held_x)))
            mean, covariance = both.mean.numpy(), both.covariance_matrix.numpy()
        cells = len(GRID) * _OUTPUTS
        sd = np.sqrt(covariance.diagonal()[:cells]).reshape(-1, _OUTPUTS)
        held = covariance[cells:, cells:] + NOISE**2 * np.eye(held_y.size)
        check = tgp.validate(held_y.ravel(), mean[len(GRID) :].ravel(), held)
        return {"mean": mean[: len(GRID)].T.ravel(), "sd": sd.T.ravel(), "chi2": check.chi2}

    return work
