"""Several outputs as one problem, in long form: x has the output's position as one more column.

Inference and the search for hyperparameters ask the same of it as of one output's `Problem`.
"""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from tgp_widgets._limits import FEW_SITES, MAX_DENSE_CELLS, SEARCHED_CELLS, SEARCHED_SITES
from tgp_widgets._memo import Memo
from tgp_widgets._notes import Notes
from tgp_widgets._types import Floats
from tgp_widgets.data.observations import MAX_JOINT, Observations
from tgp_widgets.data.ties import Membership
from tgp_widgets.engine.arguments.outputs import blaming, each_outputs_settings, is_uncoupled
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.curves.jacobian import Jacobian
from tgp_widgets.engine.model.corrections import Prior
from tgp_widgets.engine.model.coupled_kernel import (
    CoupledGroupKernel,
    CoupledKernel,
    Coupling,
    Value,
    own_values,
    shared_term,
    stacked,
    stacked_x,
    unstacked,
)
from tgp_widgets.engine.model.design import Design
from tgp_widgets.engine.model.group_blocks import Layout
from tgp_widgets.engine.model.kernels import Kernel
from tgp_widgets.engine.model.known_term import known_by_output
from tgp_widgets.engine.model.likelihoods import Pooled, PooledGaussian
from tgp_widgets.engine.model.parameters import Parameter, indexed
from tgp_widgets.engine.numerics.quadrature import NODES
from tgp_widgets.engine.numerics.tensors import Values, array, tensor
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.problem.row_noise import RowNoise
from tgp_widgets.engine.problem.sites import BINS, GroupedSites, Sites, StackedSites

_FEWEST_SAMPLED = 30  # sites of one output


@dataclass(frozen=True, eq=False)
class _StackedPooled:
    """The outputs' pooled rows, end to end. `means` and `noise_variance` need Gaussian noise."""

    parts: Sequence[Pooled]
    sizes: list[int]
    names: Mapping[str, Iterable[str]]  # of the hyperparameters that each output would have alone

    def _each(self, values: Values) -> Iterator[tuple[Pooled, Values]]:
        for part, (output, names) in zip(self.parts, self.names.items(), strict=True):
            yield part, own_values(values, names, output)

    @cached_property
    def means(self) -> Tensor:
        return torch.cat([cast(PooledGaussian, part).means for part in self.parts])

    def noise_variance(self, values: Values) -> Tensor:
        parts = [
            cast(PooledGaussian, part).noise_variance(part_values)
            for part, part_values in self._each(values)
        ]
        batch = max(part.shape[:-1] for part in parts)
        return torch.cat([part.expand(*batch, -1) for part in parts], dim=-1)

    def log_likelihood(self, f: Tensor, values: Values) -> Tensor:
        by_output = zip(self._each(values), f.split(self.sizes, dim=-1), strict=True)
        terms = (
            part.log_likelihood(own_f, part_values) for (part, part_values), own_f in by_output
        )
        return functools.reduce(torch.add, terms)


