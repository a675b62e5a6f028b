"""The prior covariance of r: a sum of products of GPyTorch kernels, with named hyperparameters.

It is read from a kernel's name, from an expression such as "rbf + periodic * rbf", or from a
module.
"""

import ast
import copy
import functools
import itertools
import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import torch
from gpytorch import kernels
from torch import Tensor

from tgp_widgets._notes import Note, Notes
from tgp_widgets._syntax import syntax_tree
from tgp_widgets._text import choice
from tgp_widgets._types import Floats
from tgp_widgets.data.axis import ONE_INPUT, Inputs
from tgp_widgets.engine.model.kernel_modules import PureKernel, Slot
from tgp_widgets.engine.model.known_term import KnownTerm
from tgp_widgets.engine.model.parameters import Parameter, Scales, stem_of
from tgp_widgets.engine.numerics.tensors import (
    Values,
    as_vector,
    each_set,
    is_batch,
    lifted,
    on_cpu,
    row_blocks,
    tensor,
    tensors,
    thinned,
)

KERNELS: dict[str, Callable[..., kernels.Kernel]] = {
    "rbf": kernels.RBFKernel,
    "matern12": partial(kernels.MaternKernel, nu=0.5),
    "matern32": partial(kernels.MaternKernel, nu=1.5),
    "matern52": partial(kernels.MaternKernel, nu=2.5),
    "rq": kernels.RQKernel,
    "periodic": kernels.PeriodicKernel,
    "linear": kernels.LinearKernel,
}
MAX_NAMES = 8
_ROUGHER = {"rbf": "matern32", "rq": "matern32", "matern52": "matern32", "matern32": "matern12"}


def parse_kernel(expression: str) -> tuple[str, list[str], list[tuple[int, ...]]]:
    """Return a tidy spelling, the names in order, and the sum of products as their positions."""
    unreadable = ValueError(
        f"kernel={expression!r} cannot be read. Join up to {MAX_NAMES} of {list(KERNELS)} with "
        "+ and *, as in 'rbf + periodic'."
    )
    names: list[str] = []

    def expand(node: ast.AST) -> list[tuple[int, ...]]:
        if isinstance(node, ast.Name) and len(names) < MAX_NAMES:
            names.append(choice("kernel", node.id, KERNELS))
            return [(len(names) - 1,)]
        if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult)):
            raise unreadable
        left, right = expand(node.left), expand(node.right)
        return (
            left + right if isinstance(node.op, ast.Add) else [a + b for a in left for b in right]
        )

    try:
        (tree,) = ast.iter_child_nodes(syntax_tree(expression.strip().lower(), "eval"))
    except SyntaxError:
        raise unreadable from None
    terms = expand(tree)
    return ast.unparse(tree), names, terms


def rougher_kernel(kernel: object, of_rq: bool = False) -> str | None:
    """Return the same expression with one factor rougher, or None if none can be.

    "rq" is replaced only if `of_rq`, since its rougher kernel has no alpha.
    """
    if not isinstance(kernel, str):
        return None
    spelling, names, _ = parse_kernel(kernel)
    for name in names:
        if name in _ROUGHER and (of_rq or name != "rq"):
            return re.sub(rf"\b{name}\b", _ROUGHER[name], spelling, count=1)
    return None


def _columns(x: Tensor) -> Tensor:
    return x[:, None] if x.ndim == 1 else x


@dataclass(frozen=True, eq=False)
class _Factor:
    pure: PureKernel
    names: dict[int, str]  # slot position -> hyperparameter
    centre: Tensor
    scale: Tensor
    columns: list[int] | None = None  # the inputs that it reads, if not all

    def centred(self, x: Tensor) -> Tensor:
        return (_columns(x) if self.columns is None else _columns(x)[:, self.columns]) - self.centre

    takes_a_batch = False

    def __call__(self, values: Values, x1: Tensor, x2: Tensor, diag: bool) -> Tensor:
        """Return the matrix, or its diagonal; for a batch of hyperparameters, one for each."""
        used = {name: values[name] for name in self.names.values()}
        if self.takes_a_batch or not is_batch(used):
            return self._evaluate(used, x1, x2, diag)
        batch = dict(zip(used, torch.broadcast_tensors(*used.values()), strict=True))
        return torch.stack([self._evaluate(one, x1, x2, diag) for one in each_set(batch)])

    def _evaluate(self, values: Values, x1: Tensor, x2: Tensor, diag: bool) -> Tensor:
        by_slot = {position: values[name] for position, name in self.names.items()}
        x1, x2 = (self.centred(x) / self.scale for x in (x1, x2))
        return self.pure.evaluate(by_slot, x1, x2, diag)


