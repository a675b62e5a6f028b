"""The posterior of f and of new observations, on the engine's numeric x."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, cast

import numpy as np
import torch
from scipy import special
from torch import Tensor
from typing_extensions import TypeVar

from tgp_widgets._memo import kept
from tgp_widgets._notes import Notes
from tgp_widgets._types import Floats
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.per_row import NOISE_SD, WIDENING
from tgp_widgets.engine.inference.evidence import evidence_of
from tgp_widgets.engine.inference.latent import Latent, OutputLatent
from tgp_widgets.engine.model.corrections import Prior
from tgp_widgets.engine.model.coupled_kernel import CoupledKernel
from tgp_widgets.engine.model.likelihoods import Scatter, size_of
from tgp_widgets.engine.numerics.tensors import arange, array, eye, outer, tensor, tensors
from tgp_widgets.engine.posterior.marginals import (
    LEVELS,
    Joint,
    Marginals,
    MixedJoint,
    MixedMarginals,
    Runs,
    mixture_quantiles,
)
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.problem.stacked import AnyProblem, SomeProblem, x_of_all

# A `Posterior` without brackets is that of one output.
OfProblem = TypeVar("OfProblem", bound=AnyProblem, default=Problem, covariant=True)

_KEPT_JOINT = 500  # points, up to which the covariance at each set of hyperparameters is kept
_BATCHED_JOINT = 128  # and up to which they are made at once, and kept for the next call
_BATCHED_ENTRIES = 200_000  # inducing points times x, up to which marginals are made at once


@dataclass(frozen=True, eq=False)
class Posterior(Generic[OfProblem]):
    """A weighted mixture of Gaussian posteriors of r.

    Each "member" is the posterior at one set of hyperparameters; often there is only one. Over
    several outputs, x is stacked, and `outputs` has what concerns new observations.
    """

    problem: OfProblem
    values: Mapping[str, float]  # of a mixture: the medians
    members: tuple[Latent, ...]  # heaviest first
    weights: Floats
    log_evidence: float
    notes: Notes
    # Further sets of hyperparameters, equally likely, for where the members cover them thinly.
    spare_values: tuple[Mapping[str, float], ...] = field(default=(), kw_only=True)

    @staticmethod
    def at(
        problem: SomeProblem, values: Mapping[str, float], is_preview: bool = False
    ) -> "Posterior[SomeProblem]":
        """Return the posterior at one set of hyperparameters."""
        latent = evidence_of(problem, is_preview).latent(tensors(values))
        notes = () if is_preview else latent.notes
        return Posterior(problem, dict(values), (latent,), np.ones(1), latent.log_evidence, notes)

    @property
    def outputs(self) -> Mapping[str, "Posterior"]:
        """Each output's marginal posterior, by name. It has the log evidence of them all."""
        if isinstance(self.problem, Problem):
            return {self.problem.name: cast(Posterior, self)}
        return self._marginals

    @functools.cached_property
    def _marginals(self) -> Mapping[str, "Posterior"]:
        problem = self.problem
        marginals = {}
        has_curve_term = self.members[0].kernel.curve_term is not None
        medians = problem.split(self.values)
        sets = [problem.split(m.values) for m in self.members]
        for index, (name, output) in enumerate(problem.outputs.items()):
            kernel = replace(
                output.kernel, curve_term=output.curve_term() if has_curve_term else None
            )
            members = tuple(
                OutputLatent(
                    kernel, scatter[index], m.inducing_points, m.log_evidence, m.notes, m, index
                )
                for m, scatter in zip(self.members, sets, strict=True)
            )
            of_one = cast(Posterior, self)
            marginals[name] = replace(
                of_one, problem=output, values=medians[index], members=members
            )
        return marginals

    @functools.cached_property
    def _without_known_term(self) -> Self:
        return replace(self, members=tuple(member.without_known_term() for member in self.members))

    @property
    def of_discrepancy(self) -> Self:
        """The posterior whose f - M is the discrepancy alone, without the model's own error."""
        return self._without_known_term if self.members[0].kernel.known_term else self

    @property
    def is_marginal(self) -> bool:
        """Whether it is that of one output among several."""
        return isinstance(self.members[0], OutputLatent)

    @property
    def is_normal(self) -> bool:
        """Whether predictions of new observations are exactly Gaussian."""
        return self.problem.is_gaussian and len(self.members) == 1

    @functools.cached_property
    def batches(self) -> tuple[Latent, ...]:
        """The members as one batch, if they are small and alike; or else one by one."""
        first, *others = self.members
        together = first.batched_with(others) if others else None
        return self.members if together is None else (together,)

    def _moments(
        self, latent: Latent, x: Floats, model: Floats, rows: Observations | None, is_joint: bool
    ) -> tuple[Prior, Tensor, Tensor]:
        """Return the prior at x, and the posterior mean and variance or covariance of r."""
        inputs = tensor(x)
        prior = self.problem.prior(latent.values, inputs, model)
        if rows is not None and self.problem.is_tied:
            return prior, *latent.at_rows(rows, prior, is_joint)
        mean, spread = latent.joint(inputs) if is_joint else latent.marginals(inputs)
        return prior, prior.mean + mean, spread

    def _marginals_of(
        self, latents: Sequence[Latent], x: Floats, rows: Observations | None
    ) -> list[Marginals]:
        model = self.problem.model_at(x)
        return [Marginals(x, *self._moments(m, x, model, rows, is_joint=False)) for m in latents]

    def member_marginals(self, x: Floats, rows: Observations | None = None) -> Marginals:
        """Return the posterior at each x by itself, with a leading axis for the members."""
        # Over very many x, a batch would gain nothing, and take much memory.
        is_many = len(x) * len(self.members[0].inducing_points) > _BATCHED_ENTRIES
        latents = self.members if is_many else self.batches
        return Marginals.stacked(self._marginals_of(latents, x, rows))

    def marginals(self, x: Floats, rows: Observations | None = None) -> Marginals:
        """Return the posterior at each x by itself.

        Given `rows` at x that have groups or correlated errors, it is that of what they read: their
        groups' f, or f plus their errors.
        """
        if len(self.members) == 1:
            return self._marginals_of(self.members, x, rows)[0]
        return MixedMarginals.of(self.member_marginals(x, rows), self.weights)

    def member_joint(
        self, latent: Latent, x: Floats, model: Floats, rows: Observations | None = None
    ) -> Joint:
        """Return the joint posterior at x under one member, or a batch of them. `model` is M."""
        prior, mean, covariance = self._moments(latent, x, model, rows, is_joint=True)
        variance = covariance.diagonal(0, -2, -1).clone()
        return Joint(Marginals(x, prior, mean, variance), covariance)

    def member_joints(self, x: Floats, rows: Observations | None = None) -> Runs:
        """Return what gives the members' joint posteriors at x, in batches."""
        model = self.problem.model_at(x)
        latents = self.batches if len(x) <= _BATCHED_JOINT else self.members

        def each() -> Iterator[tuple[slice, Joint]]:
            for index, latent in enumerate(latents):
                joint = self.member_joint(latent, x, model, rows).as_batch()
                yield slice(index, index + len(joint.r_covariance)), joint

        if len(x) > _KEPT_JOINT:
            return each
        if len(x) > _BATCHED_JOINT or (rows is not None and self.problem.is_tied):
            return functools.cache(lambda: list(each()))
        # A check asks three times, and the rougher kernel's is the same for every slider value.
        return lambda: kept(self, "joints", lambda: list(each()), x.tobytes())

    def joint(self, x: Floats, rows: Observations | None = None) -> Joint:
        if len(self.members) == 1:
            return self.member_joint(self.members[0], x, self.problem.model_at(x), rows)
        return MixedJoint.of(self.member_joints(x, rows), self.weights)

    @functools.cached_property
    def member_values(self) -> list[dict[str, float]]:
        return [{n: float(value) for n, value in m.values.items()} for m in self.members]

    def settings(self: "Posterior", per_row: Mapping[str, Floats], x: Floats) -> list[Scatter]:
        """Return the `Scatter` of new rows at x, for each set of hyperparameters.

        Per-row quantities that are not given take their training median.
        """
        members = self.member_values
        typical = self.problem.rows.typical()
        noises = self.problem.noise.settings(members, x)
        scatters: list[dict[str, Any]] = [
            {**values, **typical, **noise, **per_row}
            for values, noise in zip(members, noises, strict=True)
        ]
        for scatter in scatters if WIDENING in per_row else ():
            scatter[NOISE_SD] = scatter[NOISE_SD] * per_row[WIDENING]
        return list(scatters)

    def typical_settings(self: "Posterior", per_row: Mapping[str, Floats], x: Floats) -> Scatter:
        by_member = self.settings(per_row, x)
        if len(by_member) == 1:
            return by_member[0]
        scatter_names = [parameter.name for parameter in self.problem.scatter_parameters]
        return {
            **by_member[0],
            **{
                n: sum(w * s[n] for w, s in zip(self.weights, by_member, strict=True))
                for n in scatter_names
            },
        }

    def observation_band(
        self: "Posterior", at: Marginals, per_row: Mapping[str, Floats], is_of_a_group: bool = False
    ) -> list[Floats]:
        """Return the lower and upper ends of the 95% interval of a new observation.

        Unless `at` is one group's, the observation is from a new group.
        """
        likelihood = self.problem.likelihood
        if self.problem.groups is not None and not is_of_a_group:
            at = self.marginals(at.x, self.problem.rows_at(at.x))
        if not self.problem.design.observes_f:
            return [np.full(len(at.x), np.nan)] * 2
        if not self.problem.is_gaussian:
            settings = self.typical_settings(per_row, at.x)
            ends = (at.observation_quantile(level, likelihood, settings) for level in LEVELS)
            return [end / size_of(settings) for end in ends]
        parts = at.parts if isinstance(at, MixedMarginals) else Marginals.stacked([at])
        means, variances = parts.moments
        noises = [np.broadcast_to(s[NOISE_SD], len(at.x)) for s in self.settings(per_row, at.x)]
        sds = np.sqrt(variances + np.square(noises))
        scores = special.ndtri(LEVELS)
        if len(means) == 1:
            return [means[0] + score * sds[0] for score in scores]
        return list(array(mixture_quantiles(*map(tensor, (means, sds, self.weights, scores)))))

    def moments_by_output(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the means (n, k) and covariances (n, k, k) of several outputs' f at each x."""
        every = x_of_all(self.problem, x)
        size = len(self.problem.outputs)
        points = tensor(every)
        model = self.problem.model_at(every)
        by_row = arange(len(every)).view(size, -1).T
        means = []
        covariances = []
        for latent in self.members:
            prior = self.problem.prior(latent.values, points, model).take(by_row)
            mean, blocks = latent.blocks(points.unflatten(0, (size, -1)))
            means.append(prior.moments(prior.mean + mean, blocks.diagonal(0, 1, 2))[0])
            covariances.append(prior.covariance(prior.mean + mean, blocks))
        member_means, within = array(torch.stack(means)), array(torch.stack(covariances))
        offsets = member_means - (overall := np.einsum("m,mnk->nk", self.weights, member_means))
        between = offsets[..., None] * offsets[..., None, :]
        return overall, np.einsum("m,mnij->nij", self.weights, within + between)

    def member_correlations(self, of_noise: bool = False) -> Floats:
        """Return the correlation of the outputs' r, or of their noise, for each member.

        That of r is over all the terms of the kernel. The shape is (members, outputs, outputs).
        """
        problem = self.problem
        matrices = []
        for latent in self.members:
            matrix = eye(len(problem.outputs))
            if of_noise and problem.row_noise:
                matrix = problem.row_noise.coupling.correlation(latent.values)
            elif not of_noise and isinstance(kernel := problem.kernel, CoupledKernel):
                terms = (
                    kernel.coregionalisation(latent.values, t) for t in range(len(kernel.terms))
                )
                matrix = functools.reduce(torch.add, terms)
            matrices.append(matrix * outer(matrix.diagonal().rsqrt()))
        return array(torch.stack(matrices))

    @property
    def finest_scale(self) -> float:
        """With one input: the shortest distance over which r changes much."""
        scales = [self.problem.first.scales.span]
        for name, parameter in self.problem.parameters.items():
            if parameter.role in ("lengthscale", "period"):
                scales.append(self.values[name] / (6 if parameter.role == "period" else 1))
        return min(scales)
