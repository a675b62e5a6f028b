"""A few round ticks, for matplotlib and for bqplot."""

from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axis import Axis

from tgp_widgets.panels.description import Scale
from tgp_widgets.panels.layout import Range, positions


def _locator(scale: Scale, ends: Range) -> Any:
    low, high = ends
    if scale.kind == "time":
        return dates.AutoDateLocator(tz="UTC", minticks=3, maxticks=7)
    if scale.kind == "log" and high > 5 * low:
        return ticker.LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5))
    return ticker.MaxNLocator(6, steps=[1, 2, 5], integer=scale.is_whole, min_n_ticks=1)


def set_ticks(axis: Axis, scale: Scale, ends: Range) -> None:
    """A linear axis keeps the user's own settings."""
    if scale.kind == "linear" and not scale.is_whole:
        return
    locator = _locator(scale, ends)
    axis.set_major_locator(locator)
    axis.set_minor_locator(ticker.NullLocator())
    is_time = scale.kind == "time"
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, tz="UTC") if is_time else "{x:g}")


def tick_values(scale: Scale, ends: Range) -> Any:
    low, high = limits = positions(ends, scale)
    if scale.kind == "time":
        days = _locator(scale, ends).tick_values(*dates.num2date(dates.date2num(limits), "UTC"))
        values = np.array(
            [day.replace(tzinfo=None) for day in dates.num2date(days, "UTC")], "M8[us]"
        )
    else:
        values = _locator(scale, ends).tick_values(low, high)
    return values[(values >= low) & (values <= high)]
