"""A panel is plain data: two axes and some layers.

On a log axis the layers hold positions, in decades. `values_at` and `positions_of` convert.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd

from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis

Kind = Literal["points", "line", "band", "bars", "rule", "spans", "rug", "map", "ranks"]
# "inputs" is a second row, for several inputs. "diagnostics" sit behind tabs. "outputs" are the
# small multiples of several outputs, and "coupling" is their correlation.
Section = Literal["curves", "inputs", "checks", "diagnostics", "outputs", "coupling"]

CLEAR, UNCERTAIN, NO_DATA = 0, 1, 2  # the states of a map's cell


def _nothing() -> Floats:
    return np.empty(0)


@dataclass(frozen=True, eq=False)
class Layer:
    """One kind of mark. NaN in a line or a band is a gap.

    points: (x, y), with error bars from `low` to `high` and from `left` to `right` if given, and
    perhaps `names`. `states` of -1 or 1 add an arrow down or up.

    line: (x, y), perhaps with one of `names`. band: `low` to `high` along x.
    bars: heights y between the edges x. rule: verticals at x. spans: stretches
    of the x axis from `low` to `high`. rug: ticks along the bottom, at x.

    map: cells between the evenly spaced edges x and y. `values` and `states` run row by row from
    the lowest y. A value is coloured on a diverging scale over `colour_range`, which `label`
    names; it is NaN where the state is NO_DATA. Between two axes of levels, `names` are written
    in the cells.

    ranks: horizontal bars from 0 to x, centred at y, with `names` in place of ticks.
    """

    kind: Kind
    role: str  # what it stands for, which decides its style
    label: str = ""  # in the legend and on hover
    x: Floats = field(default_factory=_nothing)
    y: Floats = field(default_factory=_nothing)
    low: Floats = field(default_factory=_nothing)
    high: Floats = field(default_factory=_nothing)
    ids: Floats = field(default_factory=_nothing)  # identify points to edit, or bars to choose
    values: Floats = field(default_factory=_nothing)
    states: Floats = field(default_factory=_nothing)
    left: Floats = field(default_factory=_nothing)
    right: Floats = field(default_factory=_nothing)
    colour_range: tuple[float, float] = (-1.0, 1.0)
    names: tuple[str, ...] = ()
    output: str = ""  # the output that observations belong to, where there are several
    hue: int = 0  # a level's colour, from 1, in place of that of the role


@dataclass(frozen=True)
class Scale:
    """What the numbers along an axis are.

    linear and log: the values themselves. time: days since 1970. decades: log10 of the values.
    levels: positions among `names`.
    """

    label: str
    kind: Literal["linear", "log", "time", "decades", "levels"] = "linear"
    domain: tuple[float, float] | None = None  # None fits the layers
    include: tuple[float, ...] = ()  # values to keep in view when the domain fits the layers
    utc_offset_days: float = 0.0
    is_whole: bool = False  # ticks only at whole numbers
    # how far curves may stretch the axis; points always stretch it
    reach: tuple[float, float] | None = None
    # Of a broken log axis, in decades: where zero sits, and where the linear stretch from it ends.
    zero: tuple[float, float] | None = None
    names: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Panel:
    """One plot as plain data, which every painter can draw."""

    name: str
    title: str
    help: str
    x: Scale
    y: Scale
    layers: tuple[Layer, ...] = ()
    message: str = ""  # shown when there is nothing to draw
    section: Section = "checks"


def input_scale(axis: Axis, domain: tuple[float, float]) -> Scale:
    """Return the scale on which one input is shown, between the ends `domain`."""
    if axis.levels:
        return Scale(axis.label, "levels", (-0.5, axis.levels.used - 0.5), names=axis.levels.names)
    if log := axis.log:
        # A lone zero among positive x could be shown only as the least of them.
        has_zero = log.is_broken or domain[0] == log.zero
        return Scale(axis.label, "decades", domain, zero=(log.zero, log.bend) if has_zero else None)
    if axis.zone is None:
        return Scale(axis.label, "time" if axis.is_time else "linear", domain)
    start = pd.Timestamp(axis.to_user(np.array(domain))[0])
    offset = pd.Timedelta(start.utcoffset() or 0) / pd.Timedelta(days=1)
    return Scale(f"{axis.name} (UTC{start.strftime('%z')})", "time", domain, utc_offset_days=offset)


def values_at(positions: Floats, scale: Scale) -> Floats:
    """Return the values at these positions on the axis.

    The margin beyond a broken axis's zero gives negative values, so that `positions_of` can undo
    it.
    """
    if scale.kind != "decades":
        return positions
    positions = np.asarray(positions, dtype=np.float64)
    with np.errstate(over="ignore"):
        values = 10.0**positions
    if scale.zero is None:
        return values
    zero, bend = scale.zero
    return np.where(positions < bend, 10**bend * (positions - zero) / (bend - zero), values)


def positions_of(values: Floats, scale: Scale) -> Floats:
    """Return the positions of these values on a broken log axis."""
    zero, bend = scale.zero or (-np.inf, -np.inf)
    shares = np.asarray(values, dtype=np.float64) / 10**bend
    return np.where(shares < 1, zero + (bend - zero) * shares, bend + np.log10(shares.clip(1)))


def in_values(panel: Panel) -> Panel:
    """Return the panel with its layers in the user's units. Its scales stay as they are."""

    def converted(layer: Layer) -> Layer:
        across = ("x", "low", "high") if layer.kind == "spans" else ("x", "left", "right")
        columns = {name: values_at(getattr(layer, name), panel.x) for name in across}
        return replace(layer, y=values_at(layer.y, panel.y), **columns)  # type: ignore[arg-type]

    if "decades" not in (panel.x.kind, panel.y.kind):
        return panel
    return replace(panel, layers=tuple(map(converted, panel.layers)))
