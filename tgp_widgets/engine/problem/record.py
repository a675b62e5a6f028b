"""Everything about a fit that its hyperparameters do not touch, with the sizes it suggests."""

import contextlib
import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np
import torch
from torch import Tensor

from tgp_widgets._errors import ModelError
from tgp_widgets._limits import FEW_SITES, SEARCHED_SITES
from tgp_widgets._notes import Notes
from tgp_widgets._types import Floats, Indices, Mask
from tgp_widgets.data.observations import MAX_JOINT, Observations
from tgp_widgets.data.outputs import PLAIN
from tgp_widgets.data.per_row import WIDENING
from tgp_widgets.data.spacing import Spacing, nearest
from tgp_widgets.data.splits import sample_of_groups
from tgp_widgets.data.ties import Membership, Ties
from tgp_widgets.engine.arguments.likelihood_choice import is_conjugate
from tgp_widgets.engine.arguments.outputs import each_outputs_settings
from tgp_widgets.engine.arguments.pins import read_pins
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.curves.calling import Envelope, Model
from tgp_widgets.engine.curves.curve import fit_behind
from tgp_widgets.engine.curves.jacobian import Jacobian
from tgp_widgets.engine.curves.orthogonal import Sliding
from tgp_widgets.engine.curves.random_effects import RandomEffects
from tgp_widgets.engine.curves.simulator import Simulator
from tgp_widgets.engine.model.corrections import Prior, check_range, outside_range, transformed
from tgp_widgets.engine.model.coupled_kernel import Value
from tgp_widgets.engine.model.design import Design, design_of
from tgp_widgets.engine.model.group_blocks import Layout
from tgp_widgets.engine.model.group_kernel import LENGTHSCALE as GROUP_LENGTHSCALE
from tgp_widgets.engine.model.group_kernel import GroupKernel
from tgp_widgets.engine.model.kernels import CurveTerm, Kernel
from tgp_widgets.engine.model.known_term import OwnErrorTerm
from tgp_widgets.engine.model.likelihoods import LIKELIHOODS, Likelihood, Pooled, Totals
from tgp_widgets.engine.model.likelihoods.base import EachRow, PartlyCensored
from tgp_widgets.engine.model.noise import Noise, error_bars
from tgp_widgets.engine.model.parameters import Parameter, Scales
from tgp_widgets.engine.model.transforms import Bijector, Identity
from tgp_widgets.engine.numerics.tensors import (
    Values,
    array,
    seeded_sample,
    tensor,
    tensors,
    thinned,
)
from tgp_widgets.engine.problem.domain import Domain
from tgp_widgets.engine.problem.sites import Compressor, GroupedSites, Sites

_MANY = 1_000  # distinct x
_LEAST_SHARED = 0.003  # of the residuals: the size of what the groups' own shapes leave
_OUTLYING = 50  # times the usual error


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2))) if len(values) else 0.0


def _neighbour_differences(x: Floats, values: Floats, categorical: tuple[int, ...]) -> Floats:
    if x.ndim == 1:
        return np.diff(values)
    x, values = thinned(x, MAX_JOINT), thinned(values, MAX_JOINT)
    itself, other = nearest(x, 2, categorical)[:, [0, -1]].T
    if categorical and (itself == other).all():  # with only levels, any two are neighbours
        return np.asarray(np.sqrt(2) * (values - values.mean()))
    return np.asarray((values - values[other])[itself != other])


def _without_lone_outliers(errors: Floats, order: Indices) -> Floats:
    """Return the errors, with isolated outliers clipped.

    Heavy tails make light of those, so they must not set the scale of everything else.
    """
    sizes = np.abs(errors[order])
    around = np.pad(sizes, 1, mode="reflect")
    usual = np.maximum(np.minimum(around[:-2], around[2:]), np.median(sizes) or sizes.max())
    limit = (_OUTLYING * usual)[np.argsort(order)]
    return errors.clip(-limit, limit)


