"""How an observation scatters around f."""

from tgp_widgets.engine.model.likelihoods.base import Likelihood, Scatter, size_of
from tgp_widgets.engine.model.likelihoods.counts import Bernoulli, Binomial, Poisson
from tgp_widgets.engine.model.likelihoods.gamma import Gamma
from tgp_widgets.engine.model.likelihoods.gaussian import Gaussian, PooledGaussian
from tgp_widgets.engine.model.likelihoods.lognormal import LogNormal
from tgp_widgets.engine.model.likelihoods.overdispersed import BetaBinomial, NegativeBinomial
from tgp_widgets.engine.model.likelihoods.pooling import Pooled, Totals
from tgp_widgets.engine.model.likelihoods.student_t import StudentT

__all__ = ["LIKELIHOODS", "Likelihood", "Pooled", "PooledGaussian", "Scatter", "Totals", "size_of"]

# Trials or an exposure imply the first one here that takes them.
LIKELIHOODS: dict[str, Likelihood] = {
    likelihood.name: likelihood
    for likelihood in (
        Gaussian(),
        StudentT(),
        Gamma(),
        LogNormal(),
        Bernoulli(),
        Binomial(),
        BetaBinomial(),
        Poisson(),
        NegativeBinomial(),
    )
}