@dataclass(frozen=True, eq=False)
class _Stationary(_Factor):
    """A factor whose only parameters are lengthscales.

    Scaling x by them is quicker than swapping them into the module.
    """

    takes_a_batch = True

    def _evaluate(self, values: Values, x1: Tensor, x2: Tensor, diag: bool) -> Tensor:
        if diag and x1 is x2:
            return x1.new_ones(len(x1))
        lengths = as_vector(list(values.values()))[..., None, :]
        x1, x2 = (self.centred(x) / lengths for x in (x1, x2))
        return self.pure.forward(x1, x2, diag)


@dataclass(frozen=True, eq=False)
class _Levels(_Factor):
    """An RBF factor on categorical inputs, where any two levels are one step apart."""

    takes_a_batch = True

    def _evaluate(self, values: Values, x1: Tensor, x2: Tensor, diag: bool) -> Tensor:
        first, second = self.centred(x1).T, self.centred(x2).T
        lengths = itertools.cycle(values.values())  # one for each input, or one for all
        steps = (
            ((a if diag else a[:, None]) != b) * lifted(length, 1 if diag else 2) ** -2
            for a, b, length in zip(first, second, lengths, strict=False)
        )
        # The limit keeps clear of subnormal numbers, which are very slow.
        return (functools.reduce(torch.add, steps).clamp_max(100) / -2).exp()


@dataclass(frozen=True, eq=False)
class EnvelopeFactor:
    """The factor e(x)·e(x′), for a known function e."""

    at: Callable[[Tensor], Tensor]
    names: dict[int, str] = field(default_factory=dict)  # it has no hyperparameters

    takes_a_batch = True

    def __call__(self, values: Values, x1: Tensor, x2: Tensor, diag: bool) -> Tensor:
        left = self.at(x1)
        return (left if diag else left[:, None]) * (left if x1 is x2 else self.at(x2))


@dataclass(frozen=True, eq=False)
class CurveTerm:
    """The uncertainty of a fitted curve's parameters, linearised: sd² J(x) J(x′)ᵀ."""

    jacobian: Callable[[Tensor], Tensor]  # of r: a column for each direction of the parameters
    sd: float


