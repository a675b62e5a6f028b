"""The columns that put rows into groups."""

from typing import Any

import pandas as pd

from tgp_widgets.data.columns import column, lists_columns, require_equal_lengths


def read_labels(table: pd.DataFrame | None, by: Any, argument: str, given: int) -> pd.DataFrame:
    """The column or columns that put rows into groups, indexed by position."""
    if isinstance(by, pd.DataFrame):
        table, by = by, list(by.columns)
    several = isinstance(by, list) and table is not None and len(by) != given
    columns = [
        column(table, value, argument)
        for value in (by if several or lists_columns(table, by) else [by])
    ]
    if not columns:
        raise ValueError(f"{argument} is empty. Name at least one column.")
    for labels in columns:
        require_equal_lengths({argument: len(labels), "y": given})
    return pd.DataFrame({"group" if s.name is None else s.name: s.array for s in columns})
