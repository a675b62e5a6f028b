"""The solution of an initial value problem, at any times and whatever was asked for before.

It also finds where a function of time jumps, or changes too fast for a solver to notice.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from tgp_widgets._types import Floats
from tgp_widgets.engine.numerics.progress import checkpoint

_ABRUPT = 1e-3  # of the function's range: by how much one step must differ from those around it
_MOST = 2_000  # more than this is noise, or an oscillation, and a solver notices those

Function = Callable[[float], Floats]


def _bisected(function: Function, low: float, high: float, slope: float, column: int) -> float:
    """Return the place of a jump between the ends, or the lower end if the change is smooth."""

    def detrended(x: float) -> float:
        return float(function(x)[column] - slope * (x - start))

    start = low
    below, above = detrended(low), detrended(high)
    size = abs(above - below)
    while low < (middle := (low + high) / 2) < high:
        value = detrended(middle)
        if abs(value - below) > abs(above - value):
            high, above = middle, value
        else:
            low, below = middle, value
        if not abs(above - below) > size / 4:
            return start
    return high


def abrupt_changes(function: Function, start: float, end: float, probes: int) -> Floats | None:
    """Return the sorted places between start and end at which it changes abruptly.

    A pulse may be missed if it fits between two of the evenly spaced probes.
    The result is None if the function is constant there. Where it is NaN, nothing is found.
    """
    grid = np.linspace(start, end, probes + 1)
    values = np.array([function(x) for x in grid.tolist()])
    steps = np.nan_to_num(np.diff(values, axis=0), posinf=0, neginf=0)
    if not steps.any():
        return None
    usual = scipy.ndimage.median_filter(steps, size=(5, 1), mode="mirror")
    ranges = np.ptp(np.cumsum(np.vstack([0 * steps[:1], steps]), axis=0), axis=0)
    excess = np.abs(steps - usual) / np.where(ranges > 0, ranges, 1)
    cells = np.flatnonzero(excess.max(axis=1) > _ABRUPT)
    places = []
    for cell in cells if len(cells) <= _MOST else ():
        checkpoint()
        column = int(np.argmax(excess[cell]))
        slope = usual[cell, column] / (grid[1] - grid[0])
        places.append(_bisected(function, grid[cell], grid[cell + 1], slope, column))
    return np.unique(places)


Slopes = Callable[[float, Floats], Floats]
Breaks = Callable[[float, float], Floats]  # the times between two others at which the slopes jump

_RTOL = 1e-10  # a finite difference takes the solver's error for signal
_ATOL = 1e-12  # of a state's initial size
_USUAL_SIZE = 1e-6  # of states that all start at zero
_FEWEST_STEPS = 100  # in a leg, or a solver at rest would stride over a smooth pulse
MAX_STEPS = 50_000  # in a leg
# Beyond so many steps, and so many more for each, copies of a system are quicker one by one. A copy
# that blows up takes some hundreds.
_STEPS_TOGETHER, _STEPS_FOR_A_COPY = 4_000, 60
_STEPS_TO_RESTART = 200  # allowed besides, for each break
_STALLS = 20  # steps that do not advance
_HOP = 1e-13  # of a leg: across a jump in the slopes that no step is short enough for


@dataclass(frozen=True)
class Failure:
    time: float
    reason: str
    cause: Exception | None = None


@dataclass(frozen=True, eq=False)
class _Leg:
    """One stretch of a solution.

    Its times are distances from t0, so a far origin costs no digits.
    """

    states: "scipy.integrate.OdeSolution | None"  # None if it failed at once
    end: float
    last: Floats
    failure: Failure | None


# Before SciPy 1.17, LSODA keeps its state in variables of the whole process.
_SHARES_STATE = np.lib.NumpyVersion(scipy.__version__) < "1.17.0"
_LSODA = threading.RLock()
_POLL_SECONDS = 0.05


@contextlib.contextmanager
def _turn_at_lsoda() -> Iterator[None]:
    """Wait until no other thread is solving, if they cannot at once. The wait can be cancelled."""
    if not _SHARES_STATE:
        yield
        return
    while not _LSODA.acquire(timeout=_POLL_SECONDS):
        checkpoint()
    try:
        yield
    finally:
        _LSODA.release()


class _Stopped(Exception):
    pass


class _Stepper:
    def __init__(
        self, slopes: Slopes, t0: float, sign: float, atol: Floats, band: int | None
    ) -> None:
        self._slopes = slopes
        self._t0 = t0
        self._sign = sign
        self._atol = atol
        self._band = band
        self._failure: Failure | None = None

    def _fail(self, distance: float, reason: str, cause: Exception | None = None) -> None:
        self._failure = Failure(self._t0 + self._sign * distance, reason, cause)

    def _along(self, distance: float, y: Floats) -> Floats:
        try:
            slopes = self._slopes(self._t0 + self._sign * distance, y.copy())
        except Exception as error:
            self._fail(distance, f"rhs raised {type(error).__name__}: {error}", error)
            raise _Stopped from error
        if not np.isfinite(slopes).all():
            self._fail(distance, "rhs returned NaN or infinity")
            raise _Stopped
        return slopes if self._sign > 0 else -slopes

    def leg(self, start: float, y: Floats, end: float, breaks: Floats) -> _Leg:
        """Solve from start to end, stopping just short of each break and starting again past it."""
        hop = _HOP * end
        stops = np.append(np.sort(breaks) - hop, end)

        def solver_from(distance: float, y: Floats) -> scipy.integrate.LSODA:
            stop = stops[min(int(np.searchsorted(stops, distance + hop)), len(stops) - 1)]
            longest = (end - start) / _FEWEST_STEPS
            first = min(hop / 10, stop - distance)  # its own choice could be lost to rounding
            return scipy.integrate.LSODA(
                self._along,
                distance,
                y,
                stop,
                first,
                max_step=longest,
                rtol=_RTOL,
                atol=self._atol,
                lband=self._band,
                uband=self._band,
            )

        solver = solver_from(start, y)
        ends = [start]
        pieces = []
        stalls = 0
        hopped = -np.inf
        most = MAX_STEPS
        if self._band is not None:
            most = _STEPS_TOGETHER + _STEPS_FOR_A_COPY * len(y) // (self._band + 1)
        for _ in range(most + _STEPS_TO_RESTART * len(breaks)):
            checkpoint()
            try:
                solver.step()
            except _Stopped:
                break
            if solver.status != "failed" and solver.t > ends[-1]:
                ends.append(solver.t)
                pieces.append(solver.dense_output())
                stalls = 0
                y = solver.y
                if solver.status == "finished":
                    if solver.t + 3 * hop >= end:
                        break
                    solver = solver_from(solver.t + 2 * hop, y)
            elif solver.status == "running" and stalls < _STALLS:
                stalls += 1
            elif pieces and ends[-1] + hop >= end:
                break
            elif ends[-1] > hopped + 1e4 * hop:
                stalls = 0
                hopped = ends[-1]
                solver = solver_from(hopped + hop, y)
            else:
                self._fail(ends[-1], "the solution blows up there, or changes too abruptly")
                break
        else:
            self._fail(ends[-1], f"it took {most:,} steps to get that far")
        states = scipy.integrate.OdeSolution(ends, pieces) if pieces else None
        return _Leg(states, ends[-1] if self._failure else end, y, self._failure)


class Trajectory:
    """An ODE's solution, found on demand in legs with fixed ends: `span`, then ever further out.

    So no value depends on which times came first, and rhs is not called beyond `span` unasked.
    """

    def __init__(
        self,
        slopes: Slopes,
        y0: Floats,
        t0: float,
        span: tuple[float, float],
        breaks: Breaks,
        copies: int = 1,
    ) -> None:
        """Set up the problem. The state may be that of several independent `copies` of a system."""
        self._band = None if copies == 1 else len(y0) // copies - 1
        self._slopes = slopes
        self._y0 = y0
        self._t0 = t0
        self._breaks = breaks
        before, after = max(t0 - span[0], 0), max(span[1] - t0, 0)
        self._reach = {-1: before or after / 4 or 1.0, 1: after or before / 4 or 1.0}
        self._legs: dict[int, tuple[_Leg, ...]] = {-1: (), 1: ()}
        sizes = np.abs(y0)
        self._atol = _ATOL * np.where(sizes > 0, sizes, min(sizes[sizes > 0], default=_USUAL_SIZE))

    @property
    def failure(self) -> Failure | None:
        """The first failure in what has been solved so far, if there is one."""
        legs = (*self._legs[1], *self._legs[-1])
        return next((leg.failure for leg in legs if leg.failure), None)

    def _legs_to(self, sign: int, distance: float) -> tuple[_Leg, ...]:
        legs = self._legs[sign]
        reach = self._reach[sign]
        while not legs or (legs[-1].end < distance and not legs[-1].failure):
            start, y = (legs[-1].end, legs[-1].last) if legs else (0.0, self._y0)
            end = start + reach * (2.0 ** (len(legs) - 3) if legs else 1)
            with np.errstate(all="ignore"), _turn_at_lsoda():
                times = self._breaks(*sorted((self._t0 + sign * start, self._t0 + sign * end)))
                stepper = _Stepper(self._slopes, self._t0, sign, self._atol, self._band)
                legs += (stepper.leg(start, y, end, sign * (times - self._t0)),)
            self._legs[sign] = legs
        return legs

    def __call__(self, times: Floats) -> Floats:
        """Return the states, shape (times, states), which are NaN beyond a failure."""
        states = np.full((len(times), len(self._y0)), np.nan)
        states[times == self._t0] = self._y0
        for sign in (1, -1):
            distances = np.where(np.isfinite(times), sign * (times - self._t0), 0)
            if (furthest := distances.max(initial=0)) > 0:
                start = 0.0
                for leg in self._legs_to(sign, furthest):
                    within = (start < distances) & (distances <= leg.end)
                    start = leg.end
                    if leg.states and within.any():
                        states[within] = leg.states(distances[within]).T
        return states
