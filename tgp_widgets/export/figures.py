"""Panels laid out as matplotlib figures. No pyplot: it would pick a backend and keep them alive."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tgp_widgets._text import choice
from tgp_widgets.calibration.check import Calibration
from tgp_widgets.engine.result import Fit
from tgp_widgets.export.painter import PLAIN, paint
from tgp_widgets.panels.calibration import calibration_panels
from tgp_widgets.panels.cohort import cohort_panels
from tgp_widgets.panels.curves import curve_panels
from tgp_widgets.panels.description import Panel
from tgp_widgets.panels.layout import with_points
from tgp_widgets.panels.observations import point_layer
from tgp_widgets.panels.rates import rates_panel
from tgp_widgets.studies.cohort import Cohort

_INCHES = {"curves": (4.5, 3.5), "checks": (3.0, 2.7)}
_CAPTION_CHARACTERS_PER_INCH = 13


class NotebookFigure(Figure):
    """A notebook shows a plain Figure only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        return as_bytes(self, "png", 100)


def as_bytes(figure: Figure, file_format: str, dpi: int) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=file_format, dpi=dpi)
    return file.getvalue()


def figure_of(panels: Sequence[Panel], caption: Sequence[str] = ()) -> Figure:
    """A row for each section, under the sentences of the caption."""
    rows = {name: row for name in _INCHES if (row := [p for p in panels if p.section == name])}
    width = max(_INCHES[name][0] * len(row) for name, row in rows.items())
    heights = [_INCHES[name][1] for name in rows]
    length = int(width * _CAPTION_CHARACTERS_PER_INCH)
    lines = [line for sentence in caption for line in textwrap.wrap(sentence, length)]
    figure = NotebookFigure((width, sum(heights) + 0.17 * len(lines)), layout="constrained")
    if lines:
        figure.suptitle("\n".join(lines), x=0.01, ha="left", fontsize=9, **PLAIN)
    grid = figure.add_gridspec(len(rows), 1, height_ratios=heights)
    for index, row in enumerate(rows.values()):
        cells = grid[index].subgridspec(1, len(row))
        for column, panel in enumerate(row):
            paint(panel, figure.add_subplot(cells[column]), has_room_below=True)
    return figure


def _plot(panels: Sequence[Panel], name: str | None, ax: Any) -> Figure | Axes:
    if name is not None:
        by_name = {panel.name: panel for panel in panels}
        panels = [by_name[choice("panel", name, by_name)]]
    if ax is None:
        return figure_of(panels)
    if not isinstance(ax, Axes):
        raise TypeError(
            f"ax must be one matplotlib Axes, not a {type(ax).__name__}. Call plot once for "
            f"each panel: plot({panels[0].name!r}, ax=...)."
        )
    paint(panels[0], ax)
    return ax


def plot_fit(fit: Fit, panel: str | None, ax: Any) -> Figure | Axes:
    rows = fit._problem.rows
    x = np.append(rows.x, fit._averages.x)
    corrected, discrepancy = curve_panels(fit, (float(x.min()), float(x.max())))
    if rows.component:
        rates = rates_panel(fit, rows, np.zeros(len(rows), dtype=bool))
        return _plot([corrected, discrepancy, rates], panel, ax)
    return _plot([with_points(corrected, [point_layer(rows, "training")]), discrepancy], panel, ax)


def plot_calibration(check: Calibration, panel: str | None, ax: Any) -> Figure | Axes:
    return _plot(calibration_panels(check, ""), panel, ax)


def plot_cohort(cohort: Cohort, panel: str | None, ax: Any) -> Figure | Axes:
    return _plot(cohort_panels(cohort), panel, ax)
