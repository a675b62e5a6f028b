"""The predictive distribution at held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from tgp_widgets._types import Floats, Indices
from tgp_widgets.data.observations import MAX_DISTINCT_X, Observations
from tgp_widgets.engine.design import Design
from tgp_widgets.engine.posterior import Posterior
from tgp_widgets.engine.tensors import array, tensor

SIMULATIONS = 1_999


def _covariance(draws: Floats) -> Floats:
    return np.atleast_2d(array(tensor(draws).T.cov()))


def draw_predictors(
    posterior: Posterior, design: Design, size: int, random: np.random.Generator
) -> Floats:
    """Joint draws of each site's mean, or of its log-odds."""
    if len(design.x) > MAX_DISTINCT_X:
        raise ValueError(
            f"The held-out rows read f at {len(design.x):,} distinct x; the limit is "
            f"{MAX_DISTINCT_X:,}. Hold out fewer."
        )
    f = posterior.joint(design.x).sample(size, random)
    return design.predict(f, posterior.problem.component_params)


@dataclass(frozen=True, eq=False)
class Predictive:
    """The mean of an observation at each site, as `link` of a Gaussian latent variable."""

    site: Indices  # of each row
    mean: Floats
    covariance: Floats
    draws: Floats  # empty where nothing needs simulating
    latent_mean: Floats
    latent_covariance: Floats
    link: Callable[[Floats, int], Floats]  # of values of the latent variable, at one site

    @classmethod
    def at(cls, posterior: Posterior, rows: Observations, random: np.random.Generator) -> Self:
        design = Design.of(rows)
        if design.component:
            return cls._of_component(posterior, design, random)
        joint = posterior.joint(design.x)
        prior, gaussian = joint.marginals.prior, posterior.problem.is_gaussian
        return cls(
            design.of_row,
            joint.marginals.moments[0],
            joint.covariance(),
            np.empty((0, len(design.x))) if gaussian else joint.sample(SIMULATIONS, random),
            array(joint.marginals.r_mean),
            array(joint.r_covariance),
            lambda r, site: array(prior.take(torch.tensor(site)).f(tensor(r))),
        )

    @classmethod
    def _of_component(
        cls, posterior: Posterior, design: Design, random: np.random.Generator
    ) -> Self:
        # Moments come from draws of their own, or the simulated sets would fit them too well.
        predictors = draw_predictors(posterior, design, 2 * SIMULATIONS, random)
        for_moments, for_reference = np.split(predictors, 2)
        means = design.mean(for_moments)
        return cls(
            design.of_row,
            means.mean(axis=0),
            _covariance(means),
            design.mean(for_reference),
            for_moments.mean(axis=0),
            _covariance(for_moments),
            lambda latent, _: design.mean(latent),
        )


def expected_rates(posterior: Posterior, design: Design) -> tuple[Floats, Floats]:
    """A component's mean observation at each site: under f, and under M."""
    problem, x = posterior.problem, tensor(design.x)
    model = problem.model_at(design.x)
    prior = problem.prior(posterior.latent.values, x, model)
    r = prior.mean + posterior.latent.draws(x, 256, np.random.default_rng(problem.seed))
    corrected, plain = (
        design.mean(design.predict(f, problem.component_params)) for f in (array(prior.f(r)), model)
    )
    return corrected.mean(axis=0), plain
