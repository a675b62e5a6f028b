"""What the painters in Python share: the order of layers, overlays, and the range of each axis."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tgp_widgets._types import Floats
from tgp_widgets.panels.description import UNCERTAIN, Layer, Panel, Scale

Range = tuple[float, float]

_BEHIND = ("band", "map")
_HATCHED_CELLS = 40  # each way, at least


def with_points(panel: Panel, rows: Sequence[Layer], added: Sequence[Layer] = ()) -> Panel:
    """Return the panel with the user's rows between its bands and curves, and `added` on top."""
    bands = [layer for layer in panel.layers if layer.kind in _BEHIND]
    others = [layer for layer in panel.layers if layer.kind not in _BEHIND]
    return replace(panel, layers=(*bands, *rows, *others, *added))


def is_empty(layer: Layer) -> bool:
    return not (len(layer.x) or len(layer.low))


def grid_of(layer: Layer, flat: Floats) -> Floats:
    """Return a map's values or states as a grid, shape (cells along y, cells along x)."""
    return flat.reshape(len(layer.y) - 1, len(layer.x) - 1)


def hatching(layer: Layer) -> tuple[Floats, Floats]:
    """Return x and y of strokes along a map's uncertain cells' diagonals, each (strokes, 2)."""
    marked = np.pad(grid_of(layer, layer.states) == UNCERTAIN, 1)
    ends = []
    # At each corner, whether a run of marked cells starts there, and whether one stops.
    for is_end in (marked[1:, 1:] & ~marked[:-1, :-1], marked[:-1, :-1] & ~marked[1:, 1:]):
        corners = np.argwhere(is_end)
        ends.append(corners[np.argsort(corners[:, 1] - corners[:, 0], kind="stable")])
    rows, columns = np.stack(ends, axis=2).transpose(1, 0, 2)
    return layer.x[columns], layer.y[rows]


def with_finer_cells(panel: Panel) -> Panel:
    """Return the panel with its map's cells subdivided, if an axis has levels.

    The cell of a whole level is too large for one stroke to mark it as uncertain.
    """

    def split(layer: Layer) -> Layer:
        across, up = (-(-_HATCHED_CELLS // (len(edges) - 1)) for edges in (layer.x, layer.y))
        values, states = (
            grid_of(layer, flat).repeat(up, 0).repeat(across, 1).ravel()
            for flat in (layer.values, layer.states)
        )
        x, y = (
            np.linspace(edges[0], edges[-1], parts * (len(edges) - 1) + 1)
            for edges, parts in ((layer.x, across), (layer.y, up))
        )
        return replace(layer, x=x, y=y, values=values, states=states)

    if "levels" not in (panel.x.kind, panel.y.kind):
        return panel
    layers = tuple(split(layer) if layer.kind == "map" else layer for layer in panel.layers)
    return replace(panel, layers=layers)


def _padded(low: float, high: float, share: float) -> Range:
    margin = (high - low or abs(high) or 1) * share
    return low - margin, high + margin


def x_range(panel: Panel) -> Range:
    """Return the ends of the x axis, with a margin around curves."""
    low, high = panel.x.domain or (1.0, 2.0)
    return _padded(low, high, 0.03) if panel.section in ("curves", "outputs") else (low, high)


def y_range(panel: Panel) -> Range:
    """Return the ends of the y axis: its domain, or else a range that fits the layers."""
    if panel.y.domain:
        return panel.y.domain
    drawn = [layer for layer in panel.layers if layer.kind != "spans" and layer.role != "draw"]
    kinds = {layer.kind for layer in drawn}
    columns = [
        column if layer.kind == "points" or not panel.y.reach else column.clip(*panel.y.reach)
        for layer in drawn
        for column in (layer.y, layer.low, layer.high)
    ]
    baseline = [0.0] if "bars" in kinds else []
    values = np.concatenate([panel.y.include, baseline, *columns])
    values = values[np.isfinite(values)]
    if not len(values):
        return 1.0, 2.0
    low, high = _padded(float(values.min()), float(values.max()), 0.05)
    stands_on_zero = values.min() == 0 < values.max() and "points" not in kinds
    return (0.0 if stands_on_zero else low), high


def zoomed(panel: Panel, ends: Range) -> Panel:
    """Return the panel with both axes fitted to what lies between the ends."""

    def cut(layer: Layer) -> Layer:
        inside = (layer.x >= ends[0]) & (layer.x <= ends[1])
        by_point = ("y", "low", "high", "left", "right", "states")
        columns = {name: getattr(layer, name) for name in by_point}
        return replace(layer, **{n: v[inside] for n, v in columns.items() if len(v) == len(inside)})

    y = y_range(replace(panel, layers=tuple(map(cut, panel.layers))))
    return replace(panel, x=replace(panel.x, domain=ends), y=replace(panel.y, domain=y))


def on_one_scale(panels: Sequence[Panel]) -> list[Panel]:
    """Return the panels with one y axis for those of the same name, so that sizes compare."""
    ranges = [(panel.name, y_range(panel)) for panel in panels]

    def shared(panel: Panel) -> Panel:
        lows, highs = zip(*(ends for name, ends in ranges if name == panel.name), strict=True)
        return replace(panel, y=replace(panel.y, domain=(min(lows), max(highs))))

    return [shared(panel) for panel in panels]


def positions(values: Floats | Sequence[float], scale: Scale) -> NDArray[np.generic]:
    """Return the values as a plotting library takes them: on a time axis, as local dates."""
    numbers = np.asarray(values, dtype=np.float64)
    if scale.kind != "time":
        return numbers
    return np.rint((numbers + scale.utc_offset_days) * 86_400e6).astype("datetime64[us]")


_FAINT = {"band": "pinned-band"} | dict.fromkeys(
    ("mean", "observed", "estimate", "spread"), "pinned"
)


def _axes(panel: Panel) -> list[tuple[object, ...]]:
    return [(scale.label, scale.kind, scale.zero) for scale in (panel.x, panel.y)]


def _overlaid(panel: Panel, earlier: Panel | None) -> Panel:
    if earlier is None or panel.message or earlier.message:
        return panel
    if _axes(panel) != _axes(earlier):
        return panel
    if panel.name == "chi2" and panel.x.domain != earlier.x.domain:
        return panel  # χ² means nothing against another reference
    faint = [
        replace(layer, role=_FAINT[layer.role], label="" if layer.kind == "band" else "pinned")
        for layer in earlier.layers
        if layer.role in _FAINT
    ]
    return replace(panel, layers=(*faint, *panel.layers))


def with_overlay(panels: Sequence[Panel], pinned_panels: Sequence[Panel]) -> tuple[Panel, ...]:
    """Return the panels, each with the faint curves of its pinned namesake if their axes agree."""
    by_name = {panel.name: panel for panel in pinned_panels}
    return tuple(_overlaid(panel, by_name.get(panel.name)) for panel in panels)
