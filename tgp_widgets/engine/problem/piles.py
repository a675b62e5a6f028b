"""Many values at the least or the greatest y, as where limits were recorded as measurements."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from tgp_widgets._types import Floats, Mask
from tgp_widgets.data.observations import Observations

_FEWEST = 4
_NEXT = 8  # distinct values, which show how many ties rounding alone gives
_STEPS = 1.75  # of the rounding, by which rows like the piled ones differ from them
_CHANCE = 0.005
_NORMALISED = (0, 1, 100)


@dataclass(frozen=True)
class Pile:
    side: int  # -1 at the least y, and 1 at the greatest
    value: float
    size: int


def _is_from_rounding(rows: Observations, model: Floats, is_at: Mask) -> bool:
    """A curve that levels off piles up too, if its scatter is less than the rounding."""
    step, value = np.diff(np.unique(rows.y)).min(), rows.y[is_at][0]
    order = rows.shuffled_order()
    order = order[np.argsort(model[order], kind="stable")]
    padded = np.pad(is_at[order], 1)
    beside = order[(padded[:-2] | padded[2:]) & ~padded[1:-1]]
    if len(beside) < _FEWEST and np.median(np.abs(model[is_at] - value)) < step:
        return True
    return bool(np.minimum(np.abs(rows.y[beside] - value) / step, 4).mean() < _STEPS)


def _pile(rows: Observations, model: Callable[[], Floats], side: int) -> Pile | None:
    is_measured = rows.censored == 0
    depth = -side * rows.y
    is_at = is_measured & (depth == depth[is_measured].min())
    if (size := int(is_at.sum())) < _FEWEST:
        return None
    value, inside = float(rows.y[is_at][0]), np.flatnonzero(is_measured & ~is_at)
    levels, ties = (part[:_NEXT] for part in np.unique(depth[inside], return_counts=True))
    if len(levels) < 4:
        return None
    # The chance of so many, if each level had the same. Rounding favours no end by much.
    chance = special.bdtrc(size - 1, size + int(ties.sum()), 1 / (1 + len(ties)))
    if size < 2.5 * ties[:4].max() or (ties.max() > 1 and chance > _CHANCE):
        return None
    site = rows.sites()[1]
    if value in _NORMALISED and (is_at == (site == site[is_at][0])).all():
        return None  # the controls, by which the rest were scaled
    if _is_from_rounding(rows, model(), is_at):
        return None
    return Pile(side, value, size)


def piles(rows: Observations, model: Callable[[], Floats]) -> list[Pile]:
    """`model` gives M at each row."""
    return [pile for side in (-1, 1) if (pile := _pile(rows, model, side))]
