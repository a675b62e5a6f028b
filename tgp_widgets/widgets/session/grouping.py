"""What is held out together, and what a component's problems are called."""

from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._notes import Note, Notes
from tgp_widgets._text import count
from tgp_widgets._types import Indices, Mask
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.splits import read_groups
from tgp_widgets.engine.arguments.record import Arguments


def _problem_labels(arguments: Arguments, rows: Observations, split_by: Any) -> pd.Series:
    """For each site: its value in the first column that names the problems; or else a number."""
    first, site = rows.sites()
    table, component = arguments.data, rows.component
    if table is not None and component is not None:
        used = [
            *component.columns,
            *[arguments.y] * isinstance(arguments.y, str),
        ]
        others = [(n, v.iloc[rows.positions]) for n, v in table.items() if n not in used]
        is_split = isinstance(split_by, str)
        for name, values in sorted(others, key=lambda pair: not (is_split and pair[0] == split_by)):
            codes, distinct = pd.factorize(values)
            is_label = values.dtype.kind != "f" or not (values % 1).any()
            if is_label and len(distinct) == len(first) and (codes[first][site] == codes).all():
                return pd.Series(values.array[first], name=name)
    return pd.Series(np.argsort(np.argsort(first)) + 1, name="problem")


class Grouping:
    def __init__(self, arguments: Arguments, rows: Observations, split_by: Any) -> None:
        # What each point on the screen stands for: a row, or for a component a whole problem.
        self.point = rows.sites()[1] if rows.component else np.arange(len(rows))
        self.groups: Indices | None = self.point if rows.component else None
        self.name, self.is_given = "problem", split_by is not None
        if split_by is not None:
            self.groups = read_groups(arguments.data, split_by, rows, arguments.given_rows)
            self.name = f"{split_by} group" if isinstance(split_by, str) else "group"
        self.problems = _problem_labels(arguments, rows, split_by) if rows.component else None
        labels = () if self.problems is None else self.problems.items()
        self.names = tuple(f"{getattr(self.problems, 'name', '')} {label}" for _, label in labels)

    def whole(self, chosen: Mask) -> Mask:
        return chosen if self.groups is None else np.isin(self.groups, self.groups[chosen])

    def leak_notes(self, held_out: Mask) -> Notes:
        if self.groups is None or not held_out.any():
            return ()
        shared = len(np.intersect1d(self.groups[held_out], self.groups[~held_out]))
        note = (
            f"{count(shared, self.name)} {'has' if shared == 1 else 'have'} rows on both sides, so "
            f"the check is of repeats and not of new ones. Hold out whole {self.name}s for that."
        )
        return (Note("shared_groups", note),) if shared else ()
