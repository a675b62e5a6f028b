"""Differential equations as a function of time and parameters, which remembers its solves."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tgp_widgets._memo import Memo
from tgp_widgets._text import count
from tgp_widgets._types import Floats
from tgp_widgets.engine.curves.calling import UnsuitableInput
from tgp_widgets.engine.numerics.trajectory import Failure, Trajectory


@dataclass(frozen=True, eq=False)
class System:
    rhs: Callable[..., Any]
    y0: tuple[float | str, ...]
    t0: float
    observed: int | list[int]
    names: list[str]  # of all parameters: those that rhs takes, then other initial values
    taken: int  # by rhs

    def trajectory(self, values: tuple[float, ...], span: tuple[float, float]) -> Trajectory:
        named = dict(zip(self.names, values, strict=True))
        y0 = np.array([named[each] if isinstance(each, str) else each for each in self.y0])
        return Trajectory(
            _Slopes(self.rhs, tuple(np.array(values[: self.taken]))), y0, self.t0, span
        )


@dataclass(frozen=True, eq=False)
class _Slopes:
    rhs: Callable[..., Any]
    values: tuple[float, ...]

    def __call__(self, t: float, y: Floats) -> Floats:
        if (result := self.rhs(t, y, *self.values)) is None:
            raise TypeError("it returned None, not the slope of each state")
        found = np.asarray(result, dtype=np.float64).reshape(-1)
        if len(found) != len(y):
            raise ValueError(f"it returned {count(len(found), 'slope')}, but y0 has {len(y)}")
        return found


def _read_times(x: Any) -> Floats:
    times = np.asarray(x)
    if times.dtype.kind in "mM":
        raise UnsuitableInput(
            "An ODE needs its times as numbers, in the unit of its rates. Give x such as "
            "(dates - start) / pd.Timedelta(days=1)."
        )
    if times.ndim > 1 or times.dtype.kind not in "fiu":
        raise UnsuitableInput("An ODE takes one input, the time. Give x as one column of numbers.")
    return times.astype(np.float64).reshape(-1)


class Solver:
    """Call it as a `Curve`'s function. One solve serves all states, at any times.

    The times of the first call fix where the legs of every solve end. Each fit therefore takes a
    new solver, which also forgets what rhs did before the user changed a constant in it.
    """

    def __init__(self, system: System) -> None:
        self.system = system
        self.__name__ = getattr(system.rhs, "__name__", "ode")
        self._span: tuple[float, float] | None = None
        self._recent = Memo[Trajectory](2 * len(system.names) + 4)
        self._kept: dict[tuple[float, ...], Trajectory] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Solves are large, and quickly made again."""
        return Solver, (self.system,), {"_span": self._span}

    def _trajectory(self, values: Iterable[float]) -> Trajectory:
        key, span = tuple(map(float, values)), self._span or (self.system.t0, self.system.t0)
        return self._kept.get(key) or self._recent.get(
            key, lambda: self.system.trajectory(key, span)
        )

    def __call__(self, x: Any, *values: float) -> Floats:
        times = _read_times(x)
        if self._span is None and len(finite := times[np.isfinite(times)]):
            self._span = float(finite.min()), float(finite.max())
        return self._trajectory(values)(times)[:, self.system.observed]

    def keep(self, each: Iterable[Floats]) -> None:
        """The solves at these parameters stay for good, whatever else is tried."""
        self._kept = self._kept | {tuple(v.tolist()): self._trajectory(v) for v in each}

    def failure(self, values: Floats) -> Failure | None:
        return self._trajectory(values).failure
