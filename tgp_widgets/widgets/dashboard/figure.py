"""One panel as a bqplot Figure that follows the explorer, with its keys and editable points."""

import html
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import bqplot
import ipywidgets
import numpy as np
import pandas as pd

from tgp_widgets._memo import kept
from tgp_widgets._text import choice
from tgp_widgets._types import Floats
from tgp_widgets.data.outputs import PLAIN
from tgp_widgets.engine.solution import Solution
from tgp_widgets.export.ticks import date_ticks, named_ticks, tick_values
from tgp_widgets.panels.calibration import coverage_panel, ecdf_panel
from tgp_widgets.panels.catalogue import traced_evidence
from tgp_widgets.panels.description import Layer, Panel, Scale
from tgp_widgets.panels.diagnostics import scatter_panel
from tgp_widgets.panels.emulator import emulator_panels
from tgp_widgets.panels.layout import Range, is_empty, positions, with_points, x_range, y_range
from tgp_widgets.panels.styles import DIVERGING
from tgp_widgets.widgets.background.outcome import Outcome
from tgp_widgets.widgets.background.workbench import further_multiples
from tgp_widgets.widgets.control.controller import Controller
from tgp_widgets.widgets.dashboard.marks import Mark, View, marks_of
from tgp_widgets.widgets.messages.frame import bare_panels, with_all_points

_PIXELS_PER_LETTER = 7


class ColourKey:
    """The colour scale of a heat map, and the bar that explains it."""

    def __init__(self, figure: Any) -> None:
        self.scale = bqplot.ColorScale(colors=list(DIVERGING))
        self._axis = bqplot.ColorAxis(scale=self.scale, side="right", tick_format=".2~g")
        figure.axes = [*figure.axes, self._axis]
        figure.fig_margin = figure.fig_margin | {"right": 100}

    def follow(self, panel: Panel) -> str:
        """Update the key, and return a title that names the colours, as the margin cannot."""
        cells = next(layer for layer in panel.layers if layer.kind == "map")
        self._axis.tick_values = [cells.colour_range[0], 0, cells.colour_range[1]]
        with self.scale.hold_sync():
            self.scale.min, self.scale.max = cells.colour_range
        return panel.title if cells.names else f"{panel.title}: {cells.label}"


def _as_javascript(value: float) -> str:
    """Return a number as JavaScript would write it."""
    if value == 0 or 1e-6 <= abs(value) < 1e21:
        return np.format_float_positional(value + 0.0, trim="-")
    return np.format_float_scientific(value, trim="-", exp_digits=1)


def label_ticks(axis: Any, values: list[float], labels: list[str]) -> None:
    """Label the ticks. The page looks a label up by JavaScript's spelling of its value."""
    axis.tick_labels = dict(zip(map(_as_javascript, values), labels, strict=True))
    axis.tick_values = np.array(values)  # set first, they would stay numbers on the page


def make_room_for_dates(figure: Any, axis: Any) -> None:
    """Move the name of a map's vertical axis clear of ticks such as 2021-03-25.

    It is done once, since a heat map does not follow a later change of the margin.
    """
    axis.label_offset = "88px"
    figure.fig_margin = figure.fig_margin | {"left": 104}


def make_room_for_names(figure: Any, names: Sequence[str]) -> None:
    """Widen the left margin, so that these names fit beside the ticks."""
    room = 20 + _PIXELS_PER_LETTER * max(map(len, names))
    figure.fig_margin = figure.fig_margin | {"left": min(room, 200)}


def name_ticks(figure: Any, axis: Any, panel: Panel) -> None:
    """Name the bars of a ranking, if the panel is one."""
    for layer in panel.layers:
        if layer.kind == "ranks":
            axis.tick_values = layer.y
            axis.tick_labels = dict(zip(layer.y.tolist(), layer.names, strict=True))
            make_room_for_names(figure, layer.names)


EDITABLE = "tgp-editable"
_STYLE = f"<style>.{EDITABLE} .curve {{ pointer-events: none }}</style>"
_DOUBLE_CLICK_SECONDS = 0.5


