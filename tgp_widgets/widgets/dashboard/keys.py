"""What a bqplot figure needs besides marks, to explain a map or a ranking."""

from typing import Any

import bqplot

from tgp_widgets.panels.description import Panel
from tgp_widgets.panels.styles import DIVERGING

_PIXELS_PER_LETTER = 7


class ColourKey:
    def __init__(self, figure: Any) -> None:
        self.scale = bqplot.ColorScale(colors=list(DIVERGING))
        self._axis = bqplot.ColorAxis(scale=self.scale, side="right", tick_format=".2~g")
        figure.axes = [*figure.axes, self._axis]
        figure.fig_margin = figure.fig_margin | {"right": 100}

    def follow(self, panel: Panel) -> str:
        """Returns a title that names the colours, since the margin has no room to."""
        cells = next(layer for layer in panel.layers if layer.kind == "map")
        self._axis.tick_values = [cells.colour_range[0], 0, cells.colour_range[1]]
        with self.scale.hold_sync():
            self.scale.min, self.scale.max = cells.colour_range
        return f"{panel.title}: {cells.label}"


def name_ticks(figure: Any, axis: Any, panel: Panel) -> None:
    for layer in panel.layers:
        if layer.kind == "ranks":
            axis.tick_values = layer.y
            axis.tick_labels = dict(zip(layer.y.tolist(), layer.names, strict=True))
            room = 20 + _PIXELS_PER_LETTER * max(map(len, layer.names))
            figure.fig_margin = figure.fig_margin | {"left": min(room, 200)}
