"""The matplotlib painter: each kind of layer, one panel on its axes, and panels in a figure.

It does not use pyplot, which would pick a backend and keep the figures alive.
"""

import io
import math
import textwrap
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path
from matplotlib.transforms import ScaledTranslation

from tgp_widgets._text import number, printable, suggestion
from tgp_widgets.export.ticks import set_ticks
from tgp_widgets.panels.catalogue import Catalogue
from tgp_widgets.panels.description import NO_DATA, UNCERTAIN, Kind, Layer, Panel, in_values
from tgp_widgets.panels.layout import (
    grid_of,
    hatching,
    is_empty,
    on_one_scale,
    positions,
    with_finer_cells,
    x_range,
    y_range,
)
from tgp_widgets.panels.styles import (
    ARROW,
    ARROW_LABELS,
    BARB,
    BLANK,
    CHANCES,
    DIVERGING,
    GREY,
    Style,
    style_of,
)

# A "$" in a column's name is not mathematics, whatever the user's settings say.
_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}

_POINTS_PER_PIXEL = 0.7
_MAX_VECTOR_POINTS = 5_000  # more would make an SVG or a PDF slow to open
_MARKERS = {
    "circle": "o",
    "diamond": "D",
    "square": "s",
    "triangle": "^",
    "cross": "x",
    "plus": "+",
    "none": "",
}


def _stroke(style: Style) -> dict[str, Any]:
    return {"color": style.colour, "alpha": style.opacity, "lw": style.width * _POINTS_PER_PIXEL}


def _fill(style: Style) -> dict[str, Any]:
    return {"facecolor": style.colour, "alpha": style.opacity, "lw": 0}


def _arrow(side: int, start: float = 0) -> dict[str, Any]:
    """Return the options that draw a censored point's arrow, which points up if `side` is 1.

    It is a marker, so that its length is the same on any scale. `start` is in pixels along it.
    """
    corners = [(0, 0), (0, ARROW), (-BARB, ARROW - BARB), (0, ARROW), (BARB, ARROW - BARB)]
    codes = [Path.MOVETO, Path.LINETO, Path.MOVETO, Path.LINETO, Path.LINETO]
    shape = Path(side * np.add(corners, (0, start)), codes)
    size = 2 * (ARROW + start) * _POINTS_PER_PIXEL
    return {"ls": "", "marker": shape, "ms": size, "mfc": "none", "mew": 0.9, "gid": "arrows"}


def _points(ax: Axes, layer: Layer, panel: Panel, style: Style) -> Any:
    x: Any = positions(layer.x, panel.x)
    y: Any = positions(layer.y, panel.y)
    shared: dict[str, Any] = _stroke(style) | {"rasterized": len(x) > _MAX_VECTOR_POINTS}
    bars = ax.vlines(x, layer.low, layer.high, **shared) if len(layer.low) else None
    if len(layer.left):
        ends: Any = positions(np.array([layer.left, layer.right]), panel.x)
        ax.hlines(y, ends[0], ends[1], **shared)
    for side in (-1, 1):
        if (chosen := layer.states == side).any():
            ax.plot(x[chosen], y[chosen], **_arrow(side), **shared)
    if style.symbol == "none":
        return bars
    is_stroked = style.hollow or style.symbol in ("cross", "plus")
    return ax.plot(
        x,
        y,
        linestyle="",
        marker=_MARKERS[style.symbol],
        markersize=style.size * _POINTS_PER_PIXEL,
        markerfacecolor="none" if style.hollow else style.colour,
        markeredgewidth=shared["lw"] if is_stroked else 0,
        **shared,
    )[0]


def _line(ax: Axes, layer: Layer, panel: Panel, style: Style) -> Any:
    dashes = "--" if style.dashed else "-"
    x, y = positions(layer.x, panel.x), positions(layer.y, panel.y)
    return ax.plot(x, y, dashes, **_stroke(style))[0]


def _band(ax: Axes, layer: Layer, panel: Panel, style: Style) -> Any:
    return ax.fill_between(positions(layer.x, panel.x), layer.low, layer.high, **_fill(style))


