"""A function with free parameters, as the package reads a `Curve`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tgp_widgets._text import count
from tgp_widgets._types import Floats

Guess = Callable[[Floats, Floats], Sequence[Sequence[float] | Floats]]


@dataclass(frozen=True, eq=False)
class Formula:
    function: Callable[..., Any]
    names: list[str]
    p0: Floats
    low: Floats
    high: Floats
    guess: Guess | None = None  # of starts, from the distinct x in order and the mean y at each

    @classmethod
    def fixed(cls, function: Callable[[Any], Any]) -> Self:
        """Without parameters, so that a component's can be fitted under any model."""
        return cls(function, [], np.empty(0), np.empty(0), np.empty(0))

    @property
    def title(self) -> str:
        name = str(getattr(self.function, "__name__", "curve"))
        return name.strip("_").replace("<lambda>", "curve")

    @property
    def is_users(self) -> bool:
        return bool(self.names) and self.guess is None

    def at(self, values: Any) -> Callable[[Any], Any]:
        return lambda x: self.function(x, *np.asarray(values))

    def starts(self, x: Floats, y: Floats) -> Sequence[Sequence[float] | Floats]:
        if self.guess is None:
            return [self.p0]
        if x.ndim > 1:
            raise ValueError(f"model: {self} takes one input. Write a tgp.Curve for several.")
        return self.guess(x, y)

    def __str__(self) -> str:
        return f"Curve({self.title}: {', '.join(self.names)})"


def _parameter_names(function: Callable[..., Any], size: int) -> list[str]:
    signature = inspect.signature(function)
    if size == 0:
        raise ValueError("p0 is empty. A model without parameters needs no Curve.")
    try:
        signature.bind(None, *range(size))
    except TypeError:
        raise ValueError(
            f"p0 has {count(size, 'value')}, which does not suit the function {signature}. "
            "It takes x, then one argument for each value."
        ) from None
    named = [p.name for p in signature.parameters.values() if p.kind < p.VAR_POSITIONAL][1:]
    return (named + [f"p{index}" for index in range(len(named), size)])[:size]


def read_formula(function: Any, p0: Any, bounds: Any) -> Formula:
    if not callable(function):
        raise TypeError(f"Curve needs a function first, not a {type(function).__name__}.")
    names = _parameter_names(function, len(p0) if isinstance(p0, Mapping) else np.size(p0))
    if isinstance(p0, Mapping):
        if set(p0) != set(names):
            raise ValueError(f"p0 names {list(p0)}, but the function takes {names}.")
        p0 = [p0[name] for name in names]
    start = np.array(p0, dtype=np.float64).reshape(-1)
    try:
        low, high = (
            np.broadcast_to(np.asarray(side, dtype=np.float64), start.shape)
            for side in ((-np.inf, np.inf) if bounds is None else bounds)
        )
    except (TypeError, ValueError):
        raise ValueError(
            f"bounds must be (lower, upper), each one number or {len(start)} of them."
        ) from None
    if not ((low <= start) & (start <= high) & (low < high) & np.isfinite(start)).all():
        raise ValueError("p0 must be finite and within bounds, with lower below upper.")
    return Formula(function, names, start, low, high)
