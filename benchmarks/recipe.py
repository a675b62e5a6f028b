"""The published recipe, written from the paper's text in plain GPyTorch: 1,000 steps of Adam."""

from collections.abc import Callable
from typing import Any

import gpytorch
import torch
from torch import Tensor

import tgp_widgets as tgp
from benchmarks.peers import Regression
from benchmarks.workloads import RISK, Work, growth_model, risk_choices

STEPS, INDUCING, DRAWS = 1_000, 50, 100


def _adam(module: torch.nn.Module, objective: Callable[[], Tensor], rate: float) -> None:
    optimiser = torch.optim.Adam(module.parameters(), lr=rate)
    for _ in range(STEPS):
        optimiser.zero_grad()
        (-objective()).backward()
        optimiser.step()


def growth_fit() -> Work:
    data = tgp.datasets.growth()
    age = data["age"].to_numpy(float)
    errors = data["height"].to_numpy() - growth_model(age)

    def work(_: int) -> dict[str, Any]:
        gp = Regression(age, errors, "rbf")
        _adam(gp, gp.evidence, 0.1)
        return {"evidence": len(age) * float(gp.evidence().detach())}

    return work


class _Variational(gpytorch.models.ApproximateGP):  # type: ignore[misc]
    def __init__(self) -> None:
        q = gpytorch.variational.CholeskyVariationalDistribution(INDUCING)
        points = torch.linspace(0, 1, INDUCING)
        super().__init__(gpytorch.variational.VariationalStrategy(self, points, q, False))
        self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel())

    def forward(self, x: Tensor) -> Any:
        return gpytorch.distributions.MultivariateNormal(x.new_zeros(x.shape[:-1]), self.kernel(x))


def risk_fit() -> Work:
    """The sigmoid with Taylor's correction, and joint draws of r at all the outcomes."""
    data = risk_choices()
    outcomes = torch.tensor(data[["a1", "a2", "b1", "b2"]].to_numpy())
    chances = torch.tensor(data[["pa1", "pa2", "pb1", "pb2"]].to_numpy() * [-1, -1, 1, 1])
    signs = torch.tensor(2.0 * data["chose_b"].to_numpy() - 1)
    bend = outcomes * (1 - outcomes) * (1 - 2 * outcomes)

    def work(_: int) -> dict[str, Any]:
        torch.manual_seed(0)
        gp = _Variational().double()

        def elbo() -> Tensor:
            r = gp(outcomes.flatten()).rsample(torch.Size([DRAWS])).view(DRAWS, *outcomes.shape)
            utility = (outcomes.logit() + r).sigmoid() - gp.kernel.outputscale / 2 * bend
            log_odds = RISK["inverse_temperature"] * (utility * chances).sum(-1)
            fit = torch.nn.functional.logsigmoid(signs * log_odds).mean(0).sum()
            return fit - gp.variational_strategy.kl_divergence()

        _adam(gp, elbo, 0.05)
        return {"evidence": sum(float(elbo().detach()) for _ in range(5)) / 5}

    return work
