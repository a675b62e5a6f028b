"""Edits of the held-out set, from Python and from the browser."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._types import Floats, Indices, Mask
from tgp_widgets.data.columns import is_table
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.splits import random_split, read_groups, read_split
from tgp_widgets.engine.arguments import Arguments
from tgp_widgets.engine.likelihoods import Likelihood
from tgp_widgets.engine.new_rows import column_names, read_held_out, table_of
from tgp_widgets.engine.pairing import read_likelihood
from tgp_widgets.engine.preparation import read_seed
from tgp_widgets.widgets.held_out import HeldOut
from tgp_widgets.widgets.history import History
from tgp_widgets.widgets.inputs import describe_inputs
from tgp_widgets.widgets.new_points import NewPoints

_BEYOND = 0.35  # how far past the data `truth` is offered, as a share of their range
_BATCH = 20


class Editor:
    def __init__(
        self, arguments: Arguments, held_out: Any, split_by: Any, truth: Callable[..., Any] | None
    ) -> None:
        self._arguments, self._given_rows = arguments, arguments.given_rows
        self._random = np.random.default_rng(read_seed(arguments.seed))
        self.rows = rows = arguments.read_rows()
        self.likelihood: Likelihood = read_likelihood(arguments.likelihood, rows)
        self._new = NewPoints(rows, truth)
        self._range, self._inputs = (rows.x.min(), rows.x.max()), describe_inputs(rows)
        # What each point on the screen stands for: a row, or for a component a whole problem.
        self._point = rows.sites()[1] if rows.component else np.arange(len(rows))
        self._groups: Indices | None = self._point if rows.component else None
        self._group_name, self._has_split_by = "problems", split_by is not None
        if split_by is not None:
            self._groups = read_groups(arguments.data, split_by, rows, self._given_rows)
            self._group_name = f"{split_by} groups" if isinstance(split_by, str) else "groups"
        self.history = History(self._read(HeldOut.empty(rows), held_out).check())

    @property
    def present(self) -> HeldOut:
        return self.history.present

    def options(self) -> dict[str, Any]:
        """What the toolbar offers."""
        size_name, is_component = self._new.size_name, self.rows.component is not None
        single = "trials" if is_component and self.likelihood.name == "bernoulli" else "rows"
        return {
            "has_truth": self._new.truth is not None,
            "is_component": is_component,
            "inputs": self._inputs,
            "units": None if self._groups is None else [single, self._group_name],
            "by_group": self._has_split_by,
            "size": size_name and {"name": size_name, "value": self.rows.typical()[size_name]},
        }

    def table(self) -> pd.DataFrame:
        return self.present.table(column_names(self._arguments))

    def extent(self) -> tuple[float, float]:
        (low, high), (first, last) = self._range, self.present.reach
        margin = _BEYOND * (high - low) if self._new.truth else 0
        return min(float(low - margin), first), max(float(high + margin), last)

    def _split(self, fraction: float, by_group: bool) -> Mask:
        return random_split(self.rows, fraction, self._random, self._groups if by_group else None)

    def _read(self, empty: HeldOut, held_out: Any) -> HeldOut:
        if held_out is None:
            return empty
        if is_table(held_out):
            return empty.add(self._read_points(held_out), "added")
        mask = read_split(held_out, self.rows, self._given_rows, self.split_groups(), self._random)
        return empty.with_mask(mask)

    def _read_points(self, data: Any, **columns: Any) -> Observations:
        points = read_held_out(self._arguments, self.rows, self.likelihood, data, columns)
        for name in set(points.per_row) - set(self.rows.per_row):
            kind = "error bars" if name == "noise_sd" else name
            raise ValueError(
                f"{name}: the training rows have no {kind}, so the explorer takes none for "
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

    def absorb(self) -> None:
        edited = self.present.absorb()
        if len(edited.split.absorbed):
            table_of(self._arguments, edited.split.absorbed)  # it may refuse the columns' names
        self.history.commit(edited)

    def split_groups(self) -> Indices | None:
        """Each complete row's, if there is a split_by."""
        return self._groups if self._has_split_by else None

    def _fresh_x(self, beyond: bool) -> Floats:
        if self._inputs:  # their bounding box is mostly empty space
            return self.rows.x[self._random.integers(len(self.rows), size=_BATCH)]
        low, high = self._range
        ends = (high, high + _BEYOND * (high - low)) if beyond else (low, high)
        return np.sort(self._random.uniform(*ends, _BATCH))

    def _add_new(self, points: Observations, origin: str) -> None:
        if not np.isfinite(points.y).all():
            raise ValueError("A point needs a number for x and for y.")
        self.likelihood.check(points)
        self.history.commit(self.present.add(points, origin))

    def _place(self, x: float, y: float, size: float | None, is_height: bool) -> None:
        """A click gives a height on the plot, and a typed y the observation itself."""
        if self._inputs:
            raise ValueError("A point with several inputs cannot be placed. Use add_held_out.")
        points, value = self._new.at(np.array([x], float), size), np.array([y], float)
        if is_height:
            value = self.likelihood.nearest_possible(value, points.per_row)
        self._add_new(replace(points, y=value), "hand")

    def moved(self, point_id: int, x: float, height: float) -> HeldOut:
        point = self.present.added.take(self.present.added.positions == point_id)
        y = self.likelihood.nearest_possible(np.full(len(point), height), point.per_row)
        return self.present.move(point_id, x, float(y[0])) if len(y) else self.present

    def _whole_groups(self, chosen: Mask) -> Mask:
        return chosen if self._groups is None else np.isin(self._groups, self._groups[chosen])

    def _chosen(self, points: list[int], by_group: bool) -> Mask:
        chosen = np.isin(self._point, points)
        return self._whole_groups(chosen) if by_group else chosen

    def apply(self, action: Mapping[str, Any]) -> None:
        """A message from the browser; js/src/protocol.ts lists them."""
        present, commit = self.present, self.history.commit
        size, by_group = action.get("size"), action.get("by_group", self._has_split_by)
        match action:
            case {"type": "add" | "type" as how, "x": x, "y": y}:
                self._place(x, y, size, is_height=how == "add")
            case {"type": "move", "id": point, "x": x, "y": y}:
                moved = self.moved(point, x, y)
                self.likelihood.check(moved.added)
                commit(moved)
            case {"type": "toggle", "rows": rows}:
                if len(rows):
                    commit(present.toggle(self._chosen(rows, by_group)))
            case {"type": "remove", "rows": rows, "added": added}:
                left = present.mask & ~self._chosen(rows, by_group)
                if len(edited := present.with_mask(left).remove(added)) < len(present):
                    commit(edited)
            case {"type": "fraction", "fraction": fraction}:
                commit(present.with_mask(self._split(fraction, by_group)))
            case {"type": "simulate", "x": x}:
                self._add_new(self._new.simulate(np.array([x], float), size), "simulated")
            case {"type": "simulate", "beyond": beyond}:
                self._add_new(self._new.simulate(self._fresh_x(beyond), size), "simulated")
            case {"type": "absorb"}:
                self.absorb()
            case {"type": "clear"}:
                commit(present.cleared())
            case {"type": "undo"}:
                self.history.undo()
            case {"type": "redo"}:
                self.history.redo()
            case _:
                raise ValueError(f"The action {action.get('type')!r} is not known.")
