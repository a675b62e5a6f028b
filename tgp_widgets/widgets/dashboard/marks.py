"""Layers as descriptions of bqplot marks: a class, and values for its traits."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import bqplot
import numpy as np

from tgp_widgets._types import Floats
from tgp_widgets.panels.description import Kind, Layer
from tgp_widgets.panels.layout import Range, grid_of, hatching
from tgp_widgets.panels.styles import ARROW_LABELS, BLANK, Style, style_of

MAX_POINTS = 3_000  # each is an SVG element, and more would freeze the page
_ARROW = 0.035  # of the y axis
_MARKERS = {"triangle": "triangle-up", "cross": "crosshair"}


@dataclass(frozen=True, eq=False)
class Mark:
    """One bqplot mark: its class, its points, and its other traits as `look`."""

    kind: type
    x: Floats
    y: Floats
    look: dict[str, Any]
    label: str = ""
    ids: Floats | None = None
    name: str = ""  # on hover


@dataclass(frozen=True)
class View:
    """The ranges of x and y that a figure shows."""

    x: Range
    y: Range

    def within_reach(self, y: Floats) -> Floats:
        """Return y clipped far outside the view, since an infinite value would ruin the path."""
        reach = 100 * (self.y[1] - self.y[0])
        return y.clip(self.y[0] - reach, self.y[1] + reach)


def _runs(defined: Any) -> list[slice]:
    """Return the slices between the gaps, since bqplot would draw NaN as a point."""
    edges = np.flatnonzero(np.diff(np.concatenate([[False], defined, [False]])))
    return [slice(start, end) for start, end in edges.reshape(-1, 2)]


def _strokes(x: Floats, y: Floats, style: Style) -> Mark:
    """Return lines, with a stroke for each row if x and y are two-dimensional."""
    look = {
        "colors": [style.colour],
        "opacities": [style.opacity] * (len(x) if x.ndim == 2 else 1),
        "stroke_width": style.width,
        "line_style": "dashed" if style.dashed else "solid",
    }
    return Mark(bqplot.Lines, x, y, look)


def _verticals(x: Floats, low: Any, high: Any, style: Style) -> Mark:
    """Return a vertical stroke from low to high at each x."""
    ends = np.column_stack(np.broadcast_arrays(low, high, x)[:2])
    return _strokes(np.column_stack([x, x]), ends, style)


def _areas(pieces: Iterable[tuple[Floats, Floats, Floats]], style: Style) -> list[Mark]:
    """Return all the (x, low, high) as one outline, joined by seams that enclose nothing."""
    rings = [
        np.array([np.r_[x, x[::-1], x[0]], np.r_[low, high[::-1], low[0]]])
        for x, low, high in pieces
    ]
    if not rings:
        return []
    x, y = np.hstack([part for ring in rings for part in (ring, rings[0][:, :1])])
    look = {
        "fill": "inside",
        "colors": [style.colour],
        "fill_colors": [style.colour],
        "fill_opacities": [style.opacity],
        "stroke_width": 0,
    }
    return [Mark(bqplot.Lines, x, y, look)]


def _arrows(x: Floats, y: Floats, sides: Floats, style: Style, view: View) -> list[Mark]:
    """Return the arrows of censored points, which point to the side where the truth lies."""
    x, y, sides = (column[sides != 0] for column in (x, y, sides))
    tips = y + sides * _ARROW * (view.y[1] - view.y[0])
    look = {"colors": [style.colour], "opacities": [style.opacity], "default_size": 24}
    heads = [
        Mark(
            bqplot.Scatter,
            x[sides == side],
            tips[sides == side],
            look | {"marker": marker},
            ARROW_LABELS[side],
        )
        for side, marker in ((-1, "triangle-down"), (1, "triangle-up"))
        if side in sides
    ]
    return [_verticals(x, y, tips, replace(style, width=1.2)), *heads] if heads else []


def _points(layer: Layer, style: Style, view: View) -> list[Mark]:
    size = len(layer.x)
    shown = np.arange(size)
    if size > MAX_POINTS:
        shown = np.random.default_rng(0).choice(size, MAX_POINTS, replace=False)
    x = layer.x[shown]
    marks = []
    if style.symbol != "none":
        look = {
            "colors": [style.colour],
            "opacities": [style.opacity],
            "marker": _MARKERS.get(style.symbol, style.symbol),
            "default_size": int(style.size**2),
            "stroke_width": style.width,
            "stroke": style.colour,
        }
        label = f"{layer.label} ({MAX_POINTS:,} of {size:,})" if size > MAX_POINTS else ""
        ids = layer.ids[shown] if len(layer.ids) else None
        marks.append(Mark(bqplot.Scatter, x, layer.y[shown], look, label, ids))
    if len(layer.low):
        marks.append(_verticals(x, layer.low[shown], layer.high[shown], style))
    if len(layer.left):
        ends = np.column_stack([layer.left, layer.right])[shown]
        marks.append(_strokes(ends, np.column_stack([layer.y[shown]] * 2), style))
    if len(layer.states):
        marks += _arrows(x, layer.y[shown], layer.states[shown], style, view)
    return marks


def _line(layer: Layer, style: Style, view: View) -> list[Mark]:
    y = view.within_reach(layer.y)
    strokes = (_strokes(layer.x[run], y[run], style) for run in _runs(~np.isnan(y)))
    return [replace(mark, name="".join(layer.names)) for mark in strokes]


def _band(layer: Layer, style: Style, view: View) -> list[Mark]:
    low, high = view.within_reach(layer.low), view.within_reach(layer.high)
    return _areas(((layer.x[r], low[r], high[r]) for r in _runs(~np.isnan(low + high))), style)


def _bars(layer: Layer, style: Style, view: View) -> list[Mark]:
    x = np.repeat(layer.x, 2)[1:-1]
    heights = np.repeat(layer.y, 2)
    return _areas([(x, np.zeros(len(x)), heights)], style)


def _spans(layer: Layer, style: Style, view: View) -> list[Mark]:
    bottom, top = (np.full(2, end) for end in view.y)
    return _areas(((x, bottom, top) for x in np.column_stack([layer.low, layer.high])), style)


def _rug(layer: Layer, style: Style, view: View) -> list[Mark]:
    bottom, top = view.y
    x = layer.x[:: 1 + len(layer.x) // MAX_POINTS]
    return [_verticals(x, bottom, bottom + 0.03 * (top - bottom), style)]


def _rule(layer: Layer, style: Style, view: View) -> list[Mark]:
    inset = 0.005 * (view.x[1] - view.x[0])
    x = layer.x.clip(view.x[0] + inset, view.x[1] - inset)
    label = f"{layer.label}: off the scale" if (x != layer.x).any() else ""
    return [replace(_verticals(x, *view.y, style), label=label)]


def _cell_texts(layer: Layer, x: Floats, y: Floats) -> list[Mark]:
    """Return the mark that writes in each cell of a matrix, whose centres are at x and y."""
    if not layer.names:
        return []
    is_dark = np.abs(layer.values) > 0.7 * layer.colour_range[1]
    look = {
        "text": list(layer.names),
        "colors": ["white" if dark else "black" for dark in is_dark],
        "align": "middle",
        "font_weight": "normal",
        "default_size": min(13, 45 // len(x)),
    }
    return [Mark(bqplot.Label, np.tile(x, len(y)), np.repeat(y, len(x)), look)]


def _map(layer: Layer, style: Style, view: View) -> list[Mark]:
    """Return a map's marks.

    bqplot gives a NaN its neighbour's colour, so the cells without data are painted over.
    """
    x, y = ((edges[1:] + edges[:-1]) / 2 for edges in (layer.x, layer.y))
    values = grid_of(layer, layer.values)
    blanks = (
        (layer.x[[run.start, run.stop]], np.full(2, bottom), np.full(2, top))
        for row, bottom, top in zip(values, layer.y, layer.y[1:], strict=False)
        for run in _runs(np.isnan(row))
    )
    # As slivers of one outline: separate strokes would each get a line in the legend.
    half = 0.1 * (layer.y[1] - layer.y[0])
    slivers = ((xs, ys - half, ys + half) for xs, ys in zip(*hatching(layer), strict=True))
    return [
        Mark(bqplot.HeatMap, x, y, {"color": np.nan_to_num(values)}),
        *(replace(mark, label="no data") for mark in _areas(blanks, Style(BLANK))),
        *(replace(mark, label="hatched: uncertain") for mark in _areas(slivers, style)),
        *_cell_texts(layer, x, y),
    ]


def _ranks(layer: Layer, style: Style, view: View) -> list[Mark]:
    bars = zip(layer.x, layer.y, strict=True)
    return _areas(
        ((np.r_[0, x], np.full(2, y - 0.35), np.full(2, y + 0.35)) for x, y in bars), style
    )


PAINTERS: dict[Kind, Callable[[Layer, Style, View], list[Mark]]] = {
    "points": _points,
    "line": _line,
    "band": _band,
    "bars": _bars,
    "spans": _spans,
    "rug": _rug,
    "rule": _rule,
    "map": _map,
    "ranks": _ranks,
}


def marks_of(layer: Layer, view: View) -> list[Mark]:
    """Return the marks that draw a layer. The first carries the layer's label."""
    marks = PAINTERS[layer.kind](layer, style_of(layer), view)
    if layer.kind == "map":  # its label is on the colour key
        return marks
    return [replace(mark, label=mark.label or layer.label) for mark in marks[:1]] + marks[1:]
