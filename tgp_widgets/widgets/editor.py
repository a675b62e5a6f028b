"""Edits of the held-out set, from Python and from the browser."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._types import Floats, Mask
from tgp_widgets.data.columns import column, is_table
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.splits import random_split, read_split
from tgp_widgets.engine.arguments import Arguments
from tgp_widgets.engine.model import call_for_numbers
from tgp_widgets.engine.new_rows import column_names, read_held_out
from tgp_widgets.engine.problem import read_seed
from tgp_widgets.widgets.held_out import HeldOut, History

MAX_ROWS = 100_000  # every row is drawn
_BEYOND = 0.35  # how far past the data `truth` is offered, as a share of their range
_BATCH = 20


class Editor:
    def __init__(
        self, arguments: Arguments, held_out: Any, truth: Callable[[Any], Any] | None
    ) -> None:
        if truth is not None and not callable(truth):
            raise TypeError(f"truth must be a function of x, not a {type(truth).__name__}.")
        self._arguments, self.truth = arguments, truth
        self._given_rows = len(column(arguments.data, arguments.y, "y"))
        if self._given_rows > MAX_ROWS:
            raise ValueError(
                f"There are {self._given_rows:,} rows; the explorer's limit is {MAX_ROWS:,}. "
                "Take a sample, or use tgp.fit."
            )
        self._random = np.random.default_rng(read_seed(arguments.seed))
        self.rows = arguments.read_rows()
        self.history = History(self._read(HeldOut.empty(self.rows), held_out).check())

    @property
    def present(self) -> HeldOut:
        return self.history.present

    def table(self) -> pd.DataFrame:
        return self.present.table(column_names(self._arguments))

    def training_rows(self, held_out: HeldOut) -> Mask:
        """Among the user's rows. Incomplete ones stay in, so that the fit counts them."""
        return ~np.isin(np.arange(self._given_rows), self.rows.positions[held_out.mask])

    def extent(self) -> tuple[float, float]:
        low, high = self.rows.x.min(), self.rows.x.max()
        margin = _BEYOND * (high - low) if self.truth else 0
        x = np.append(self.present.added.x, [low - margin, high + margin])
        return float(x.min()), float(x.max())

    def _read(self, empty: HeldOut, held_out: Any) -> HeldOut:
        if held_out is None:
            return empty
        if not is_table(held_out):
            return empty.with_mask(read_split(held_out, self.rows, self._given_rows, self._random))
        return empty.add(self._read_points(held_out), "added")

    def _read_points(self, data: Any, **columns: Any) -> Observations:
        points = read_held_out(self._arguments, self.rows, data, columns)
        if set(points.per_row) - set(self.rows.per_row):
            raise ValueError(
                "noise_sd: the training rows have no error bars, so the explorer takes none for "
                "held-out rows. Leave it out, or use explorer.fit.validate."
            )
        return points

    def replace_all(self, held_out: Any) -> None:
        self.history.commit(self._read(self.present.cleared(), held_out))

    def add(self, data: Any, **columns: Any) -> None:
        points = self._read_points(data, **columns)
        if not len(points):
            raise ValueError("None of these rows is complete, so there is nothing to add.")
        self.history.commit(self.present.add(points, "added"))

    def _add_new(self, x: Floats, y: Floats, origin: str) -> None:
        if not np.isfinite([x, y]).all():
            raise ValueError(
                "truth returned NaN or infinity. Make it finite at these x."
                if origin == "simulated"
                else "A point needs a number for x and for y."
            )
        typical = {name: np.full(len(x), np.median(v)) for name, v in self.rows.per_row.items()}
        notes = tuple(f"New points take the median {name} of the data." for name in typical)
        points = replace(self.rows, x=x, y=y, per_row=typical, notes=notes)
        self.history.commit(self.present.add(points, origin))

    def _simulate(self, x: Floats) -> None:
        if self.truth is None:
            raise ValueError("Drawing observations needs explore(..., truth=function).")
        self._add_new(x, call_for_numbers(self.truth, x, self.rows.axis, "truth"), "simulated")

    def _simulate_batch(self, beyond: bool) -> None:
        low, high = self.rows.x.min(), self.rows.x.max()
        ends = (high, high + _BEYOND * (high - low)) if beyond else (low, high)
        self._simulate(np.sort(self._random.uniform(*ends, _BATCH)))

    def apply(self, action: Mapping[str, Any]) -> None:
        """A message from the browser; js/src/protocol.ts lists them."""
        present, commit = self.present, self.history.commit
        match action:
            case {"type": "add", "x": x, "y": y}:
                self._add_new(np.array([x], float), np.array([y], float), "hand")
            case {"type": "move", "id": point, "x": x, "y": y}:
                commit(present.move(point, x, y))
            case {"type": "toggle", "rows": rows}:
                commit(present.toggle(np.isin(np.arange(len(self.rows)), rows)))
            case {"type": "remove", "rows": rows, "added": added}:
                kept = present.mask & ~np.isin(np.arange(len(self.rows)), rows)
                commit(present.with_mask(kept).remove(added))
            case {"type": "fraction", "fraction": fraction}:
                commit(present.with_mask(random_split(self.rows, fraction, self._random)))
            case {"type": "simulate", "x": x}:
                self._simulate(np.array([x], float))
            case {"type": "simulate", "beyond": beyond}:
                self._simulate_batch(beyond)
            case {"type": "clear"}:
                commit(present.cleared())
            case {"type": "undo"}:
                self.history.undo()
            case {"type": "redo"}:
                self.history.redo()
            case _:
                raise ValueError(f"The action {action.get('type')!r} is not known.")