def _bars(ax: Axes, layer: Layer, panel: Panel, style: Style) -> Any:
    look: dict[str, Any] = _fill(style) | {"edgecolor": "white", "lw": 0.5}
    return ax.bar(layer.x[:-1], layer.y, np.diff(layer.x), align="edge", **look)


def _spans(ax: Axes, layer: Layer, panel: Panel, style: Style) -> Any:
    ends: Any = positions(np.column_stack([layer.low, layer.high]), panel.x)
    drawn = [ax.axvspan(start, end, **_fill(style)) for start, end in ends]
    return drawn[0]


def _rug(ax: Axes, layer: Layer, panel: Panel, style: Style) -> Any:
    x = positions(layer.x, panel.x)
    along_bottom = ax.get_xaxis_transform()
    return ax.plot(x, np.full(len(x), 0.015), "|", transform=along_bottom, **_stroke(style))[0]


def _rule(ax: Axes, layer: Layer, panel: Panel, style: Style) -> Any:
    low, high = x_range(panel)
    for x in layer.x[(layer.x < low) | (layer.x > high)]:
        text, side = (f"← {number(x)}", "left") if x < low else (f"{number(x)} →", "right")
        edge = 0.02 if x < low else 0.98
        ax.text(edge, 0.5, text, ha=side, color=style.colour, transform=ax.transAxes, **_AS_TEXT)
    drawn = [ax.axvline(x, **_stroke(style)) for x in layer.x]
    return drawn[0]


def _write_in_cells(ax: Axes, layer: Layer, panel: Panel) -> None:
    """Write each entry's text on its square of a matrix that is drawn as a heat map."""
    size = len(panel.x.names)
    values = grid_of(layer, layer.values)
    step = len(values) // size  # `with_finer_cells` has split them
    for index, text in enumerate(layer.names):
        row, column = divmod(index, size)
        is_dark = abs(values[row * step, column * step]) > 0.7 * layer.colour_range[1]
        look: dict[str, Any] = {"color": "w" if is_dark else "k", "fontsize": min(9, 45 / size)}
        ax.text(
            column, row, text.replace(" ±", "\n±"), ha="center", va="center", **look, **_AS_TEXT
        )
    ax.set_aspect("equal")


