"""How an observation scatters around f."""

from tgp_widgets.engine.likelihoods.base import Likelihood, Pooled, Settings, Totals, size_of
from tgp_widgets.engine.likelihoods.continuous import Gamma, Gaussian, PooledGaussian, StudentT
from tgp_widgets.engine.likelihoods.counts import Bernoulli, Binomial, Poisson

__all__ = [
    "LIKELIHOODS",
    "Bernoulli",
    "Binomial",
    "Gamma",
    "Gaussian",
    "Likelihood",
    "Pooled",
    "PooledGaussian",
    "Settings",
    "StudentT",
    "Totals",
    "size_of",
]

LIKELIHOODS: dict[str, Likelihood] = {
    likelihood.name: likelihood
    for likelihood in (Gaussian(), StudentT(), Gamma(), Bernoulli(), Binomial(), Poisson())
}