class Editing:
    """A translator of bqplot's events into the actions that the explorer's own page sends."""

    def __init__(self, controller: Controller, x: Scale, scales: dict[str, Any]) -> None:
        self._controller = controller
        self.x = x
        self.output = PLAIN  # whose data the figure shows
        self._dragged = False
        self._last_click: tuple[Any, float] = None, 0.0  # its place and its time
        self.ids: WeakKeyDictionary[Any, Floats | None] = WeakKeyDictionary()
        # A click on the background has no coordinates, but one that adds to a hidden mark does.
        self.catcher = bqplot.Scatter(
            x=np.empty(0),
            y=np.empty(0),
            scales=scales,
            visible=False,
            preserve_domain={"x": True, "y": True},
            interactions={"click": "add"},
            # Bands swallow clicks, and a tooltip is the one place where a figure can carry CSS.
            tooltip=ipywidgets.HTML(_STYLE),
        )
        self.catcher.observe(self._clicked, "y")

    def _act(self, action: dict[str, Any]) -> None:
        self._controller.receive(action | {"output": self.output})

    def editable(self, mark: Any, is_added: bool) -> Any:
        """Return the mark, set up so that a click removes a point and a drag moves an added one."""
        which = "added" if is_added else "rows"

        def remove(_: Any, event: Any) -> None:
            ids = self._id(mark, event["data"]["index"])
            self._act({"type": "remove", "rows": [], "added": [], which: ids})

        mark.on_element_click(remove)
        if is_added:
            mark.enable_move = True
            mark.on_drag(self._drag)
            mark.on_drag_end(self._drop)
        return mark

    def _id(self, mark: Any, index: int) -> list[int]:
        """Return the id of one of a mark's points, as a list that is empty if it has none."""
        ids = self.ids.get(mark)
        return [] if ids is None else [int(point_id) for point_id in ids[index : index + 1]]

    def _position(self, x: Any) -> float:
        """Return x in the engine's units.

        A date comes as milliseconds from a click, and as text from a drag.
        """
        if self.x.kind == "decades":
            return float(np.log10(x))
        if self.x.kind != "time":
            return float(x)
        seconds = pd.Timestamp(x).timestamp() if isinstance(x, str) else float(x) / 1000
        return seconds / 86_400 - self.x.utc_offset_days

    def _clicked(self, change: Any) -> None:
        """Add a point for each new click, but only one for a double click."""
        known = len(change.old)
        for x, y in zip(self.catcher.x[known:], change.new[known:], strict=True):
            place = {"x": self._position(x), "y": float(y)}
            now = time.monotonic()
            last_place, last_time = self._last_click
            self._last_click = place, now
            if place != last_place or now - last_time > _DOUBLE_CLICK_SECONDS:
                self._act({"type": "add", **place})

    def _drag(self, *_: Any) -> None:
        self._dragged = True

    def _drop(self, mark: Any, event: Any) -> None:
        """Move the point if it was dragged. bqplot also ends a drag at a plain click."""
        dragged = self._dragged
        self._dragged = False
        point = event["point"]
        for point_id in self._id(mark, event["index"]) if dragged else ():
            x, y = self._position(point["x"]), point["y"]
            self._act({"type": "move", "id": point_id, "x": x, "y": y})


_SCALES = {"log": bqplot.LogScale, "time": bqplot.DateScale}
_NO_GRID = {"grid_lines": "none"}
_UNCHECKED = "No held-out points yet."
_OF_THE_CHECK = {"ecdf": ecdf_panel, "coverage": coverage_panel}
# These are too slow for a drag, or do not move in one.
_OF_THE_FIT: dict[str, Callable[[Solution], Panel]] = {
    "evidence": traced_evidence,
    "scatter": scatter_panel,
    "emulator": lambda solution: emulator_panels(solution.problem)[0],
}
# A point would swallow the clicks that add points, and only a selection's style reaches its CSS.
_THROUGH = {"pointer-events": "none"}
_CLICK_THROUGH = {"selected": [0], "selected_style": _THROUGH, "unselected_style": _THROUGH}


def _panels(outcome: Outcome) -> Iterator[Panel]:
    """Yield the panels of the first screen, and then any further ones of each output."""
    yield from bare_panels(outcome, _UNCHECKED)
    yield from further_multiples(outcome.whole, outcome.request, outcome.curves)


def panel_name(controller: Controller, name: str) -> str:
    """Return the name of the panel that `name` means, or raise if this explorer has none."""
    outcome = controller.outcome()
    names = [panel.name for panel in _panels(outcome)]
    if outcome.solution.problem.likelihood.counts_successes and "reliability" not in names:
        names.append("reliability")
    of_the_fit = [n for n in _OF_THE_FIT if n != "emulator" or outcome.solution.problem.simulator]
    return choice("name", name, [*names, *_OF_THE_CHECK, *of_the_fit])


def _settled(shown: Range | None, wanted: Range) -> Range:
    """Return the range on show while it still serves, so that the axis does not jitter."""
    if shown is None:
        return wanted
    covers = shown[0] <= wanted[0] and shown[1] >= wanted[1]
    return shown if covers and wanted[1] - wanted[0] > 0.8 * (shown[1] - shown[0]) else wanted