@dataclass(frozen=True, eq=False)
class StackedProblem:
    """Two or more outputs, which share a kernel, a domain and a curve's parameters."""

    outputs: Mapping[str, Problem]
    rows: Observations  # those with any output; their y means nothing
    notes: Notes  # of those rows
    pinned_coupling: Sequence[Floats] | None  # a correlation matrix for each term of the kernel
    row_noise: RowNoise | None = None

    # What is the same for every output.

    @property
    def first(self) -> Problem:
        return next(iter(self.outputs.values()))

    @property
    def jacobian(self) -> Jacobian | None:
        return self.first.jacobian

    @property
    def seed(self) -> int:
        return self.first.seed

    @property
    def forces_exact(self) -> bool:
        return self.first.forces_exact

    @property
    def is_tied(self) -> bool:
        return self.first.is_tied

    @property
    def component_params(self) -> dict[str, float]:
        return {}

    # What holds for them together.

    @property
    def is_gaussian(self) -> bool:
        return all(output.is_gaussian for output in self.outputs.values())

    @property
    def has_heavy_tails(self) -> bool:
        return any(output.has_heavy_tails for output in self.outputs.values())

    @cached_property
    def size(self) -> int:
        return sum(output.size for output in self.outputs.values())

    @property
    def is_large(self) -> bool:
        return self.size > FEW_SITES

    @cached_property
    def groups(self) -> Membership | None:
        """The group of each row of each output."""
        memberships = [output.rows.groups for output in self.outputs.values()]
        if memberships[0] is None:
            return None
        return functools.reduce(Membership.joined, cast(list[Membership], memberships))

    # The hyperparameters.

    def _coupling(self, label: str, pinned: Floats | None) -> Coupling:
        guess = self.row_noise.coupling.guess if self.row_noise else None
        return Coupling(label, tuple(self.outputs), pinned, guess)

    @cached_property
    def kernel(self) -> CoupledKernel:
        kernel = self.first.kernel
        matrices: Sequence[Floats | None] = self.pinned_coupling or [None] * len(kernel.terms)
        couplings = [self._coupling(str(term), matrix) for term, matrix in enumerate(matrices)]
        terms = [term for output in self.outputs.values() if (term := output.kernel.curve_term)]
        coupled = CoupledKernel.of(kernel, couplings, shared_term(terms) if terms else None)
        known = [own for output in self.outputs.values() if (own := output.kernel.known_term)]
        return replace(
            coupled, known_term=partial(known_by_output, known, unstacked) if known else None
        )

    @cached_property
    def group_kernel(self) -> CoupledGroupKernel:
        pinned = np.eye(len(self.outputs)) if is_uncoupled(self.pinned_coupling) else None
        kernels = [output.group_kernel for output in self.outputs.values()]
        return CoupledGroupKernel.around(kernels, self._coupling("groups", pinned))

    def named(self, output: str, values: Mapping[str, Value]) -> dict[str, Value]:
        """Return one output's values, under the names that they have in the joint fit."""
        shared = self.first.shape_names
        return {name if name in shared else indexed(name, output): values[name] for name in values}

    def split(self, values: Mapping[str, Value]) -> list[dict[str, Value]]:
        """Return each output's hyperparameters, under the names that it would use alone."""
        return [
            own_values(values, output.parameters, name) for name, output in self.outputs.items()
        ]

    def _shared_parameter(self, name: str) -> Parameter:
        by_output = [output.parameters[name] for output in self.outputs.values()]
        densest = max(self.outputs.values(), key=lambda output: output.size).parameters[name]
        sizes = [indexed(size, output) for size in densest.scaled_by for output in self.outputs]
        low, high = min(p.low for p in by_output), max(p.high for p in by_output)
        return replace(densest, low=low, high=high, scaled_by=tuple(sizes))

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        parameters = [self._shared_parameter(name) for name in self.first.shape_names]
        for output, problem in self.outputs.items():
            parameters += [
                replace(parameter, name=indexed(name, output), output=output)
                for name, parameter in problem.parameters.items()
                if name not in self.first.shape_names
            ]
        couplings = list(self.kernel.couplings)
        if self.row_noise:
            couplings.append(self.row_noise.coupling)
        if self.groups is not None:
            couplings.append(self.group_kernel.coupling)
        parameters += [entry for coupling in couplings for entry in coupling.parameters]
        return {parameter.name: parameter for parameter in parameters}

    @property
    def defaults(self) -> dict[str, float]:
        return {name: p.clip(p.starts[0]) for name, p in self.parameters.items()}

    def read_pins(self, arguments: Arguments) -> dict[str, float]:
        """Return the hyperparameters that the user fixed, by name."""
        pins: dict[str, float] = {}
        settings = each_outputs_settings(arguments, list(self.outputs))
        for (name, output), output_arguments in zip(self.outputs.items(), settings, strict=True):
            with blaming(name):
                pins |= self.named(name, output.read_pins(output_arguments))
        return pins

    def pins_of(self, output: str, pins: Mapping[str, float]) -> dict[str, float]:
        """Return those of the pins that bear on one output, under its own names for them."""
        own_names = self.named(output, {name: name for name in self.outputs[output].parameters})
        return {plain_name: pins[name] for name, plain_name in own_names.items() if name in pins}

    def lengthscales(self, values: Values) -> Floats | None:
        return self.first.lengthscales(values)

    # The rows, as inference sees them.

    def _pooled(self, parts: Sequence[Pooled], sites: Sequence[Sites]) -> _StackedPooled:
        sizes = [len(part if part.reads is None else part.reads) for part in sites]
        names = {name: list(output.parameters) for name, output in self.outputs.items()}
        return _StackedPooled(parts, sizes, names)

    def stack(self, parts: Sequence[Sites]) -> Sites:
        """Return the outputs' sites as one set. The same parts give the same object again."""

        def stack() -> Sites:
            return StackedSites.of(parts, self._pooled([part.pooled for part in parts], parts))

        return self._stacked.get(tuple(parts), stack)

    @cached_property
    def _stacked(self) -> Memo[Sites]:
        return Memo(8)

    @cached_property
    def sites(self) -> Sites:
        return self.stack([output.sites for output in self.outputs.values()])

    @cached_property
    def design(self) -> Design:
        return stacked_design(self, {name: output.design for name, output in self.outputs.items()})

    @cached_property
    def cells(self) -> GroupedSites:
        outputs = list(self.outputs.values())
        parts = [output.cells.sites for output in outputs]
        firsts = np.cumsum([0, *map(len, parts[:-1])])
        place = np.concatenate([o.cells.place + at for o, at in zip(outputs, firsts, strict=True)])
        pooled = self._pooled([part.pooled for part in parts], parts)
        sites = StackedSites.of(parts, pooled, torch.from_numpy(place)[:, None])
        of_cells = [own.rows.take(own.rows.cells()[0]).groups for own in outputs]
        groups = functools.reduce(Membership.joined, cast(list[Membership], of_cells))
        placed = self.group_kernel.place(array(sites.x)[place], groups)
        return GroupedSites(sites, Layout(self.group_kernel, placed))

    def without_tails(self, sites: Sites) -> Pooled:
        parts = list(map(Problem.without_tails, self.outputs.values(), sites.parts))
        return self._pooled(parts, sites.parts)

    @property
    def is_compressed(self) -> bool:
        can_compress = any(output.compressor for output in self.outputs.values())
        return self.is_large and can_compress and not (self.forces_exact or self.row_noise)

    def fewest_sites(
        self, values: Values, is_strict: bool = True, leniency: float = 1.0, share: float = 1.0
    ) -> tuple[Sites, bool]:
        """Return each output's sites as it would need them alone, as far as one matrix has room."""
        outputs = list(self.outputs.values())
        parts = []
        is_accurate = True
        for output, output_values in zip(outputs, self.split(values), strict=True):
            sites, are_enough = output.fewest_sites(output_values, is_strict, leniency, share)
            parts.append(sites)
            is_accurate &= are_enough
        if sum(map(len, parts)) > MAX_DENSE_CELLS:
            bins = max(bins for bins in BINS if NODES * bins * len(parts) <= MAX_DENSE_CELLS)
            for index, output in enumerate(outputs):
                if output.compressor and len(parts[index]) > NODES * bins:
                    parts[index], is_accurate = output.compressor.level(bins).sites, False
        return self.stack(parts), is_accurate

    def _by_output(self, x: Floats) -> Iterator[tuple[int, Problem, slice]]:
        """Yield each output that has points among these, which are in the order of the outputs."""
        ends = np.searchsorted(x[:, -1], np.arange(len(self.outputs) + 1))
        for index, output in enumerate(self.outputs.values()):
            if ends[index] < ends[index + 1]:
                yield index, output, slice(ends[index], ends[index + 1])

    def model_at(self, x: Floats) -> Floats:
        inputs = array(unstacked(tensor(x)))
        return np.concatenate(
            [output.model_at(inputs[rows]) for _, output, rows in self._by_output(x)]
        )

    def prior(self, values: Values, x: Tensor, model: Floats) -> Prior:
        values_by_output = self.split(values)
        inputs = unstacked(x)
        parts = [
            output.prior(values_by_output[index], inputs[rows], model[rows])
            for index, output, rows in self._by_output(array(x))
        ]
        return Prior.stacked(parts)

    # Copies, which share what has been worked out.

    def _with_outputs(self, outputs: Iterable[Problem], *unchanged: str) -> Self:
        other = replace(self, outputs=dict(zip(self.outputs, outputs, strict=True)))
        vars(other).update({name: getattr(self, name) for name in unchanged})
        return other

    def with_curve_term(self) -> Self:
        """Return a copy whose kernel integrates a fitted curve's parameters out."""
        outputs = map(Problem.with_curve_term, self.outputs.values())
        cells = [] if self.groups is None else ["cells"]
        return self._with_outputs(outputs, "parameters", "sites", "_stacked", "groups", *cells)

    def with_kernel(self, kernel: Kernel) -> Self:
        """Return a copy with this kernel. A single pinned coupling holds for each of its terms."""
        other = self._with_outputs(output.with_kernel(kernel) for output in self.outputs.values())
        if (pinned := self.pinned_coupling) and len(pinned) != len(kernel.terms):
            return replace(other, pinned_coupling=[pinned[0]] * len(kernel.terms))
        return other

    def about(self, sites: Sites) -> Self:
        """Return a copy for inference alone, with another M at its sites, or compressed sites."""
        outputs = map(Problem.about, self.outputs.values(), sites.parts)
        other = self._with_outputs(outputs, "parameters", "groups", "design")
        vars(other).update(sites=sites)
        if self.groups is not None:
            vars(other).update(cells=self.cells.with_model(sites.model))
        return other

    @property
    def searched_size(self) -> int:
        """The number of sites, or cells, on which hyperparameters can be weighed."""
        if self.forces_exact or all(output.compressor for output in self.outputs.values()):
            return self.size
        if self.groups is not None:
            return SEARCHED_SITES if self.size > MAX_JOINT else self.size
        return SEARCHED_CELLS if self.size > 1.25 * SEARCHED_CELLS else self.size

    def sampled(self, size: int) -> Self:
        """Return the problem on a sample of about that many sites.

        The bounds stay as they are, and so do the scales that weigh the outputs in a curve's term.
        """
        samples = []
        for output in self.outputs.values():
            samples.append(output.sampled(max(output.size * size // self.size, _FEWEST_SAMPLED)))
            vars(samples[-1]).update(scales=output.scales)
        return self._with_outputs(samples, "parameters")


AnyProblem = Problem | StackedProblem
SomeProblem = TypeVar("SomeProblem", bound=AnyProblem)


def x_of_all(problem: AnyProblem, x: Floats) -> Floats:
    """Return these x for one output after the other, as the problem takes them."""
    if isinstance(problem, Problem):
        return x
    return array(stacked_x([tensor(x)] * len(problem.outputs)))


def stacked_rows(rows: Observations, output: int) -> Observations:
    """Return one output's rows with stacked x, and only what a prediction for them needs."""
    return replace(rows, x=array(stacked(tensor(rows.x), output)), per_row={})


def stacked_design(problem: AnyProblem, designs: Mapping[str, Design]) -> Design:
    """Return one design for the rows of some of the problem's outputs, given in their order."""
    if isinstance(problem, Problem):
        return designs[problem.name]
    xs = list[Tensor]()
    sites = []
    rows = []
    for name, design in designs.items():
        output = list(problem.outputs).index(name)
        sites.append(design.of_row + sum(map(len, xs)))
        xs.append(stacked(tensor(design.x), output))
        if design.rows is not None:
            rows.append(stacked_rows(design.rows, output))
    x = array(torch.cat(xs))
    joined = functools.reduce(Observations.joined, rows) if rows else None
    return Design(x, np.arange(len(x))[:, None], np.concatenate(sites), rows=joined)
