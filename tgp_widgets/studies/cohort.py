"""`Cohort`: one fit for each group, held as its estimates."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._text import count, html_report, number, suggestion, text_report
from tgp_widgets._types import Indices
from tgp_widgets.engine.arguments import Arguments
from tgp_widgets.engine.preparation import prepare
from tgp_widgets.engine.result import Fit, assemble
from tgp_widgets.engine.tensors import recording

MEASURES = ("delta", "u_delta", "log_evidence")
_OTHERS = ("rows", "at_bound", "notes", "error")


@dataclass(frozen=True)
class Summary:
    """All that a worker sends back: a fit's matrices would make a large cohort heavy."""

    params: dict[str, float] = field(default_factory=dict)
    measures: dict[str, float] = field(default_factory=dict)
    values: dict[str, float] = field(default_factory=dict)  # the hyperparameters
    estimation_notes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    rows: int = 0
    at_bound: bool = False
    error: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """The result of `tgp.fit_groups`. `cohort[key]` is one group's `Fit`."""

    notes: tuple[str, ...]
    _arguments: Arguments
    _index: pd.Index
    _positions: Mapping[Hashable, Indices]
    _summaries: Mapping[Hashable, Summary]

    @cached_property
    def _table(self) -> pd.DataFrame:
        found = [self._summaries[key] for key in self._index]

        def part(records: list[dict[str, float]], *columns: str) -> pd.DataFrame:
            return pd.DataFrame(records, self._index, list(columns) or None, dtype=np.float64)

        params, values = part([s.params for s in found]), part([s.values for s in found])
        taken = {*MEASURES, *values.columns, *_OTHERS}
        params = params.rename(columns=lambda name: f"model.{name}" if name in taken else name)
        table = pd.concat([params, part([s.measures for s in found], *MEASURES), values], axis=1)
        return table.assign(
            rows=[s.rows for s in found],
            at_bound=[s.at_bound for s in found],
            notes=[" ".join(s.notes) for s in found],
            error=[s.error for s in found],
        )

    @property
    def table(self) -> pd.DataFrame:
        """A row for each group: the model's parameters, δ, u_δ, hyperparameters, notes, error."""
        return self._table.copy()

    def _arguments_of(self, key: Hashable) -> Arguments:
        if key not in self._positions:
            raise KeyError(f"There is no group {key!r}. {suggestion(key, self)}")
        return self._arguments.take(self._positions[key])

    def __getitem__(self, key: Hashable) -> Fit:
        arguments, summary = self._arguments_of(key), self._summaries[key]
        if summary.error:
            raise ValueError(f"Group {key!r} has no fit: {summary.error}")
        with recording():
            problem = prepare(arguments)
            pins = problem.read_pins(arguments)
            return assemble(arguments, problem, pins, summary.values, summary.estimation_notes)

    def __len__(self) -> int:
        return len(self._index)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._index)

    def __contains__(self, key: object) -> bool:
        return key in self._positions

    def plot(self, panel: str | None = None, *, ax: Any = None) -> Any:
        """A matplotlib figure of the panels, or of the one named. Given `ax`, it returns that."""
        from tgp_widgets.export.figures import plot_cohort

        return plot_cohort(self, panel, ax)

    def _report(self) -> tuple[str, list[tuple[str, str]], list[str]]:
        fitted = self._table[self._table["error"] == ""]
        rows = [("fitted", f"{len(fitted):,} of {len(self):,}")]
        for name, label in (("delta", "δ"), ("u_delta", "u_δ")) if len(fitted) else ():
            low, median, high = map(number, fitted[name].quantile([0, 0.5, 1]))
            rows.append((label, f"median {median}, from {low} to {high}"))
        rows.append(("model at a bound", f"{fitted['at_bound'].sum():,}"))
        title = (
            f"Cohort of {count(len(self), 'group')}, by {', '.join(map(str, self._index.names))}"
        )
        return title, rows, [f"Note: {note}" for note in self.notes]

    def __repr__(self) -> str:
        return text_report(*self._report())

    def _repr_html_(self) -> str:
        return html_report(*self._report())