def _map(ax: Axes, layer: Layer, panel: Panel, style: Style) -> None:
    is_chance = layer.role == "chance"
    ramp = CHANCES if is_chance else DIVERGING
    colours = LinearSegmentedColormap.from_list(layer.role, ramp).with_extremes(bad=BLANK)
    cells = ax.pcolormesh(
        positions(layer.x, panel.x),
        positions(layer.y, panel.y),
        grid_of(layer, layer.values),
        cmap=colours,
        norm=Normalize(*layer.colour_range),
        shading="flat",
        rasterized=True,
    )
    x, y = hatching(layer)
    x, y = ax.convert_xunits(positions(x, panel.x)), ax.convert_yunits(positions(y, panel.y))
    strokes = list(np.stack([x, y], axis=2))
    ax.add_collection(LineCollection(strokes, **_stroke(style)))
    if layer.names:
        _write_in_cells(ax, layer, panel)
    # An inset takes no room from the user's other axes.
    key = ax.figure.colorbar(cells, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    label = f"log10 of the {layer.label}" if is_chance else layer.label
    key.set_label(printable(label), **_AS_TEXT)


def _map_legend(layer: Layer, style: Style) -> dict[str, Patch]:
    hatched = Patch(facecolor="white", edgecolor=style.colour, hatch="/////", lw=0)
    blank = "ruled out" if layer.role == "chance" else "no data"
    kinds = (("uncertain", UNCERTAIN, hatched), (blank, NO_DATA, Patch(facecolor=BLANK)))
    return {label: patch for label, state, patch in kinds if state in layer.states}


def _ranks(ax: Axes, layer: Layer, panel: Panel, style: Style) -> Any:
    ax.set_yticks(layer.y, list(map(printable, layer.names)), **_AS_TEXT)
    ax.locator_params(axis="x", nbins=5)
    return ax.barh(layer.y, layer.x, 0.7, **_fill(style))


# Each returns the artist that stands for the layer in the legend.
PAINTERS: dict[Kind, Callable[[Axes, Layer, Panel, Style], Any]] = {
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


def _under(ax: Axes) -> dict[str, Any]:
    """Return the options that put a legend below the label of the x axis."""
    below_label = ax.transAxes + ScaledTranslation(0, -0.45, ax.figure.dpi_scale_trans)
    return {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below_label}


def paint(panel: Panel, ax: Axes, has_room_below: bool = False) -> None:
    """Draw a panel on the axes. With `has_room_below`, its legend goes under them."""
    ax.set_title(
        textwrap.fill(printable(panel.title), 48),
        loc="left",
        fontsize="medium",
        fontweight="bold",
        **_AS_TEXT,
    )
    if panel.message:
        message = textwrap.fill(panel.message, 28)
        ax.text(0.5, 0.5, message, ha="center", va="center", transform=ax.transAxes, **_AS_TEXT)
        ax.set_axis_off()
        return
    entries: dict[str, Any] = {}
    for layer in panel.layers:
        if not is_empty(layer):
            style = style_of(layer)
            artist = PAINTERS[layer.kind](ax, layer, panel, style)
            entries |= _map_legend(layer, style) if layer.kind == "map" else {layer.label: artist}
    entries.pop("", None)
    for side, label in ARROW_LABELS.items():
        if any(layer.kind == "points" and side in layer.states for layer in panel.layers):
            entries[label] = Line2D([], [], color=GREY, **_arrow(side, -ARROW / 2))
    for name, scale, ends in (("x", panel.x, x_range(panel)), ("y", panel.y, y_range(panel))):
        if scale.kind == "log":
            ax.set(**{f"{name}scale": "log"})
        ax.set(**{f"{name}lim": positions(ends, scale)})
        axis = getattr(ax, f"{name}axis")
        axis.set_label_text(printable(scale.label), **_AS_TEXT)
        set_ticks(axis, scale, ends)
    ax.spines[["top", "right"]].set_visible(False)
    if len(entries) > 1:
        place: dict[str, Any] = _under(ax) | {"ncols": 3} if has_room_below else {"loc": "best"}
        look: dict[str, Any] = {
            "fontsize": "x-small",
            "edgecolor": "none",
            "columnspacing": 1,
            "handlelength": 1.5,
        }
        legend = ax.legend(entries.values(), map(printable, entries), **place, **look)
        for text in legend.get_texts():
            text.set(**_AS_TEXT)


# The width and height of a panel in each section, in the order in which they are laid out.
_INCHES = {
    "outputs": (2.7, 2.5),
    "curves": (4.5, 3.5),
    "inputs": (5, 4.4),
    "coupling": (5, 3.6),
    "checks": (3, 2.7),
    "diagnostics": (4.5, 3.3),
}
_MAX_WIDTH = 13.5
_CAPTION_CHARACTERS_PER_INCH = 13


class NotebookFigure(Figure):
    """A Figure that shows itself in a notebook, as a plain one does only once pyplot is used."""

    def _repr_png_(self) -> bytes:
        return as_bytes(self, "png", 100)


def as_bytes(figure: Figure, file_format: str, dpi: int) -> bytes:
    """Return the figure as the contents of a file."""
    file = io.BytesIO()
    # Text stays text only through this setting, so it is borrowed for the call.
    with rc_context({"svg.fonttype": "none"}) if file_format == "svg" else nullcontext():
        figure.savefig(file, format=file_format, dpi=dpi)
    return file.getvalue()


def _paintable(panel: Panel) -> Panel:
    return in_values(with_finer_cells(panel))


def _rows(panels: Sequence[Panel]) -> list[list[Panel]]:
    """Return the panels arranged in rows.

    Each section starts a row, as does each kind of small multiple. Long rows split evenly.
    """
    parts: dict[tuple[str, str], list[Panel]] = {}
    for panel in sorted(panels, key=lambda panel: list(_INCHES).index(panel.section)):
        kind = panel.name.partition("[")[0] if panel.section == "outputs" else ""
        parts.setdefault((panel.section, kind), []).append(panel)
    rows = []
    for (section, _), part in parts.items():
        most = (_MAX_WIDTH + 1e-9) // _INCHES[section][0]
        length = math.ceil(len(part) / math.ceil(len(part) / most))
        rows += [part[start : start + length] for start in range(0, len(part), length)]
    return rows


def _share_legend(figure: Figure, small: Sequence[Axes]) -> None:
    """Replace the legends of the small multiples, which have no room for one each, by one below."""
    entries: dict[str, Any] = {}
    for legend in filter(None, [ax.get_legend() for ax in small]):
        labels = [text.get_text() for text in legend.get_texts()]
        entries |= dict(zip(labels, legend.legend_handles, strict=True))
        legend.remove()
    if entries:
        look: dict[str, Any] = {"fontsize": "x-small", "edgecolor": "none"}
        columns = int(figure.get_figwidth() // 1.3)
        shared = figure.legend(
            entries.values(), entries, loc="outside lower center", ncols=columns, **look
        )
        for text in shared.get_texts():
            text.set(**_AS_TEXT)


def figure_of(panels: Sequence[Panel], caption: Sequence[str] = ()) -> Figure:
    """Return a figure with the panels in rows, under the sentences of the caption."""
    rows = _rows(panels)
    width = max(_INCHES[row[0].section][0] * len(row) for row in rows)
    if rows[0][0].section == "outputs":  # a few need not be small
        width = max(width, min(_INCHES["curves"][0] * len(rows[0]), 10))
    heights = [_INCHES[row[0].section][1] for row in rows]
    length = int(width * _CAPTION_CHARACTERS_PER_INCH)
    lines = [line for sentence in caption for line in textwrap.wrap(printable(sentence), length)]
    figure = NotebookFigure((width, sum(heights) + 0.17 * len(lines)), layout="constrained")
    if lines:
        figure.suptitle("\n".join(lines), x=0.01, ha="left", fontsize=9, **_AS_TEXT)
    grid = figure.add_gridspec(len(rows), 1, height_ratios=heights)
    small = []
    for index, row in enumerate(rows):
        cells = grid[index].subgridspec(1, len(row))
        for column, panel in enumerate(row):
            ax = figure.add_subplot(cells[column])
            paint(_paintable(panel), ax, has_room_below=True)
            if panel.x.kind == "linear":  # matplotlib's own ticks, such as 1902.5, run together
                ax.locator_params("x", nbins=6, steps=[1, 2, 5])
            if panel.section == "outputs":
                small.append(ax)
    _share_legend(figure, small)
    return figure


def plot(catalogue: Catalogue, name: str | None, ax: Any) -> Figure | Axes:
    """Draw the named panel, or the usual ones, and return the figure; or `ax`, if it is given."""
    if name is not None and not isinstance(name, str):
        raise TypeError(f"panel must be the name of a panel, not a {type(name).__name__}.")
    if ax is not None and not isinstance(ax, Axes):
        raise TypeError(
            f"ax must be one matplotlib Axes, not a {type(ax).__name__}. Call plot once for "
            f"each panel: plot({catalogue.usual[0]!r}, ax=...)."
        )
    names = catalogue.usual if name is None else (_known(name, catalogue.makers),)
    if ax is None:
        return figure_of(on_one_scale([catalogue.makers[panel]() for panel in names]))
    paint(_paintable(catalogue.makers[names[0]]()), ax)
    return ax


def _known(name: str, names: Collection[str]) -> str:
    """Return the panel that a name means. Refuse an unknown one.

    Letter case and spaces count only where they tell two inputs apart.
    """
    folded = name.lower().replace(" ", "")
    alike = [known for known in names if known.lower().replace(" ", "") == folded]
    if name not in names and len(alike) != 1:
        raise ValueError(f"panel={name!r} is not known. {suggestion(name, names)}")
    return name if name in names else alike[0]
