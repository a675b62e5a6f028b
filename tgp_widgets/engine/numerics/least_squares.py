"""Nonlinear least squares that does not depend on the units or the origin of the parameters.

`minimise_roughly` is for a function with numerical noise: a curve computed to a loose tolerance,
such as by an adaptive solver, jumps as it is moved.
"""

import contextlib
import math
from collections.abc import Callable, Sequence

import numpy as np
import scipy

from tgp_widgets._errors import ModelError
from tgp_widgets._types import Floats, Mask
from tgp_widgets.engine.numerics.finite_differences import effects, independent_differences
from tgp_widgets.engine.numerics.progress import checkpoint

Residuals = Callable[[Floats], Floats]  # scaled so that a model that ignores x has norm about 1

_POLISHES = 15
_HUGE = 1e50


def finite(residuals: Residuals) -> Residuals:
    """Return the same residuals, but huge where the model fails, so that a descent turns back."""
    last = np.empty(0)

    def guarded(values: Floats) -> Floats:
        nonlocal last
        checkpoint()
        try:
            last = np.nan_to_num(residuals(values), nan=_HUGE).clip(-_HUGE, _HUGE)
        except ModelError:
            if not len(last):
                raise
            return np.full(len(last), _HUGE)
        return last

    return guarded


def natural_steps(residuals: Residuals, values: Floats, low: Floats, high: Floats) -> Floats:
    """Return, for each parameter, the change that would move the residuals by about one."""
    here = residuals(values)
    steps = np.empty(len(values))
    for index, value in enumerate(values):
        room = (high[index] - value, low[index] - value)
        furthest = max(room, key=abs)
        step = first = 1e-4 * (abs(value) or 1)
        for _ in range(15):
            checkpoint()
            step = min(step, abs(furthest))
            moved = values.copy()
            moved[index] += np.copysign(step, furthest)
            try:
                change = float(np.linalg.norm(residuals(moved) - here))
            except ModelError:
                change = np.inf
            if 3e-4 < change < 3e-3:
                break
            step *= (
                float(np.clip(1e-3 / max(change, 1e-9), 0.01, 100)) if np.isfinite(change) else 0.01
            )
        else:
            step = first  # the parameter has no effect here
        steps[index] = 1e3 * step
    return steps


def _descend(
    residuals: Residuals, start: Floats, low: Floats, high: Floats, evaluations: int
) -> tuple[float, Floats, bool, Mask]:
    steps = natural_steps(residuals, start, low, high)
    # Finite differences must also stay small beside a parameter that has little effect.
    steps = np.where(start == 0, steps, np.minimum(steps, 1e3 * np.abs(start) + steps * 1e-3))

    lower, upper = (low - start) / steps, (high - start) / steps
    with np.errstate(all="ignore"):
        result = scipy.optimize.least_squares(
            finite(lambda offset: residuals(start + steps * offset)),
            np.zeros(len(start)),
            jac="3-point",
            bounds=(lower, upper),
            ftol=1e-13,
            xtol=1e-13,
            gtol=1e-14,
            max_nfev=evaluations,
        )
    values = np.clip(start + steps * result.x, low, high)
    at_bound = np.minimum(result.x - lower, upper - result.x) < 1e-7
    return result.cost, values, result.status > 0 or result.cost < 1e-16, at_bound


def _polish(residuals: Residuals, values: Floats, held: Mask, low: Floats, high: Floats) -> Floats:
    """Return the parameters after a few more Gauss-Newton steps.

    These find what a descent misses among nearly collinear parameters.
    """
    for _ in range(_POLISHES):
        here = residuals(values)
        steps = natural_steps(residuals, values, low, high)
        differences = independent_differences(
            residuals, values, np.where(held, 0, steps), low, high
        )
        if not differences:
            break
        columns, shifts = effects(differences)
        solution = np.linalg.lstsq(columns, -here, rcond=None)[0]
        cost, gain = np.sum(here**2), np.sum((columns @ solution) ** 2)
        if gain <= 1e-9 * cost + 1e-24:
            break
        for share in 0.5 ** np.arange(4):
            trial = np.clip(values + share * solution @ shifts, low, high)
            with contextlib.suppress(ModelError), np.errstate(all="ignore"):
                if np.sum(residuals(trial) ** 2) < cost - 0.1 * share * gain:
                    values = trial
                    break
        else:
            break
    return values