@dataclass(frozen=True, eq=False)
class Kernel:
    """A covariance function of r, evaluated at hyperparameters that are passed by name."""

    name: str
    factors: Sequence[_Factor | EnvelopeFactor]  # an envelope is the last, and in every term
    terms: list[tuple[str | None, tuple[int, ...]]]  # amplitude, and positions in `factors`
    is_users: bool = False
    notes: Notes = ()
    curve_term: CurveTerm | None = None
    known_term: KnownTerm | None = None  # the model's own error, which is no discrepancy

    @property
    def names(self) -> list[str]:
        of_factors = [name for factor in self.factors for name in factor.names.values()]
        return [*dict.fromkeys(of_factors), *(name for name, _ in self.terms if name is not None)]

    @property
    def has_inner_scale(self) -> bool:
        """Whether a user's kernel has a ScaleKernel anywhere but around the whole of it."""
        pures = [factor.pure for factor in self.factors if isinstance(factor, _Factor)]
        scales = [(p, slot) for p in pures for slot in p.slots if slot.role == "amplitude"]
        return any(slot.owner is not pure.module for pure, slot in scales)

    @property
    def envelope(self) -> Callable[[Tensor], Tensor] | None:
        return last.at if isinstance(last := self.factors[-1], EnvelopeFactor) else None

    def with_envelope(self, envelope: Callable[[Tensor], Tensor] | None) -> Self:
        """Return the kernel with this envelope, in place of any that it has."""
        kernel_factors = [factor for factor in self.factors if isinstance(factor, _Factor)]
        added = [] if envelope is None else [EnvelopeFactor(envelope)]
        terms = [
            (
                amplitude,
                (
                    *(p for p in positions if p < len(kernel_factors)),
                    *[len(kernel_factors)] * len(added),
                ),
            )
            for amplitude, positions in self.terms
        ]
        return replace(self, factors=[*kernel_factors, *added], terms=terms)

    def _scale(self, term: int, values: Values, x1: Tensor, x2: Tensor, diag: bool) -> Tensor:
        """Return what multiplies the factors of one term: the square of its amplitude."""
        amplitude = self.terms[term][0]
        return tensor(1) if amplitude is None else lifted(values[amplitude], 2 - diag).square()

    def _evaluate(self, values: Values, x1: Tensor, x2: Tensor, diag: bool) -> Tensor:
        first = self._inputs(x1)
        second = first if x1 is x2 else self._inputs(x2)
        parts = [factor(values, first, second, diag) for factor in self.factors]
        terms = []
        for term, (_, positions) in enumerate(self.terms):
            product = functools.reduce(operator.mul, (parts[position] for position in positions))
            terms.append(self._scale(term, values, x1, x2, diag) * product)
        return functools.reduce(torch.add, terms)

    def _inputs(self, x: Tensor) -> Tensor:
        """Return the columns of x that the factors read."""
        return x

    def largest(self, variances: Tensor, x: Tensor) -> Tensor:
        """Return, for each x, the largest of these variances at the points with the same unit."""
        return variances.amax(-1, keepdim=True).expand_as(variances)

    def matrix(self, values: Values, x1: Tensor, x2: Tensor) -> Tensor:
        """Return the covariance, shape (len(x1), len(x2)), after any axis of a batch."""
        blocks = [
            self._evaluate(values, x1[rows], x2, False) for rows in row_blocks(len(x1), len(x2))
        ]
        matrix = blocks[0] if len(blocks) == 1 else torch.cat(blocks, dim=-2)
        if self.known_term:
            matrix = matrix + self.known_term(x1, x2, False)
        if (term := self.curve_term) is None:
            return matrix
        return matrix + term.jacobian(x1) * (term.sd * term.sd) @ term.jacobian(x2).T

    def pairs(self, values: Values, x1: Tensor, x2: Tensor) -> Tensor:
        """Return the covariance of each point of x1 with the corresponding point of x2."""
        covariances = self._evaluate(values, x1, x2, True)
        if self.known_term:
            covariances = covariances + self.known_term(x1, x2, True)
        if (term := self.curve_term) is None:
            return covariances
        return covariances + (term.sd * term.sd) * (term.jacobian(x1) * term.jacobian(x2)).sum(1)

    def diagonal(self, values: Values, x: Tensor) -> Tensor:
        return self.pairs(values, x, x)

    def own_variance(self, values: Values, x: Tensor) -> Tensor:
        """Return the prior variance at x without the `curve_term` and the `known_term`.

        The correction is not to undo the model's own uncertainty.
        """
        return self._evaluate(values, x, x, True)

    def parameters(self, scales: Scales) -> list[Parameter]:
        amplitudes = [name for name, _ in self.terms if name is not None]
        slots = {
            name: (position, factor.pure.slots[slot])
            for position, factor in enumerate(self.factors)
            if isinstance(factor, _Factor)
            for slot, name in factor.names.items()
        }
        amplitudes += [name for name, (_, slot) in slots.items() if slot.role == "amplitude"]
        # A user's kernel need not have unit variance at unit amplitude.
        defaults = {name: slot.value for name, (_, slot) in slots.items()} | dict.fromkeys(
            amplitudes, 1
        )
        x = tensor(thinned(scales.x, 5_000))
        variance = float(self.with_envelope(None).own_variance(tensors(defaults), x).mean())
        if not 0 < variance < math.inf:
            raise ValueError(f"kernel: {self.name} has a variance of {variance} on these x.")
        listed = [scales.parameter(name, "amplitude", math.sqrt(variance)) for name in amplitudes]
        parameters = {parameter.name: parameter for parameter in listed}
        for name, (position, slot) in slots.items():
            parameter = parameters.get(name) or scales.parameter(name, slot.role, index=slot.input)
            if self.is_users and not isinstance(self.factors[position], _Levels):
                parameter = _as_the_user_set_it(parameter, slot)
            if slot.role != "amplitude":
                scaled_by = [a for a, positions in self.terms if a and position in positions]
                parameter = replace(parameter, scaled_by=tuple(scaled_by or amplitudes))
            parameters[name] = parameter
        return sorted(parameters.values(), key=_listing_order)


def _listing_order(parameter: Parameter) -> tuple[bool, bool, int]:
    is_length = parameter.group == "lengthscale"
    return not is_length, "." in parameter.group, (parameter.input or 0) * is_length


