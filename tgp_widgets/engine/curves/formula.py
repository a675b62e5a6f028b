"""A `Curve` as the engine fits it: a function, and plain parameters with bounds and priors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from tgp_widgets._text import count
from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis
from tgp_widgets.engine.curves.calling import OutputColumn
from tgp_widgets.engine.curves.own_error import Covariance
from tgp_widgets.engine.curves.simulator import Simulator
from tgp_widgets.engine.curves.system import Solver
from tgp_widgets.formulas.binding import Binding, BoundCurve, bind
from tgp_widgets.formulas.declaration import Declaration, NeedsAxis, Roles


@dataclass(frozen=True, eq=False)
class Formula:
    """A declaration that has met the rows of a fit. `call_for_numbers` evaluates its `at`."""

    declaration: Declaration
    function: Callable[..., Any] | Binding  # the latter for text, `by`, `covariates` and `fixed`
    names: list[str]
    p0: Floats
    low: Floats  # the bounds, within each prior's support
    high: Floats
    priors: tuple[Any, ...]  # a frozen distribution of scipy.stats, or None, for each parameter
    solver: Solver | None = None  # of an ODE. `solves` gives those that do the work

    @classmethod
    def of(cls, declaration: Declaration, axis: Axis, x: Floats) -> Self:
        """Return the formula for a new fit to rows at these distinct x.

        It has none of the cached ODE solves of another.
        """
        binding = bind(declaration, axis, x)
        function = declaration.function
        solver = None
        if isinstance(function, Solver):
            function = solver = function.afresh(axis.named, {})
        is_plain = not (declaration.roles or (declaration.guess and declaration.p0))
        is_plain = is_plain and not isinstance(function, NeedsAxis)
        evaluated = function if function is not None and is_plain else binding
        return cls(binding.declaration, evaluated, **vars(binding.parameters), solver=solver)

    @classmethod
    def fixed(cls, function: Callable[[Any], Any]) -> Self:
        """Return a formula without parameters, so that a component's can be fitted under any M."""
        declaration = Declaration(function, {}, {}, {}, {}, Roles())
        return cls(declaration, function, **vars(declaration.parameters([])))

    @property
    def is_users(self) -> bool:
        """Whether it has parameters, and no starts that are known to suit it."""
        is_ours = self.declaration.guess is not None and not isinstance(self.function, Binding)
        return bool(self.names) and not is_ours

    @property
    def simulator(self) -> Simulator | None:
        """The runs behind an `Emulator`."""
        function = self.declaration.function
        return function if isinstance(function, Simulator) else None

    def with_fixed(self, values: Floats) -> Floats:
        """Return an emulator's parameters in its own order, with those that are held among them."""
        by_name = {**self.declaration.roles.fixed, **dict(zip(self.names, values, strict=True))}
        return np.array([by_name[name] for name in self.declaration.defaults])

    def own_error(self, values: Floats, axis: Axis, output: str) -> Covariance | None:
        """Return the covariance of an emulator's error at these parameters; None for any other."""
        if self.simulator is None:
            return None
        return self.simulator.on(axis).own_error(output, self.with_fixed(values))

    def for_output(self, names: Sequence[str], index: int) -> Self:
        """Return the formula of one of the outputs that y lists."""
        wrap = partial(OutputColumn, names=names, index=index)
        if not isinstance(self.function, Binding):
            return replace(self, function=wrap(self.function))
        if self.declaration.function is None and len(names) > 1:
            raise ValueError(
                f"model: a formula gives one value, but y has {count(len(names), 'output')}. Write "
                "a function that returns a column for each, or fit them one at a time."
            )
        return replace(self, function=self.function.for_output(wrap))

    def with_signs_of(self, values: Floats) -> Self:
        """Return a copy with each height bounded at zero, on the side of its fitted value."""
        stems = [self.declaration.roles.stem(name) for name in self.names]
        signs = np.sign(values) * np.isin(stems, self.declaration.heights)
        low = np.where(signs > 0, self.low.clip(min=0), self.low)
        high = np.where(signs < 0, self.high.clip(max=0), self.high)
        return replace(self, low=low, high=high)

    def at(self, values: Any) -> Callable[..., Any]:
        """Return the curve at these parameters, for `Model` or `call_for_numbers` to call."""
        function = self.function
        if isinstance(function, Binding):
            return BoundCurve(function, np.asarray(values))
        return lambda x: function(x, *np.asarray(values))

    def solves(self, values: Floats) -> Iterator[tuple[Solver, Floats]]:
        """Yield each solver of an ODE with its parameters: one for each level and covariate."""
        if isinstance(self.function, Binding):
            yield from self.function.solves(values)
        elif self.solver:
            yield self.solver, values

    def starts(self, x: Floats, y: Floats, weights: Floats) -> Sequence[Sequence[float] | Floats]:
        if isinstance(self.function, Binding):
            return self.function.starts(x, y, weights)
        if self.declaration.guess is None:
            return [self.p0]
        if x.ndim > 1:
            raise ValueError(f"model: {self} takes one input. Write a tgp.Curve for several.")
        return self.declaration.guess(x, y, weights)

    def __str__(self) -> str:
        return str(self.declaration)