def measure_scales(
    rows: Observations,
    design: Design,
    model: Floats,
    expected: Floats,
    transform: Bijector,
    likelihood: Likelihood,
    noise: Noise,
    of_groups: Floats | float = 0.0,
) -> Scales:
    """Return the scales that the data suggest.

    `model` is M at each distinct x, and `expected` the mean that it predicts at each site.
    `of_groups` is how far each row's own group takes it from there, which is no discrepancy.
    """
    low, high = likelihood.support
    if not np.isfinite(expected).all() or (
        not design.observes_f and (expected != expected.clip(low, high)).any()
    ):
        raise ValueError(
            f"combine returns a value that is not a possible {likelihood.name} mean. Make it "
            f"finite, and between {low:g} and {high:g}."
        )
    site = design.of_row
    by_row = expected[site]
    total = _root_mean_square(rows.shortfall(by_row)) if np.any(of_groups) else 0.0
    errors = rows.shortfall(by_row + of_groups)
    if noise.is_given:  # a row whose bar was widened has as little say in the scales
        errors = errors * error_bars(rows) / error_bars(noise.weighted(rows))
    if rows.axis.inputs.carried:  # r is the same at all their values
        rows = rows.named
        design = design_of(rows)
        site = design.of_row
    if likelihood.has_heavy_tails:
        errors = _without_lone_outliers(errors, rows.order())
    means = np.bincount(site, errors) / np.bincount(site)
    repeats = len(rows) - len(means)
    floor = 1e-11 * float(np.abs(by_row + errors).max() or 1)
    size = max(_root_mean_square(errors), 100 * floor, _LEAST_SHARED * total)
    total = max(total, size)
    within = float(np.sqrt(np.sum((errors - means[site]) ** 2) / max(repeats, 1)))
    differences = _neighbour_differences(design.x, means, rows.axis.categorical)
    between = _root_mean_square(differences) / np.sqrt(2)
    repeated = repeats >= 3 and within > floor
    # One or two close repeats give the evidence a second peak. Along one input it is found anyway.
    hints_at_less = design.x.ndim > 1 and not repeated and 1e-5 * between < within < between / 5

    is_closed_form = (
        isinstance(transform, Identity) and likelihood.is_gaussian and not rows.is_censored
    )

    def shortest_along(spacing: Spacing) -> float:
        values, span, gap = spacing.x, spacing.occupied, spacing.gap
        if not design.observes_f:
            shortest = span / 50
        elif design.x.ndim > 1 or (likelihood.is_binary and not repeated):
            shortest = max(gap / 2, span / 200)
        elif repeated or likelihood.is_discrete or noise.is_given:
            shortest = min(gap / 10, span / 400)
        else:
            # Below the spacing of x, nothing would tell r from noise of unknown size.
            shortest = gap / 2
        # Through so many points, no approximation could follow a shorter one.
        shortest = max(shortest, span / 1_500 * (len(values) > MAX_JOINT))
        if len(values) > _MANY and not is_closed_form:
            # Here a search that chased noise in disguise would take minutes.
            shortest = max(shortest, min(span / 250, 7 * gap))
        return shortest

    scatter = within if repeated else between
    widening = _root_mean_square(rows.per_row.get(WIDENING, np.ones(1)))
    discrepancy = design.typical_discrepancy(model, size)
    slope = array(transform.derivatives(transformed(transform, model))[0])
    return Scales(
        x=design.x,
        residuals=design.along_x(means, np.zeros(len(design.x))),
        amplitude=discrepancy / max(_root_mean_square(slope), 1e-200),
        total_amplitude=design.typical_discrepancy(model, total)
        / max(_root_mean_square(slope), 1e-200),
        max_amplitude=transform.max_amplitude,
        noise=max(scatter / widening, 1e-4 * size * (between <= floor), floor),
        # Many rows pool into sharp points, and rounding would outweigh a smaller noise.
        resolution=max(floor, 3e-6 * size * len(rows) ** 0.5 * (len(means) > _MANY)),
        residual_size=total,
        rows=len(rows),
        spacings=rows.spacings,
        shortest=tuple(map(shortest_along, rows.spacings)),
        categorical=rows.axis.categorical,
        other_noises=(within,) if hints_at_less else (),
    )