def _as_the_user_set_it(parameter: Parameter, slot: Slot) -> Parameter:
    """Return the parameter, with the kernel's own value as a start and within its constraint."""
    value = slot.value
    low = parameter.low
    high = parameter.high
    starts = parameter.starts
    if slot.low < 0:
        reach = 20 * max(abs(value), 1)
        low = value - reach
        high = value + reach
        starts = (value,)
    elif slot.role == "other" or slot.frozen:
        low = value / 1e3
        high = value * 1e3
        starts = (value,)
    elif low <= value <= high:
        starts = (*starts, value)
    low, high = max(low, slot.low), min(high, slot.high)
    if low >= high:
        low, high = max(value / 1e3, slot.low), min(value * 1e3, slot.high)
    starts = tuple(dict.fromkeys(np.clip(starts, low, high).tolist()))
    parameter = replace(
        parameter, low=low, high=high, starts=starts, positive=low > 0, frozen=slot.frozen
    )
    return slot.prior.given_to(parameter) if slot.prior and not slot.frozen else parameter


class _Namer:
    """A source of unique names for hyperparameters.

    `lengthscale` and `amplitude` go to the first of their kind; the rest get a prefix.
    """

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()
        self._taken: set[str] = set()

    def prefix(self, label: str) -> str:
        self._seen[label] += 1
        return label if self._seen[label] == 1 else f"{label}_{self._seen[label]}"

    def name(self, prefix: str, label: str) -> str:
        first = stem_of(label) in ("lengthscale", "amplitude") and label not in self._taken
        self._taken.add(label)
        return label if first else f"{prefix}.{label}"


def _pure_kernel(name: str, inputs: tuple[str, ...], columns: list[int]) -> PureKernel:
    """Return a named kernel with separate parameters (ARD) for these columns of the inputs.

    Without `inputs`, it has one parameter of each kind.
    """
    if not inputs:
        return PureKernel(KERNELS[name]())
    active_inputs = tuple(inputs[index] for index in columns)
    pure = PureKernel(KERNELS[name](ard_num_dims=len(active_inputs)), active_inputs)
    for position, slot in enumerate(pure.slots):
        if slot.input is not None:
            pure.slots[position] = replace(slot, input=columns[slot.input])
        elif len(active_inputs) == 1 and slot.path.endswith(("lengthscale", "period_length")):
            pure.slots[position] = replace(
                slot, label=f"{slot.label}[{active_inputs[0]}]", input=columns[0]
            )
    return pure


def _levels_factor(inputs: tuple[str, ...], categorical: list[int]) -> _Levels:
    pure = _pure_kernel("rbf", inputs, categorical)
    names = {position: slot.label for position, slot in enumerate(pure.slots)}
    return _Levels(pure, names, tensor(0), tensor(1), categorical)


def _named_kernel(expression: str, x: Floats, inputs: Inputs, shared: bool) -> Kernel:
    """Return the kernel of an expression, which applies to the numeric inputs.

    A factor on the categorical inputs multiplies each of its terms.
    """
    spelling, names, products = parse_kernel(expression)
    varying = [index for index in range(len(inputs)) if index not in inputs.constant]
    numeric = [index for index in varying if index not in inputs.categorical]
    categorical = [index for index in varying if index in inputs.categorical]
    scaled_inputs = () if shared else inputs
    columns = numeric if len(numeric) < len(inputs) else None
    levels: list[_Factor] = [_levels_factor(scaled_inputs, categorical)] if categorical else []
    if columns is not None:
        if not numeric:
            return Kernel(spelling, levels, [("amplitude", (0,))])
        x = x[:, numeric] if x.ndim > 1 else x
    namer = _Namer()
    prefixes = [namer.prefix(name) for name in names]
    factors = list[_Factor]()
    centre = tensor(x.mean(axis=0))
    one = tensor(1)
    for name, prefix in zip(names, prefixes, strict=True):
        if name == "linear":
            # The term's amplitude does the work of the kernel's own variance.
            pure = PureKernel(KERNELS[name]())
            pure.slots = [replace(slot, value=1.0) for slot in pure.slots]
            factors.append(_Factor(pure, {}, centre, tensor(x.std(axis=0)), columns))
            continue
        pure = _pure_kernel(name, scaled_inputs, numeric)
        slots = {i: namer.name(prefix, slot.label) for i, slot in enumerate(pure.slots)}
        if all(slot.role == "lengthscale" for slot in pure.slots):
            pure.module.raw_lengthscale.requires_grad_(False).fill_(1)
            factors.append(_Stationary(pure, slots, centre, one, columns))
        else:
            factors.append(_Factor(pure, slots, centre, one, columns))
    terms: list[tuple[str | None, tuple[int, ...]]] = []
    for product in products:
        fresh = [i for i in product if all(i not in earlier for _, earlier in terms)]
        prefix = "*".join(prefixes[i] for i in fresh[:1] or product)
        terms.append((namer.name(prefix, "amplitude"), product))
    terms = [(amplitude, product + (len(factors),) * len(levels)) for amplitude, product in terms]
    return Kernel(spelling, factors + levels, terms)