def minimise(
    residuals: Residuals, starts: Sequence[Floats], low: Floats, high: Floats
) -> tuple[Floats, bool, Mask]:
    """Return the best parameters, whether the descent converged, and which are at a bound."""
    best = starts[0]
    if len(starts) > 1:
        trials = [_descend(residuals, start, low, high, 60) for start in starts]
        lowest = min(cost for cost, *_ in trials)
        best = next(values for cost, values, *_ in trials if cost <= lowest * (1 + 1e-6) + 1e-14)
    # The second pass measures the steps again, where the first one ended.
    for _ in range(2):
        _, best, converged, at_bound = _descend(residuals, best, low, high, 1000)
    best = _polish(residuals, best, at_bound, low, high)
    return best, converged, at_bound | (best == low) | (best == high)


def gauss_newton(
    residuals: Residuals, values: Floats, steps: Floats, low: Floats, high: Floats
) -> Floats:
    """Return the parameters after one Gauss-Newton step within the bounds.

    It is meant for residuals that have changed a little since their last minimum.
    """
    here = residuals(values)
    columns = []
    for change in np.diag(1e-4 * steps):
        checkpoint()
        up = np.minimum(values + change, high)
        down = np.maximum(values - change, low)
        columns.append((residuals(up) - residuals(down)) / ((up - down) / steps).sum())
    slopes = np.nan_to_num(np.column_stack(columns), posinf=0, neginf=0)
    room = (low - values) / steps, (high - values) / steps
    step = steps * scipy.optimize.lsq_linear(slopes, -here, room, method="bvls").x
    for share in 0.5 ** np.arange(8):
        trial = np.clip(values + share * step, low, high)
        with contextlib.suppress(ModelError), np.errstate(all="ignore"):
            if np.sum(residuals(trial) ** 2) < np.sum(here**2):
                return trial
    return values


NOISY = 1e-6  # of the spread of the data
_POINTS, _ORDER = 9, 6


@np.errstate(all="ignore")
def noise_of(residuals: Residuals, values: Floats, low: Floats, high: Floats) -> float:
    """Return the size of the numerical noise in the residuals, or zero if they are smooth.

    It takes differences along a short line (Moré and Wild 2011): those of a smooth function shrink
    with their order, and those of noise grow. A kink shows at too few x to move the median.
    """
    steps = natural_steps(residuals, values, low, high)
    direction = np.where(high - values > values - low, steps, -steps)
    direction *= 0.4 + (0.618 * np.arange(len(values))) % 0.6
    for size in (1e-3, 2e-2):
        line = values + size * np.arange(_POINTS)[:, None] * direction
        if (line != line.clip(low, high)).any():
            break
        with contextlib.suppress(ModelError):  # the function need not accept these parameters
            on_line = np.array([residuals(point) for point in line])
            lower, higher = (
                float(np.median(np.abs(np.diff(on_line, order, axis=0)).max(axis=0)))
                for order in (_ORDER - 2, _ORDER)
            )
            noise = higher * math.sqrt(on_line.shape[1] / math.comb(2 * _ORDER, _ORDER))
            if higher > lower and noise > NOISY:
                return noise
    return 0.0


def minimise_roughly(
    residuals: Residuals, start: Floats, low: Floats, high: Floats, noise: float
) -> tuple[Floats, bool, Mask]:
    """Return the best parameters, whether they converged, and which are at a bound.

    Finite differences are wide enough to rise above the noise, and no digits beyond it are sought.
    """
    result = scipy.optimize.least_squares(
        finite(residuals),
        start,
        jac="3-point",
        bounds=(low, high),
        x_scale="jac",
        diff_step=noise ** (1 / 3) / 10,
        ftol=noise / 100,
        xtol=noise / 100,
        max_nfev=30,
    )
    return result.x, result.status > 0, result.active_mask != 0