class LiveFigure:
    """A figure whose marks are kept and updated. Those that the user adds are left alone."""

    def __init__(self, controller: Controller, name: str) -> None:
        self._controller = controller
        self._name = name
        self._lock = threading.RLock()
        self._marks: dict[tuple[Any, ...], Any] = {}
        self._view: View | None = None
        self._title = ""
        self._described: dict[str, Scale] = {}
        self._editing: Editing | None = None
        panel = self._panel()
        rows = controller.session.editor.rows.long
        # With several inputs, a panel may change from one kind of input to another. Its axes then
        # stay linear in the positions, and only their ticks tell.
        self._has_one_input = not rows.axis.named.inputs
        self._is_log = panel.x.kind == "decades" and self._has_one_input
        kinds = {"x": "log" if self._is_log else panel.x.kind, "y": panel.y.kind}
        if not self._has_one_input:
            kinds = {name: "linear" if kind == "time" else kind for name, kind in kinds.items()}
        self._scales = {
            name: _SCALES.get(kind, bqplot.LinearScale)(allow_padding=False)
            for name, kind in kinds.items()
        }
        self._axes = [
            bqplot.Axis(scale=self._scales["x"], label_offset="35px", **_NO_GRID),
            bqplot.Axis(scale=self._scales["y"], side="left", label_offset="48px", **_NO_GRID),
        ]
        is_wide = panel.section != "checks"
        self.figure = bqplot.Figure(
            axes=self._axes,
            scale_x=self._scales["x"],
            scale_y=self._scales["y"],
            padding_y=0,
            fig_margin={"top": 34, "bottom": 48, "left": 64, "right": 14},
            legend_location="top-left",
            legend_style={"stroke-width": 0, "fill-opacity": 0.75, **_THROUGH},
            legend_text={"font-size": "11px", "fill": "var(--jp-ui-font-color1, #222)", **_THROUGH},
            title_style={"font-size": "13px", "font-weight": "600"},
            layout={
                "height": "340px" if is_wide else "240px",
                "min_width": "240px",
                "flex": "1 1 auto",
                "width": "100%",
            },
        )
        self._key = ColourKey(self.figure) if name in ("map", "correlation") else None
        if name == "map" and any(part.is_time for part in rows.axis.parts):
            make_room_for_dates(self.figure, self._axes[1])
        if name == "correlation":
            make_room_for_names(self.figure, panel.y.names)
        if name.partition("[")[0] == "fit" and rows.is_plottable:
            self._editing = Editing(controller, panel.x, self._scales)
            self.figure.add_class(EDITABLE).marks = [self._editing.catcher]
        controller.watchers.append(self._update)
        self._update("_frame")

    def _panel(self) -> Panel:
        """Return this figure's panel of the last result, or an empty one if that has none."""
        outcome = self._controller.on_show()
        name = self._name
        if outcome.awaits_check and all(panel.name != name for panel in outcome.curves):
            outcome = self._controller.outcome()
        if name in _OF_THE_CHECK:
            return _OF_THE_CHECK[name](outcome.calibration, _UNCHECKED)
        if name in _OF_THE_FIT:
            return kept(outcome.solution, name, lambda: _OF_THE_FIT[name](outcome.solution))
        for panel in _panels(outcome):
            if panel.name == name:
                draws_its_own = self._editing and not outcome.request.view
                return panel if draws_its_own else with_all_points(outcome, panel)
        return Panel(self._name, self._name.capitalize(), "", Scale(""), Scale(""), (), _UNCHECKED)

    def _output(self) -> str:
        """Return the output whose data are drawn: that of a name such as "fit[lynx]", if any."""
        _, has_brackets, rest = self._name.partition("[")
        return rest[:-1] if has_brackets else self._controller.on_show().request.output

    def _update(self, changed: str) -> None:
        """Follow a message that the controller has published under this name."""
        if self.figure.comm is None:
            return
        with self._lock:
            is_late = self._name in _OF_THE_FIT and self._controller.on_show().solution.is_preview
            if changed == "_frame" and is_late and self._view:
                self._title = "Out of date until you let go"
            elif changed == "_frame" or (changed == "_added" and self._editing):
                self._paint(self._panel())
            outputs = self._controller.outputs
            refusal = outputs["_added"]["refusal"] if self._editing else ""
            stale = "Out of date: the last change failed" if outputs["_status"]["error"] else ""
            self.figure.title = stale or refusal or self._title

    def _switch_scale(self) -> None:
        """Switch x between log and linear. Both are in the user's units, so their marks follow."""
        self._is_log = not self._is_log
        old = self._scales["x"]
        new = (bqplot.LogScale if self._is_log else bqplot.LinearScale)(allow_padding=False)
        self._scales = self._scales | {"x": new}
        self._view = None
        ours = list(self._marks.values())
        self._marks = {}
        if self._editing:
            ours.append(self._editing.catcher)
            self._editing = Editing(self._controller, self._editing.x, self._scales)
        others = [mark for mark in self.figure.marks if mark not in ours]
        self.figure.marks = [*others, *([self._editing.catcher] if self._editing else [])]
        for mark in others:
            mark.scales = {n: new if scale is old else scale for n, scale in mark.scales.items()}
        before = self._axes[0]
        self._axes[0] = bqplot.Axis(scale=new, label_offset="35px", **_NO_GRID)
        self.figure.axes = [self._axes[0] if axis is before else axis for axis in self.figure.axes]
        self.figure.scale_x = new
        for mark in ours:
            mark.close()

    def _paint(self, panel: Panel) -> None:
        self._title = panel.message or panel.title
        if self._has_one_input and self._is_log != (panel.x.kind == "decades"):
            self._switch_scale()
        added: list[Layer] = []
        if self._editing:
            held_out = self._controller.drawn
            self._editing.x = panel.x
            self._editing.output = output = self._output()
            rows = [layer for layer in held_out.row_layers() if layer.output == output]
            added = [layer for layer in held_out.added_layers() if layer.output == output]
            panel = with_points(panel, rows, added)
        view = self._paint_axes(panel)
        name_ticks(self.figure, self._axes[1], panel)
        if self._key:
            self._title = self._key.follow(panel)
        self._paint_marks(panel, view, added)

    def _paint_marks(self, panel: Panel, view: View, added: list[Layer]) -> None:
        """Update the marks that the last panel also had, and add or close the others."""
        marks = {}
        labels = {""}
        seen = Counter[tuple[Any, ...]]()
        for layer in panel.layers:
            for described in () if is_empty(layer) else marks_of(layer, view):
                sort = (layer.kind, layer.role, described.kind, layer in added)
                seen[sort] += 1
                key = (*sort, seen[sort])
                mark = self._marks.get(key) or self._new_mark(described, layer, added)
                marks[key] = mark
                with mark.hold_sync():
                    mark.x, mark.y = self._placed(described.x, panel.x), described.y
                    mark.labels = [described.label]
                    mark.display_legend = described.label not in labels
                    for name, value in described.look.items():
                        setattr(mark, name, value)
                labels.add(described.label)
                if described.name:
                    mark.tooltip = mark.tooltip or ipywidgets.HTML()
                    mark.tooltip.value = html.escape(described.name)
                if self._editing:
                    self._editing.ids[mark] = described.ids
        if list(marks) != list(self._marks):
            ours = list(self._marks.values())
            others = [mark for mark in self.figure.marks if mark not in ours]
            self.figure.marks = [*marks.values(), *others]
            for key in self._marks.keys() - marks.keys():
                self._marks[key].close()
        self._marks = marks

    def _new_mark(self, described: Mark, layer: Layer, added: list[Layer]) -> Any:
        traits = {"scales": self._scales, "preserve_domain": {"x": True, "y": True}}
        if self._key and described.kind is bqplot.HeatMap:
            scales = self._scales | {"color": self._key.scale}
            return bqplot.HeatMap(**traits | described.look | {"scales": scales})
        if self._editing and described.ids is not None and layer.role != "training":
            return self._editing.editable(described.kind(**traits), is_added=layer in added)
        return described.kind(**traits, **(_CLICK_THROUGH if self._editing else {}))

    def _placed(self, values: Any, scale: Scale) -> Any:
        """Return the values as bqplot takes them.

        On a broken log axis, zero takes the value of the place where it sits.
        """
        if not self._has_one_input:
            return np.asarray(values, dtype=float)
        is_log = self._is_log and scale.kind == "decades"
        return 10 ** np.asarray(values, dtype=float) if is_log else positions(values, scale)

    def _paint_axes(self, panel: Panel) -> View:
        """Set the axes' labels, ends and ticks, and return the ranges on show."""
        shown = self._view
        last = shown.y if shown and panel.section != "inputs" else None
        view = View(x_range(panel), _settled(last, y_range(panel)))
        for name, axis in zip("xy", self._axes, strict=True):
            scale = getattr(panel, name)
            ends = getattr(view, name)
            axis.label = scale.label
            axis.visible = not panel.message
            # Only on a change, so that the user's own zoom or limits last.
            is_other = self._described.get(name, scale).label != scale.label
            self._described[name] = scale
            if shown is None or ends != getattr(shown, name) or is_other:
                with axis.scale.hold_sync():
                    axis.scale.min, axis.scale.max = self._placed(ends, scale).tolist()
                # bqplot's own ticks are too many for a small figure, and num_ticks mislabels them.
                is_in_days = scale.kind == "time" and not self._has_one_input
                if (ticks := (date_ticks if is_in_days else named_ticks)(scale, ends)) is None:
                    axis.tick_labels = {}
                    axis.tick_values = tick_values(scale, ends)
                else:
                    label_ticks(axis, self._placed(list(ticks), scale).tolist(), [*ticks.values()])
                axis.tick_format = None if scale.kind == "time" and not is_in_days else "~g"
        self._view = view
        return view
