"""The covariances of several outputs, over x with the output's position as one more column.

Each is a linear model of coregionalisation: a sum of terms B[i, j]·k(x, x′), where B is the
outputs' amplitudes around a correlation matrix.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from tgp_widgets._types import Floats
from tgp_widgets.data.ties import Membership
from tgp_widgets.engine.model.group_kernel import GroupKernel, Placed
from tgp_widgets.engine.model.kernels import CurveTerm, Kernel
from tgp_widgets.engine.model.parameters import Parameter, indexed
from tgp_widgets.engine.numerics.tensors import Values, arange, array, as_vector, outer, tensor

Value = TypeVar("Value")
_WIDENING = 2.0  # of the prior's SD, for each unit of atanh in a first guess
_REACH = 4.0  # of an entry of S; two outputs then correlate by tanh(4) = 0.9993


def stacked(x: Tensor, output: int) -> Tensor:
    """Return x with the output's position as one more column."""
    return torch.cat([x.reshape(len(x), -1), x.new_full((len(x), 1), output)], dim=1)


def stacked_x(parts: Sequence[Tensor]) -> Tensor:
    """Return each output's x, `stacked`, one after the other. An output may have none."""
    return torch.cat([stacked(x, index) for index, x in enumerate(parts) if len(x)])


def unstacked(x: Tensor) -> Tensor:
    return x[:, 0] if x.shape[1] == 2 else x[:, :-1]


def own_values(values: Mapping[str, Value], names: Iterable[str], output: str) -> dict[str, Value]:
    """Return one output's hyperparameters, under the `names` that they would have for it alone."""
    return {name: values[name if name in values else indexed(name, output)] for name in names}


def _stacked_jacobian(terms: Sequence[CurveTerm], x: Tensor) -> Tensor:
    places = [(x[:, -1] == index).nonzero()[:, 0] for index in range(len(terms))]
    parts = [
        term.sd * term.jacobian(unstacked(x[place]))
        for term, place in zip(terms, places, strict=True)
        if len(place)
    ]
    return torch.cat(parts)[torch.cat(places).argsort()]


def shared_term(terms: Sequence[CurveTerm]) -> CurveTerm:
    """Return one `CurveTerm` for stacked x, from that of each output.

    The columns of their Jacobians must stand for the same directions of the parameters.
    """
    return CurveTerm(functools.partial(_stacked_jacobian, terms), 1.0)


@dataclass(frozen=True, eq=False)
class Coupling:
    """A correlation matrix between the outputs, which is pinned or has hyperparameters.

    A free one is exp(S), scaled to a unit diagonal, where S is symmetric with a zero diagonal. Any
    S will do, and the order of the outputs does not matter.
    """

    label: str
    outputs: tuple[str, ...]
    pinned: Floats | None = None
    # Correlations that the prior must leave room for. Outputs that share nearly all their noise may
    # well share their discrepancy as closely.
    guess: Floats | None = None

    @functools.cached_property
    def parameters(self) -> list[Parameter]:
        """The entries of S, whose normal priors shrink the outputs towards independence."""
        if self.pinned is not None:
            return []
        size = len(self.outputs)
        parameters = []
        reach = _REACH if self.guess is None else 2 * _REACH
        for i, j in itertools.combinations(range(size), 2):
            room = 0.0 if self.guess is None else _WIDENING * math.atanh(self.guess[i, j])
            name = f"coupling {self.label} {i} {j}"
            sd = math.sqrt(2 / size + room**2)
            entry = Parameter(name, "coupling", -reach, reach, (0.0,), positive=False, prior_sd=sd)
            parameters.append(entry)
        return parameters

    def correlation(self, values: Values) -> Tensor:
        """Return the matrix, shape (outputs, outputs), after any axis of a batch."""
        if self.pinned is not None:
            return tensor(self.pinned)
        size = len(self.outputs)
        entries = as_vector([values[p.name] for p in self.parameters])
        upper = entries.new_zeros(*entries.shape[:-1], size, size)
        upper[..., *torch.triu_indices(size, size, 1, device="cpu")] = entries
        matrix = torch.linalg.matrix_exp(upper + upper.mT)
        return (matrix + matrix.mT) / 2 * outer(matrix.diagonal(0, -2, -1).rsqrt())

    def sizes(self, values: Values, name: str) -> Tensor:
        """Return each output's value of a hyperparameter, or 1 for an output that has none."""
        return as_vector([values.get(indexed(name, output), tensor(1)) for output in self.outputs])

    def covariance(self, values: Values, name: str) -> Tensor:
        """Return the matrix B, in which each output's `name` is its standard deviation."""
        return self.correlation(values) * outer(self.sizes(values, name))

    def indicators(self, x: Tensor) -> Tensor:
        """Return, for stacked x, a column for each output with ones at its points.

        Products with these replace indexing, whose gradient is many times slower.
        """
        return (x[..., -1:] == arange(len(self.outputs))).double()

    def between(self, matrix: Tensor, x1: Tensor, x2: Tensor, diag: bool = False) -> Tensor:
        """Return the entry of a matrix between outputs, for each pair of stacked points."""
        # The points may come in groups, and the matrix in a batch.
        rows = self.indicators(x1) @ (matrix[..., None, :, :] if x1.ndim > 2 else matrix)
        right = self.indicators(x2)
        return (rows * right).sum(-1) if diag else rows @ right.mT


