"""The view of a cohort: an overview, and below it the explorer of the group that is picked."""

import re
from collections.abc import Hashable
from numbers import Real
from typing import Any

import anywidget
import ipywidgets
import numpy as np
import pandas as pd
import traitlets

from tgp_widgets._text import count, error_text, number
from tgp_widgets._types import Indices
from tgp_widgets.data.splits import read_labels
from tgp_widgets.export.page import bundled
from tgp_widgets.panels.cohort import cohort_panels
from tgp_widgets.studies.cohort import Cohort
from tgp_widgets.widgets.explorer import Explorer
from tgp_widgets.widgets.wire import encode

_SYMBOLS = {"delta": "δ", "u_delta": "u_δ", "log_evidence": "log evidence"}


def _label(key: Hashable) -> str:
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def _natural_order(cohort: Cohort) -> Indices:
    """S2 comes before S10. Keys that are not text are in order already."""

    def words(part: Any) -> list[Any]:
        pieces = re.split(r"(\d+)", part.casefold())
        return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]

    levels = cohort._index.to_frame(index=False)
    ranks = [
        values.map({v: i for i, v in enumerate(sorted(set(values), key=words))})
        if pd.api.types.infer_dtype(values) == "string"
        else pd.factorize(values, sort=True)[0]
        for _, values in levels.items()
    ]
    return np.argsort(np.lexsort([np.asarray(each) for each in ranks[::-1]]))


def _columns(cohort: Cohort) -> list[dict[str, Any]]:
    """Each has the text to show, and numbers to sort by."""
    table = cohort._table
    title, names = ", ".join(map(str, table.index.names)), [_label(key) for key in cohort]
    columns = [{"label": title, "text": names, "order": _natural_order(cohort)}]
    for name, values in table.drop(columns=["rows", "at_bound", "notes", "error"]).items():
        show = "{:.1f}".format if name == "log_evidence" else number
        text = [show(value) if np.isfinite(value) else "" for value in values]
        columns.append(
            {"label": _SYMBOLS.get(str(name), str(name)), "text": text, "order": values.to_numpy()}
        )
    at_bound, failed = table["at_bound"].to_numpy(bool), (table["error"] != "").to_numpy()
    flags = ["model at a bound" * flag for flag in at_bound.tolist()]
    columns.append({"label": "flag", "text": flags, "order": at_bound})
    errors = {"label": "error", "text": table["error"].tolist(), "order": failed}
    return [*columns, errors] if failed.any() else columns


class _Overview(anywidget.AnyWidget):
    _esm = bundled("cohort.js")
    _css = bundled("explorer.css")

    cohort = traitlets.Any().tag(sync=True)
    picked = traitlets.Int(None, allow_none=True).tag(sync=True)
    caption = traitlets.Unicode().tag(sync=True)
    failure = traitlets.Unicode().tag(sync=True)


class CohortExplorer(ipywidgets.VBox):  # type: ignore[misc]
    """What `tgp.explore(cohort)` returns."""

    selected = traitlets.Any(None, help="The key of the group that is open, or None.")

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
        self._by_group: bool | None = None  # the unit to hold out, once one has been chosen
        table = cohort._table
        described = {
            "title": cohort._report()[0],
            "panels": cohort_panels(cohort),
            "columns": _columns(cohort),
            "remarks": (table["error"] + table["notes"]).tolist(),
            "notes": cohort.notes,
        }
        self._overview = _Overview(cohort=encode(described))
        self._overview.observe(self._picked, "picked")
        super().__init__([self._overview])

    @traitlets.validate("selected")
    def _check_key(self, proposal: Any) -> Any:
        self._cohort._arguments_of(proposal.value)
        return self._keys[self._keys.index(proposal.value)]

    def _picked(self, change: Any) -> None:
        self.selected = None if change.new is None else self._keys[change.new]

    @property
    def explorer(self) -> Explorer | None:
        """The live explorer of the group that is open."""
        picked = self._overview.picked
        return None if picked is None else self._explorers.get(picked)

    def _explore(self, key: Any) -> Explorer:
        arguments, (held_out, split_by) = self._cohort._arguments_of(key), self._split
        try:
            explorer = Explorer(arguments, held_out, split_by, None, self._by_group)
        except ValueError:
            if not held_out:
                raise
            # The group may be too small to spare any rows.
            explorer = Explorer(arguments, None, split_by, None, self._by_group)
        explorer.observe(self._share_unit, "_by_group")
        return explorer

    def _share_unit(self, change: Any) -> None:
        self._by_group = change.new
        for explorer in self._explorers.values():
            explorer._by_group = change.new

    def _caption(self, explorer: Explorer) -> str:
        rows = len(explorer._editor.rows)
        if self._split[0] and not len(explorer._editor.present):
            return f"Nothing is held out of its {count(rows, 'row')}."
        return (
            f"The table is fitted to all {rows:,} of its rows, so δ below differs while some are "
            "held out or a setting is changed."
        )

    @traitlets.observe("selected")
    def _open(self, change: Any) -> None:
        picked, failure = None if change.new is None else self._keys.index(change.new), ""
        if picked is not None and picked not in self._explorers:
            try:
                self._explorers[picked] = self._explore(change.new)
            except (ValueError, TypeError) as error:
                failure = error_text(error)
        with self._overview.hold_sync():
            self._overview.picked, self._overview.failure = picked, failure
            self._overview.caption = self._caption(self.explorer) if self.explorer else ""
        self.children = [self._overview, *filter(None, [self.explorer])]

    def close(self) -> None:
        if self.comm is not None:
            for widget in (*self._explorers.values(), self._overview):
                widget.close()
                widget.layout.close()
                widget.unobserve_all()
            self.layout.close()
        super().close()

    def __repr__(self) -> str:
        return repr(self._cohort)
