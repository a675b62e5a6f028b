"""Everything about a fit that its hyperparameters do not touch."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from tgp_widgets._types import Floats, Indices
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.arguments import Arguments
from tgp_widgets.engine.compression import Compressor
from tgp_widgets.engine.corrections import Prior
from tgp_widgets.engine.design import Design
from tgp_widgets.engine.domain import Cloud, Interval
from tgp_widgets.engine.kernels import Kernel
from tgp_widgets.engine.likelihoods import Binomial, Gaussian, Likelihood, Totals
from tgp_widgets.engine.model import Model
from tgp_widgets.engine.parameters import Parameter, Scales
from tgp_widgets.engine.pins import read_pins
from tgp_widgets.engine.ranges import check_range
from tgp_widgets.engine.scales import measure_scales
from tgp_widgets.engine.sites import Sites
from tgp_widgets.engine.tensors import Values, tensor, tensors
from tgp_widgets.engine.transforms import Identity, Warp


@dataclass(frozen=True, eq=False)
class Problem:
    rows: Observations
    model: Model
    warp: Warp
    correction: str
    kernel: Kernel
    likelihood: Likelihood
    component_params: dict[str, float]  # fitted under M, and then held
    model_at_bound: bool
    domain: Interval | Cloud
    seed: int
    notes: tuple[str, ...]
    forces_exact: bool = False
    noise_shape: Callable[[Floats], Floats] | None = None  # multiplies noise_sd, along x

    @property
    def is_gaussian(self) -> bool:
        """Whether, given the hyperparameters, the posterior and the predictions are Gaussian."""
        linear = isinstance(self.warp, Identity) and self.rows.component is None
        return linear and isinstance(self.likelihood, Gaussian)

    @cached_property
    def design(self) -> Design:
        return Design.of(self.rows)

    @cached_property
    def weighted_rows(self) -> Observations:
        """With the shape of a varying noise as error bars."""
        if self.noise_shape is None:
            return self.rows
        shape = self.noise_shape(self.design.x)[self.design.of_row]
        return replace(self.rows, per_row={"noise_sd": shape})

    @cached_property
    def sites(self) -> Sites:
        design, likelihood = self.design, self.likelihood
        if design.log_odds and isinstance(likelihood, Binomial):
            pooled = likelihood.pool(self.rows, design.of_row, log_odds=True)
        else:
            pooled = likelihood.pool(self.weighted_rows, design.of_row)
        reads = torch.from_numpy(design.reads) if design.component else None
        return Sites(tensor(design.x), self.model(design.x), pooled, reads)

    @cached_property
    def compressor(self) -> Compressor | None:
        pooled = self.sites.pooled
        if self.rows.x.ndim > 1 or not isinstance(pooled, Totals):
            return None
        size = min(self.scales.amplitude, self.warp.max_amplitude / 5)
        stakes = float(pooled.precision(tensors(self.defaults))) * size**2
        return Compressor(self.sites, self.warp, self.likelihood, stakes)

    def on_sites(self, kept: Indices) -> Self:
        mask = np.zeros(len(self.design.reads), dtype=bool)
        mask[kept] = True
        return replace(self, rows=self.rows.take(mask[self.design.of_row]), forces_exact=False)

    def prior(self, values: Values, x: Tensor, model: Floats) -> Prior:
        return Prior.at(self.warp, self.correction, model, self.kernel.own_variance(values, x))

    def model_at(self, x: Floats) -> Floats:
        model = self.model(x)
        check_range(self.warp, model, x, self.rows.axis)
        return model

    @cached_property
    def scales(self) -> Scales:
        design, model = self.design, self.sites.model
        expected = design.mean(design.predict(model, self.component_params))
        return measure_scales(self.rows, design, model, expected, self.warp, self.likelihood)

    @cached_property
    def evidence_without(self) -> dict[Hashable, float]:
        """Any discrepancy, by the likelihood's pins, as far as it has been worked out."""
        return {}

    @cached_property
    def typical_rate(self) -> float:
        return float(np.abs(self.rows.rate).mean() or 1)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        found = self.kernel.parameters(self.scales)
        found += self.likelihood.parameters(self.scales, self.rows)
        return {parameter.name: parameter for parameter in found}

    @property
    def defaults(self) -> dict[str, float]:
        return {name: p.clip(p.starts[0]) for name, p in self.parameters.items()}

    def lengthscales(self, values: Values) -> Floats | None:
        """With several inputs: the shortest along each, in any term of the kernel."""
        if not self.rows.axis.inputs:
            return None
        shortest = np.array([1e3 * spacing.span for spacing in self.scales.spacings])
        for name, parameter in self.parameters.items():
            if parameter.role in ("lengthscale", "period"):
                along = slice(None) if parameter.input is None else parameter.input
                shortest[along] = np.minimum(shortest[along], float(values[name].detach()))
        return shortest

    def read_pins(self, arguments: Arguments) -> dict[str, float]:
        """The hyperparameters that are not to be estimated."""
        return read_pins(
            arguments, self.parameters, self.kernel, self.warp, self.rows, self.likelihood
        )