@dataclass(frozen=True, eq=False)
class CoupledKernel(Kernel):
    """The prior covariance of several outputs' r, with a coupling for each term."""

    couplings: Sequence[Coupling] = ()

    @classmethod
    def of(cls, kernel: Kernel, couplings: Sequence[Coupling], term: CurveTerm | None) -> Self:
        return cls(kernel.name, kernel.factors, kernel.terms, curve_term=term, couplings=couplings)

    def coregionalisation(self, values: Values, term: int) -> Tensor:
        """Return the matrix B of one term, shape (outputs, outputs)."""
        return self.couplings[term].covariance(values, self.terms[term][0] or "amplitude")

    def _inputs(self, x: Tensor) -> Tensor:
        return unstacked(x)

    def _scale(self, term: int, values: Values, x1: Tensor, x2: Tensor, diag: bool) -> Tensor:
        return self.couplings[term].between(self.coregionalisation(values, term), x1, x2, diag)

    def _evaluate(self, values: Values, x1: Tensor, x2: Tensor, diag: bool) -> Tensor:
        # A user's kernel may hold its amplitude itself, and the outputs' own take its place.
        return super()._evaluate({**values, "amplitude": tensor(1)}, x1, x2, diag)

    def largest(self, variances: Tensor, x: Tensor) -> Tensor:
        indicators = self.couplings[0].indicators(x)
        return (variances[..., None] * indicators).amax(-2) @ indicators.T


@dataclass(frozen=True, eq=False)
class CoupledGroupKernel(GroupKernel):
    """The covariance of one group's deviations in several outputs.

    A subject that is large in one output is often so in another, so these have a coupling too. The
    outputs share the weights of the model's shapes, as they do its parameters.
    """

    outputs: Sequence[GroupKernel]
    coupling: Coupling

    @classmethod
    def around(cls, outputs: Sequence[GroupKernel], coupling: Coupling) -> Self:
        shared = {field.name: getattr(outputs[0], field.name) for field in fields(GroupKernel)}
        return cls(**shared, outputs=outputs, coupling=coupling)

    def place(self, x: Floats, groups: Membership) -> Placed:
        inputs = array(unstacked(tensor(x)))
        chosen = [np.flatnonzero(x[:, -1] == index) for index in range(len(self.outputs))]
        bare = replace(self.outputs[0], shapes=None).place(inputs, groups)
        parts = [
            kernel.shapes.at(inputs[rows], groups.take(rows))
            for kernel, rows in zip(self.outputs, chosen, strict=True)
            if len(rows) and kernel.shapes
        ]
        if parts:
            order = np.argsort(np.concatenate(chosen))
            by_field = zip(*parts, strict=True)
            features, centre = (tensor(np.concatenate(part)[order]) for part in by_field)
            bare = Placed(torch.cat([bare.position, features], 1), bare.codes, centre)
        return bare._replace(position=torch.cat([bare.position, tensor(x[:, -1:])], dim=1))

    def _product(self, values: Values, name: str, a: Tensor, b: Tensor) -> Tensor:
        return self.coupling.between(self.coupling.covariance(values, name), a, b)

    def _square(self, values: Values, name: str, position: Tensor) -> Tensor:
        squares = self.coupling.sizes(values, name).square()
        return torch.inner(squares, self.coupling.indicators(position))

    def covering_distances(self, a: Tensor, b: Tensor) -> Tensor:
        is_apart = a[..., :, None, -1] != b[..., None, :, -1]
        return super().covering_distances(a, b) + is_apart * (10 * self.span) ** 2

    def points_needed(self, values: Values) -> int:
        return len(self.coupling.outputs) * super().points_needed(values)