_UNUSED_PRIORS = Note(
    "unused_priors",
    "Some of the kernel's priors were not used. Only those on one parameter itself can be, such as "
    "lengthscale_prior, and not a joint one or one on a function of it.",
)


def _users_module(module: kernels.Kernel, inputs: Inputs, numeric: list[int]) -> PureKernel:
    """Return a copy of the user's kernel, which gets the numeric inputs, in their order."""
    label = kernel_label(module)
    if inputs and not numeric:
        raise ValueError(
            f"kernel: {label} takes numbers, and every input is categorical. Use a kernel by name."
        )
    pure = PureKernel(copy.deepcopy(module), tuple(inputs[index] for index in numeric))
    pure.try_out(label, len(numeric) or 1)
    for position, slot in enumerate(pure.slots):
        if slot.input is not None:
            pure.slots[position] = replace(slot, input=numeric[slot.input])
        elif inputs.categorical and len(numeric) == 1 and slot.label == "lengthscale":
            label = f"{slot.label}[{inputs[numeric[0]]}]"
            pure.slots[position] = replace(slot, label=label, input=numeric[0])
    return pure


def _users_kernel(module: kernels.Kernel, inputs: Inputs) -> Kernel:
    """Return the user's kernel, times a factor on any categorical inputs."""
    numeric = [index for index in range(len(inputs)) if index not in inputs.categorical]
    pure = _users_module(module, inputs, numeric)
    namer = _Namer()
    prefixes = {
        owner: namer.prefix(type(owner).__name__.removesuffix("Kernel").lower())
        for owner in dict.fromkeys(slot.owner for slot in pure.slots)
    }
    names = {i: namer.name(prefixes[slot.owner], slot.label) for i, slot in enumerate(pure.slots)}
    factors = [_Factor(pure, names, tensor(0), tensor(1), numeric if inputs.categorical else None)]
    if categorical := [index for index in inputs.categorical if index not in inputs.constant]:
        levels = _levels_factor(inputs, categorical)
        if "lengthscale" in names.values():  # which would then stand for two things
            levels = replace(levels, names={i: f"levels.{n}" for i, n in levels.names.items()})
        factors.append(levels)
    amplitude = None if "amplitude" in names.values() else "amplitude"
    terms = [(amplitude, tuple(range(len(factors))))]
    notes = (_UNUSED_PRIORS,) if pure.has_unused_priors else ()
    return Kernel(kernel_label(module), factors, terms, is_users=True, notes=notes)


def kernel_label(kernel: str | kernels.Kernel) -> str:
    if isinstance(kernel, str):
        return parse_kernel(kernel)[0]
    if not isinstance(kernel, kernels.Kernel):
        raise TypeError(
            f"kernel must be a name such as 'rbf' or an instance of a GPyTorch kernel, not "
            f"{kernel!r}."
        )
    return type(kernel.base_kernel if type(kernel) is kernels.ScaleKernel else kernel).__name__


def read_kernel(
    kernel: str | kernels.Kernel, x: Floats, inputs: Inputs = ONE_INPUT, shared: bool = False
) -> Kernel:
    """Return the `Kernel` for the user's expression or GPyTorch kernel.

    `inputs` names several inputs; each has its own lengthscale, unless that is `shared`.
    """
    kernel_label(kernel)
    if inputs.carried:
        named = read_kernel(kernel, inputs.named_part(x) if x.ndim > 1 else x, inputs.named, shared)
        first = list(range(len(inputs) - inputs.carried))
        factors = [f for f in named.factors if isinstance(f, _Factor)]
        return replace(named, factors=[replace(f, columns=f.columns or first) for f in factors])
    with on_cpu():
        if isinstance(kernel, str):
            return _named_kernel(kernel, x, inputs, shared)
        return _users_kernel(kernel, inputs)
