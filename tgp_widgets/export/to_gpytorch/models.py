"""A solution as an `ExactGP` or an `ApproximateGP`, checked against the engine's own posterior."""

import math
from typing import Any

import gpytorch
import numpy as np
import torch
from torch import Tensor

from tgp_widgets._hooks import to_gpytorch
from tgp_widgets._limits import MAX_EXACT_VARIATIONAL
from tgp_widgets._notes import codes
from tgp_widgets.engine.hyperparameters.choice import allowing_for_curve
from tgp_widgets.engine.inference.exact import Covariance
from tgp_widgets.engine.inference.latent import Latent
from tgp_widgets.engine.model.coupled_kernel import stacked
from tgp_widgets.engine.numerics.tensors import array, eye, recording, tensor, thinned
from tgp_widgets.engine.numerics.triangular import factorise, solve_lower
from tgp_widgets.engine.problem.stacked import AnyProblem
from tgp_widgets.engine.solution import AnySolution, JointSolution, Solution
from tgp_widgets.export.to_gpytorch.prior import DiscrepancyKernel, DiscrepancyMean, Space

_JITTERS = 10.0 ** np.arange(-11, 1)  # of the prior variance
_CHECKED_POINTS = 200
_AGREEMENT = 0.02  # of a standard deviation


class _Exported:
    """What both kinds of model have: the prior, and the ways from the user's x and to f."""

    def _set_prior(self, solution: AnySolution, kernel: DiscrepancyKernel) -> None:
        self.covar_module = kernel
        self.mean_module = DiscrepancyMean(kernel)
        self._readers = {name: output.reader for name, output in solution.outputs.items()}

    def forward(self, x: Tensor) -> Any:
        return gpytorch.distributions.MultivariateNormal(self.mean_module(x), self.covar_module(x))

    def inputs(self, x: Any, output: str | None = None) -> Tensor:
        """Return x, given as for `Fit.predict`, as the tensor that this model takes.

        With several outputs, `output` names the one that these points read.
        """
        space = self.covar_module.space
        names = list(self._readers)
        points = tensor(self._readers[names[0]].inputs(x)[0])
        if space.is_stacked:
            if output not in names:
                raise ValueError(f"output must be one of {names}, not {output!r}.")
            points = stacked(points, names.index(output))
        return space.to_user(points)

    def f(self, r: Tensor, X: Tensor) -> Tensor:
        """Return the corrected curve at X for values or draws of r, differentiably.

        The last axes of r are those of X without its columns.
        """
        return self.covar_module.space.f(self.covar_module.values, r, X)


class ExactDiscrepancy(_Exported, gpytorch.models.ExactGP):  # type: ignore[misc]
    """An `ExactGP` of r, trained on the mean of y - M at each distinct x."""

    def __init__(self, solution: AnySolution, kernel: DiscrepancyKernel) -> None:
        problem = solution.problem
        data = Covariance.of_sites(problem.kernel, problem.sites)
        noise = data.pooled.noise_variance(kernel.values).detach()
        # GPyTorch's own floors on the noise suppose that y is of order one.
        if len(noise) == len(problem.rows) and (noise == noise[0]).all():
            positive = gpytorch.constraints.Positive(torch.exp, torch.log)
            likelihood = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=positive).double()
            likelihood.noise = noise[0]
        else:
            likelihood = gpytorch.likelihoods.FixedNoiseGaussianLikelihood(torch.ones_like(noise))
            likelihood.noise = noise
        super().__init__(kernel.space.to_user(problem.sites.x), data.errors, likelihood)
        self._set_prior(solution, kernel)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        # Above 800 points, GPyTorch would otherwise predict by conjugate gradients, roughly.
        with gpytorch.settings.max_cholesky_size(math.inf):
            return super().__call__(*arguments, **keywords)