@dataclass(frozen=True, eq=False)
class Problem:
    """The checked rows, model, transform, kernel and likelihood, with work on them cached.

    A "site" is a distinct x, with its rows pooled. `rows.ties` says which rows depend on each
    other, through groups or correlated errors, and is None if none do.
    """

    rows: Observations
    model: Model
    jacobian: Jacobian | None  # of a `Curve` that was fitted to these rows
    transform: Bijector
    correction: str
    kernel: Kernel
    likelihood: Likelihood
    noise: Noise
    component_params: dict[str, float]  # fitted under M, and then held
    model_at_bound: bool
    domain: Domain
    seed: int
    notes: Notes
    forces_exact: bool
    group_kernel: GroupKernel  # which matters only where the rows are in groups
    name: str = PLAIN  # of the output, if y is a list
    # By a row's position in the table: how far its group's offset and shapes take it from M.
    of_groups: Floats | None = None
    # Each group's parameters: with `random`, or where the curve bends much over their spread.
    own_curves: RandomEffects | None = None
    sliding: Sliding | None = None  # with errors in x: how the rows came to where they are

    row_noise = pinned_coupling = None  # which only several outputs have

    @property
    def outputs(self) -> Mapping[str, "Problem"]:
        return {self.name: self}

    @property
    def first(self) -> "Problem":
        """The first output, which stands for all in what they share."""
        return self

    def split(self, values: Mapping[str, Value]) -> list[dict[str, Value]]:
        """Return each output's hyperparameters, as a `StackedProblem` does."""
        return [dict(values)]

    def pins_of(self, output: str, pins: Mapping[str, float]) -> dict[str, float]:
        return dict(pins)

    @property
    def is_tied(self) -> bool:
        """Whether rows depend on each other, through groups or correlated errors."""
        return self.rows.ties is not None

    @property
    def has_heavy_tails(self) -> bool:
        return self.likelihood.has_heavy_tails

    @property
    def groups(self) -> Membership | None:
        return self.rows.groups

    @property
    def own_error(self) -> OwnErrorTerm | None:
        """The error of a model that knows its own, such as an emulator."""
        return cast(OwnErrorTerm | None, self.kernel.known_term)

    @property
    def simulator(self) -> Simulator | None:
        """The runs behind the model, if that is an emulator."""
        curve = fit_behind(self.model.source)
        return curve.formula.simulator if curve else None

    @property
    def size(self) -> int:
        """The number of points that inference works on.

        They are the distinct x or, with groups or correlated errors, the cells.
        """
        return len(self.design.reads if self.rows.ties is None else self.rows.cells()[0])

    @property
    def unpooled_rows(self) -> int:
        """The number of rows that the likelihood reads one by one; zero if it pools them."""
        return len(self.rows) if isinstance(self.sites.pooled, EachRow | PartlyCensored) else 0

    @property
    def is_gaussian(self) -> bool:
        return is_conjugate(self.rows, self.transform, self.likelihood)

    @property
    def is_large(self) -> bool:
        return self.design.can_thin and self.size > FEW_SITES

    @cached_property
    def design(self) -> Design:
        return design_of(self.rows)

    @cached_property
    def weighted_rows(self) -> Observations:
        return self.noise.weighted(self.rows)

    @cached_property
    def sites(self) -> Sites:
        design = self.design
        pooled = design.pool(self.likelihood, self.weighted_rows)
        return Sites(tensor(design.x), self.model(design.x), pooled, design.site_reads)

    @cached_property
    def cells(self) -> GroupedSites:
        rows, (first, of_row) = self.rows, self.rows.cells()
        reads = torch.from_numpy(self.design.of_row[first])[:, None]
        sites = Sites(
            self.sites.x, self.sites.model, self.likelihood.pool(self.weighted_rows, of_row), reads
        )
        placed = self.group_kernel.place(rows.x[first], cast(Membership, rows.groups).take(first))
        return GroupedSites(sites, Layout(self.group_kernel, placed))

    def without_tails(self, sites: Sites) -> Pooled:
        """Return the rows at these sites, pooled as if any heavy tails were Gaussian."""
        if not self.has_heavy_tails:
            return sites.pooled
        return LIKELIHOODS["gaussian"].pool(self.weighted_rows, self.rows.cells()[1])

    @cached_property
    def compressor(self) -> Compressor | None:
        pooled = self.sites.pooled
        if self.rows.ties is not None or not (
            self.rows.is_plottable and isinstance(pooled, Totals)
        ):
            return None
        size = min(self.scales.amplitude, self.transform.max_amplitude / 5)
        stakes = float(pooled.precision(tensors(self.defaults))) * size**2
        return Compressor(self.sites, self.transform, self.likelihood, stakes)

    @property
    def is_compressed(self) -> bool:
        """Whether inference works on fewer sites, which stand for them all."""
        return self.is_large and not self.forces_exact and self.compressor is not None

    def fewest_sites(
        self, values: Values, is_strict: bool = True, leniency: float = 1.0, share: float = 1.0
    ) -> tuple[Sites, bool]:
        """Return the sites that inference needs at these values, and whether they are accurate."""
        if self.compressor is None:
            return self.sites, True
        return self.compressor.fewest_sites(self.kernel, values, is_strict, leniency, share)

    @property
    def searched_size(self) -> int:
        """The number of sites, or cells, on which hyperparameters can be weighed."""
        can_sample = self.design.can_thin and not self.forces_exact
        is_costly = can_sample and self.size > MAX_JOINT and self.compressor is None
        return SEARCHED_SITES if is_costly else self.size

    def on_sites(self, kept: Indices) -> Self:
        mask = np.zeros(len(self.design.reads), dtype=bool)
        mask[kept] = True
        return replace(self, rows=self.rows.take(mask[self.design.of_row]), forces_exact=False)

    def sampled(self, size: int) -> Self:
        """Return the problem on a sample of about that many of the sites, or of the cells."""
        if self.rows.ties is None:
            return self.on_sites(seeded_sample(len(self.design.reads), size))
        first, cell = self.rows.cells()
        codes = self.rows.ties.codes[first] if self.groups is None else self.cells.layout.codes
        kept = sample_of_groups(codes, size)
        return replace(self, rows=self.rows.take(np.isin(cell, kept)), forces_exact=False)

    def rows_at(self, x: Floats, ties: Ties | None = None) -> Observations:
        """Return typical rows at x, to predict for.

        Without `ties`, they share no group and no correlated error with any other row.
        """
        alike = self.rows.take(np.zeros(len(x), dtype=np.intp))
        if ties is None and self.rows.ties is not None:
            ties = self.rows.ties.untied(len(x))
        return replace(alike, x=x, ties=ties)

    def as_seen(self, rows: Observations) -> Observations:
        """Return other rows as inference sees them: with errors in x, at their likeliest true x."""
        return self.sliding(rows) if self.sliding and len(rows) else rows

    def is_beyond(self, rows: Observations) -> Mask:
        """Return a mask of these rows that read f outside the training range of some input.

        Less than a usual gap between rows does not count: the ends of any random split lie that far
        out.
        """
        ends = np.array([spacing.x[[0, -1]] for spacing in self.rows.as_given.spacings]).T
        margin = (ends[1] - ends[0]) * min(1 / len(self.design.x), 0.05)
        low, high = ends[0] - margin, ends[1] + margin
        x = rows.x.reshape(len(rows), -1)
        return np.asarray(((x < low) | (x > high)).any(axis=1))

    def prior(self, values: Values, x: Tensor, model: Floats) -> Prior:
        return Prior.at(self.transform, self.correction, model, self.kernel.own_variance(values, x))

    def where_defined(self, x: Floats) -> Floats:
        """Return M at x, with NaN where it or the envelope has no finite value."""
        model = self.model.where_defined(x)
        if isinstance(envelope := self.kernel.envelope, Envelope):
            return np.where(np.isnan(envelope.where_defined(x)), np.nan, model)
        return model

    def completed(self, x: Floats) -> Floats:
        """Return `rows.completed`, with each level beyond its own rows too where M holds there."""
        points = self.rows.completed(x)
        if self.rows.axis.inputs.carried:
            beyond = self.rows.completed(x, extrapolates=True)
            moved = np.flatnonzero((beyond != points).any(axis=1))
            with contextlib.suppress(ModelError):
                model = self.where_defined(beyond[moved]) if len(moved) else np.empty(0)
                moved = moved[np.isfinite(model) & ~outside_range(self.transform, model)]
                points[moved] = beyond[moved]
        return points

    def model_at(self, x: Floats) -> Floats:
        model = self.model(x)
        check_range(self.transform, model, x, self.rows.axis)
        return model

    @cached_property
    def scales(self) -> Scales:
        design, model = self.design, self.sites.model
        expected = design.mean(design.predict(model, self.component_params))
        own = 0.0 if self.of_groups is None else self.of_groups[self.rows.positions]
        return measure_scales(
            self.rows, design, model, expected, self.transform, self.likelihood, self.noise, own
        )

    def curve_term(self) -> CurveTerm | None:
        """Return the kernel term that integrates a curve's parameters out, under a wide prior."""
        if self.jacobian is None:
            return None
        sd = self.scales.total_amplitude * self.design.curve_width
        if not isinstance(self.transform, Identity):
            sd = min(sd, self.transform.max_amplitude / 3)
        return CurveTerm(self.jacobian, sd)

    def with_curve_term(self) -> Self:
        """Return a copy whose kernel integrates a fitted curve's parameters out."""
        return self._with_term(self.curve_term())

    def with_kernel(self, kernel: Kernel) -> Self:
        """Return a copy with this kernel, which shares all that does not depend on the kernel."""
        other = self._with_term(None)
        kernel = replace(kernel, known_term=self.kernel.known_term)
        vars(other).update(kernel=kernel.with_envelope(self.kernel.envelope))
        del vars(other)["parameters"]
        return other

    def _with_term(self, term: CurveTerm | None) -> Self:
        """Return a copy with this curve term, which shares all that has been worked out."""
        # The first is slow to make, and the second would otherwise count the term's variance.
        shared: dict[str, object] = {"compressor": self.compressor, "parameters": self.parameters}
        shared |= {} if self.groups is None else {"cells": self.cells}
        other = copy.copy(self)
        vars(other).update(shared, kernel=replace(self.kernel, curve_term=term))
        return other

    def about(self, sites: Sites, component_params: dict[str, float] | None = None) -> Self:
        """Return a copy for inference alone, with another M at its sites, or compressed sites."""
        other = self._with_term(None)
        vars(other).update(sites=sites, component_params=component_params or self.component_params)
        if self.groups is not None:
            vars(other).update(cells=self.cells.with_model(sites.model))
        return other

    @cached_property
    def scatter_parameters(self) -> list[Parameter]:
        """The hyperparameters that are not the kernel's: the noise's, likelihood's and groups'."""
        parameters = [*self.noise.parameters(self.scales), *self.likelihood.parameters(self.rows)]
        if self.groups is None:
            return parameters
        sizes = self.scales.total_amplitude, self.scales.amplitude, self.transform.max_amplitude
        return [*parameters, *self.group_kernel.parameters(*sizes)]

    @cached_property
    def mean_limits(self) -> tuple[float, float]:
        """Limits just inside the likelihood's own, at which an observation could be impossible."""
        low, high = self.likelihood.support
        return low + 1e-12 * float(np.abs(self.rows.rate).mean() or 1), high - 1e-12

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        parameters = self.kernel.parameters(self.scales)
        return {parameter.name: parameter for parameter in (*parameters, *self.scatter_parameters)}

    @property
    def shape_names(self) -> list[str]:
        """The hyperparameters that shape the kernels. Several outputs share these and no others."""
        names = {*self.kernel.names, GROUP_LENGTHSCALE, *self.group_kernel.spread_names}
        return [n for n, p in self.parameters.items() if n in names and p.role != "amplitude"]

    @property
    def defaults(self) -> dict[str, float]:
        return {name: p.clip(p.starts[0]) for name, p in self.parameters.items()}

    def lengthscales(self, values: Values) -> Floats | None:
        """Return the shortest lengthscale along each input, in any term; None for one input."""
        if not self.rows.axis.inputs:
            return None
        shortest = np.array([1e3 * spacing.span for spacing in self.rows.spacings])
        named = slice(len(self.scales.spacings))
        for name, parameter in self.parameters.items():
            if parameter.role in ("lengthscale", "period"):
                along = named if parameter.input is None else parameter.input
                shortest[along] = np.minimum(shortest[along], float(values[name].detach().min()))
        return shortest

    def read_pins(self, arguments: Arguments) -> dict[str, float]:
        """Return the hyperparameters that the user fixed, by name."""
        (arguments,) = each_outputs_settings(arguments, [self.name])
        return read_pins(
            arguments, self.parameters, self.kernel, self.transform, self.rows, self.likelihood
        )
