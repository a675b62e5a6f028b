"""The view of a cohort: an overview, and below it the explorer of the group that is picked."""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import anywidget
import ipywidgets
import numpy as np
import traitlets

from tgp_widgets._text import error_text, number
from tgp_widgets.data.splits import read_labels
from tgp_widgets.export.page import STATIC
from tgp_widgets.panels.cohort import cohort_panels
from tgp_widgets.studies.cohort import Cohort
from tgp_widgets.widgets.explorer import Explorer
from tgp_widgets.widgets.wire import encode

_SYMBOLS = {"delta": "δ", "u_delta": "u_δ", "log_evidence": "log evidence"}


def _label(key: Hashable) -> str:
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def _columns(cohort: Cohort) -> list[dict[str, Any]]:
    """Each has the text to show, and numbers to sort by."""
    table = cohort._table
    title = ", ".join(map(str, table.index.names))
    columns = [
        {"label": title, "text": [_label(key) for key in cohort], "order": np.arange(len(table))}
    ]
    for name, values in table.drop(columns=["rows", "at_bound", "notes", "error"]).items():
        show = "{:.1f}".format if name == "log_evidence" else number
        text = [show(value) if np.isfinite(value) else "" for value in values]
        columns.append(
            {"label": _SYMBOLS.get(str(name), str(name)), "text": text, "order": values.to_numpy()}
        )
    flags = np.where(table["error"] != "", 2, table["at_bound"].astype(int))
    text = [("", "model at a bound", "failed")[flag] for flag in flags]
    return [*columns, {"label": "flag", "text": text, "order": flags}]


class _Overview(anywidget.AnyWidget):
    _esm = STATIC / "cohort.js"
    _css = STATIC / "explorer.css"

    cohort = traitlets.Any().tag(sync=True)
    picked = traitlets.Int(None, allow_none=True).tag(sync=True)
    failure = traitlets.Unicode().tag(sync=True)


class CohortExplorer(ipywidgets.VBox):  # type: ignore[misc]
    """What `tgp.explore(cohort)` returns."""

    def __init__(self, cohort: Cohort, held_out: Any, split_by: Any) -> None:
        if held_out is not None and not (isinstance(held_out, Real) and 0 <= float(held_out) < 1):
            raise TypeError(
                "held_out must be a fraction for a cohort, whose groups differ in size."
            )
        if split_by is not None:
            if not all(isinstance(name, str) for name in np.atleast_1d(split_by)):
                raise TypeError("split_by must name columns for a cohort.")
            read_labels(cohort._arguments.data, split_by, "split_by", cohort._arguments.given_rows)
        self._cohort, self._keys, self._split = cohort, list(cohort), (held_out, split_by)
        # Kept, so that coming back to a group finds its settings and held-out points.
        self._explorers: dict[int, Explorer] = {}
        table = cohort._table
        described = {
            "title": cohort._report()[0],
            "panels": cohort_panels(cohort),
            "columns": _columns(cohort),
            "remarks": (table["error"] + table["notes"]).tolist(),
            "notes": cohort.notes,
        }
        self._overview = _Overview(cohort=encode(described))
        self._overview.observe(self._open, "picked")
        super().__init__([self._overview])

    @property
    def selected(self) -> Any:
        """The key of the group that is open, or None. Assign a key to open that group."""
        picked = self._overview.picked
        return None if picked is None else self._keys[picked]

    @selected.setter
    def selected(self, key: Any) -> None:
        if key is not None:
            self._cohort._arguments_of(key)
        self._overview.picked = None if key is None else self._keys.index(key)

    @property
    def explorer(self) -> Explorer | None:
        """The live explorer of the group that is open."""
        picked = self._overview.picked
        return None if picked is None else self._explorers.get(picked)

    def _open(self, change: Any) -> None:
        failure = ""
        if change.new is not None and change.new not in self._explorers:
            try:
                arguments = self._cohort._arguments_of(self.selected)
                self._explorers[change.new] = Explorer(arguments, *self._split, None)
            except (ValueError, TypeError) as error:
                failure = error_text(error)
        self._overview.failure = failure
        self.children = [self._overview, *filter(None, [self.explorer])]

    def close(self) -> None:
        if hasattr(self, "_overview"):
            for widget in (*self._explorers.values(), self._overview):
                widget.close()
        super().close()

    def __repr__(self) -> str:
        return repr(self._cohort)