def _whitened(latent: Latent) -> tuple[Tensor, Tensor, float]:
    """Return the mean and Cholesky factor of the whitened inducing values, and the jitter."""
    z = latent.inducing_points
    prior = latent.kernel.matrix(latent.values, z, z)
    mean, covariance = latent.joint(z)
    least = float(latent.kernel.largest(prior.diagonal(), z).min())
    for jitter in (least * _JITTERS).tolist():
        roots = (factorise(matrix + jitter * eye(len(z))) for matrix in (prior, covariance))
        prior_root, root = roots
        if prior_root is not None and root is not None:
            whitened = solve_lower(prior_root, mean[:, None])[:, 0]
            return whitened, solve_lower(prior_root, root), jitter
    raise ValueError("The kernel is not positive definite at these hyperparameters.")


class ApproximateDiscrepancy(_Exported, gpytorch.models.ApproximateGP):  # type: ignore[misc]
    """An `ApproximateGP` of r, with the fit's inducing points and its Gaussian posterior there."""

    def __init__(self, solution: AnySolution, kernel: DiscrepancyKernel, latent: Latent) -> None:
        mean, root, jitter = _whitened(latent)
        distribution = gpytorch.variational.CholeskyVariationalDistribution(len(mean)).double()
        distribution.initialize(variational_mean=mean, chol_variational_covar=root)
        strategy = gpytorch.variational.VariationalStrategy(
            self,
            kernel.space.to_user(latent.inducing_points),
            distribution,
            learn_inducing_locations=False,
            jitter_val=jitter,
        )
        strategy.variational_params_initialized.fill_(1)  # or its first call would start afresh
        super().__init__(strategy)
        self._set_prior(solution, kernel)


def _is_exact(problem: AnyProblem, latent: Latent) -> bool:
    is_independent = not (problem.is_tied or problem.row_noise)
    is_whole = not codes(latent.notes) & {"approximate", "too_coarse"}
    return problem.is_gaussian and is_independent and is_whole


def _require_agreement(model: Any, latent: Latent) -> None:
    """Refuse a model that GPyTorch's own arithmetic has moved away from the fit."""
    z = tensor(thinned(array(latent.inducing_points), _CHECKED_POINTS))
    z = torch.cat([z, z[:1]])  # GPyTorch warns of a prediction at just the training inputs
    x = model.covar_module.space.to_user(z)
    mean, variance = latent.marginals(z)
    theirs = model(x)
    their_sd = theirs.lazy_covariance_matrix.diagonal().clamp_min(0).sqrt()
    misses = (theirs.mean - model.mean_module(x) - mean).abs() + (their_sd - variance.sqrt()).abs()
    rounding = 1e-4 * latent.kernel.largest(variance, z).sqrt()
    if not (misses <= _AGREEMENT * variance.sqrt() + rounding).all():
        raise ValueError(
            "GPyTorch's solvers cannot reproduce this fit: its variances span too many orders of "
            "magnitude. Give several outputs units of like size, or pin a larger noise_sd."
        )


def exported(solution: AnySolution) -> Any:
    """Return the solution's posterior of r as a GPyTorch model, in evaluation mode."""
    posterior, problem = solution.posterior, solution.problem
    if problem.first.own_error:
        raise ValueError(
            "This model brings its own uncertainty, which has no slopes along x for GPyTorch to "
            "follow. To take it as exact, fit with its predictions alone, as a plain function."
        )
    with recording():
        if len(posterior.members) > 1:
            posterior = allowing_for_curve(problem, posterior.values, is_preview=False)
        latent = posterior.members[0]
        if (size := len(latent.inducing_points)) > MAX_EXACT_VARIATIONAL:
            raise ValueError(
                f"This fit rests on {size:,} points, and a GPyTorch model's matrices are dense; "
                f"the limit is {MAX_EXACT_VARIATIONAL:,}. Use a smoother kernel, or fewer rows."
            )
        kernel = DiscrepancyKernel(Space(problem), latent.kernel, posterior.values)
        model: Any
        if _is_exact(problem, latent):
            model = ExactDiscrepancy(solution, kernel)
        else:
            model = ApproximateDiscrepancy(solution, kernel, latent)
        with torch.no_grad():
            _require_agreement(model.eval(), latent)
    return model.train().eval()  # which drops the caches that were made without gradients


def register_gpytorch() -> None:
    for kind in (Solution, JointSolution):
        to_gpytorch.register(kind, exported)
