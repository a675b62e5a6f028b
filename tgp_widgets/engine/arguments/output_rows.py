"""The rows of several outputs: read from the arguments, read later, and as a table again."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._notes import Note, Notes
from tgp_widgets._text import count, listing, suggestion
from tgp_widgets.data.alignment import aligned, unlabelled
from tgp_widgets.data.columns import (
    as_table,
    column,
    is_column_name,
    is_table,
    unit_of,
    with_units,
)
from tgp_widgets.data.headers import header_of
from tgp_widgets.data.inputs import is_unnamed
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.outputs import PLAIN, output_columns, output_meant, side_by_side
from tgp_widgets.data.per_row import CENSORED, X_SD
from tgp_widgets.data.reading import read_observations
from tgp_widgets.data.ties import Membership
from tgp_widgets.engine.arguments.outputs import OF_Y, blaming, by_output, each_output
from tgp_widgets.engine.arguments.reader import Reader, add_groups, column_names, trained_on
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.formulas.binding import check_formula, require_spare_rows
from tgp_widgets.formulas.declaration import declaration_of

Cells = Mapping[str, Observations]  # by output; their `positions` tell which share a row


@dataclass(frozen=True, eq=False)
class Dataset:
    """The checked rows of each output. A plain y is one output without a name."""

    each: Mapping[str, Arguments]  # by output, on one axis
    rows: Cells
    any: Observations  # the rows that have any output; of several, their y means nothing
    doubts: Mapping[str, Notes]  # that the check of each output's rows had

    @property
    def notes(self) -> Notes:
        """The notes on the table as a whole, where it has several outputs."""
        dropped = tuple(note for note in self.any.notes if note.code == "dropped_rows")
        return dropped + empty_cell_notes(self.rows)


def empty_cell_notes(cells: Cells) -> Notes:
    size = len(np.unique(np.concatenate([rows.positions for rows in cells.values()])))
    empty = [f"{size - len(rows):,} of {name}" for name, rows in cells.items() if len(rows) < size]
    if not empty:
        return ()
    text = f"Empty cells were left out, and the rest of their rows used: {listing(empty)}."
    return (Note("empty_cells", text),)


def _rows_with(arguments: Arguments, is_seen: Any) -> Observations:
    y = pd.Series(np.where(is_seen, 0.0, np.nan), name="every output")
    columns = arguments.data, arguments.x, y
    return read_observations(
        *columns, {}, None, arguments.x_scale, arguments.axis, arguments.groups, arguments.of_model
    )


def read_dataset(
    arguments: Arguments, check: Callable[[Observations], Notes] = lambda _: ()
) -> Dataset:
    """Return the rows of any number of outputs. `check` may refuse each output's."""
    arguments_of = by_output(arguments)
    rows = {}
    doubts = {}
    if len(arguments_of) > 1:
        everywhere = np.ones(arguments.given_rows, dtype=bool)
        _rows_with(replace(arguments, x_scale="linear"), everywhere)  # no output is to blame for x
    for name, output_arguments in arguments_of.items():
        with blaming(name):
            rows[name] = output_arguments.read_rows()
            doubts[name] = check(rows[name])
    if len(arguments_of) == 1:
        return Dataset(arguments_of, rows, rows[name], doubts)
    is_seen = np.zeros(arguments.given_rows, dtype=bool)
    for own_rows in rows.values():
        is_seen[own_rows.positions] = True
    together = _rows_with(arguments, is_seen)
    if together.axis.depends_on_rows:
        for name, output_arguments in arguments_of.items():
            arguments_of[name] = output_arguments.on_axis(
                replace(together.axis, y_unit=rows[name].units["y"])
            )
            rows[name] = arguments_of[name].read_rows()
    return Dataset(arguments_of, rows, together, doubts)


def check_model(arguments: Arguments, rows: Observations) -> None:
    """Refuse a formula whose names do not suit the table, and a level with too few rows."""
    if (declaration := declaration_of(arguments.model)) is None:
        return
    if declaration.roles.random and arguments.groups is None:
        raise ValueError(
            f"random lets {listing(list(declaration.roles.random))} differ between groups, so it "
            "needs groups=: the column that names each row's subject. For a few chosen levels, "
            "such as treatments, use by= instead."
        )
    headers = [] if arguments.data is None else list(map(str, arguments.data.columns))
    check_formula(declaration, rows.axis, headers)
    if arguments.axis is None:  # a fold may have a row fewer
        require_spare_rows(declaration, rows.axis, rows.x)


def _later_y(readers: Mapping[str, Reader], table: pd.DataFrame | None, y: Any) -> dict[str, Any]:
    """Return the y of later rows, by output, for the outputs that are there."""
    names = list(readers)
    if y is None:
        if table is None:
            raise TypeError("y is missing. Give a table, or y= with a column for each output.")
        wanted = {name: column_names(reader.arguments)["y"] for name, reader in readers.items()}
        present = {name: c for name, c in wanted.items() if header_of(table, c) is not None}
        if not present:
            raise ValueError(f"The table has none of the outputs' columns: {listing(names)}.")
        return present
    if isinstance(y, Mapping):
        named = {str(name): values for name, values in y.items()}
    elif is_table(y):
        named = {str(name): values for name, values in side_by_side(y, "y") or ()}
    elif (several := output_columns(table, y)) is not None:
        named = several
    else:
        header = y if is_column_name(y, table) else getattr(y, "name", None)
        named = {"y0" if header is None else str(header): y}
    named = {output_meant(name, names): values for name, values in named.items()}
    is_by_position = is_unnamed([name.replace("y", "x") for name in named])
    if len(named) == len(names) and (is_by_position or not named.keys() & set(names)):
        if is_by_position or is_unnamed([name.replace("y", "x") for name in names]):
            return dict(zip(names, named.values(), strict=True))
    elif is_by_position:
        raise ValueError(
            f"y has {count(len(named), 'column')}, but the fit has {count(len(names), 'output')}: "
            f"{listing(names)}. Give a column for each, or a dict by output."
        )
    for name in named:
        if name not in names:
            raise ValueError(f"y: there is no output {name!r}. {suggestion(name, names)}")
    return {name: named[name] for name in names if name in named}


def later_cells(
    readers: Mapping[str, Reader], data: Any, *, may_join: bool = False, **columns: Any
) -> dict[str, Observations]:
    """Return rows that arrive after training, for the outputs that have any.

    An argument of None is taken as in training.
    """
    if PLAIN in readers:
        read = readers[PLAIN].alike if may_join else readers[PLAIN].held_out
        return {PLAIN: read(data, **columns)}
    table = as_table(data)
    names = list(readers)
    columns = aligned(table, {"x": None, "y": None, **columns})
    y = _later_y(readers, table, columns.pop("y", None))
    x = columns.pop("x", None)
    shared = {name: columns.pop(name, None) for name in ("groups", "noise_cov", X_SD)}
    per_row = {name: each_output(name, value, names) for name, value in columns.items()}
    cells = {}
    for name, values in y.items():
        if column(table, values, "y").isna().all():
            continue
        quantities = {
            argument: by_position[names.index(name)] for argument, by_position in per_row.items()
        }
        read = readers[name].alike if may_join else readers[name].held_out
        with blaming(name):
            rows = read(table, x=x, y=values, **shared, **quantities)
        if len(rows):
            notes = tuple(note for note in rows.notes if note.code != "dropped_rows")
            cells[name] = replace(rows, notes=notes, y_name=name)
    return cells


def joined_cells(first: Cells, second: Cells) -> dict[str, Observations]:
    """Return both sets of cells together, with the second's rows after the first's."""
    after = 1 + max(int(rows.positions.max()) for rows in first.values())
    moved = {name: replace(rows, positions=rows.positions + after) for name, rows in second.items()}
    return {
        name: rows.joined(moved[name]) if name in moved else rows for name, rows in first.items()
    }


def _groups_by_row(cells: Cells) -> Membership | None:
    """Return the group of each row that has any of these cells, in the order of the rows."""
    memberships = [rows.groups for rows in cells.values() if rows.groups is not None]
    if not memberships:
        return None
    positions = np.concatenate([rows.positions for rows in cells.values()])
    return functools.reduce(Membership.joined, memberships).take(np.unique(positions, True)[1])


def outputs_trained_on(arguments: Arguments, cells: Cells) -> Arguments:
    """Return the arguments with other training rows, as a table with a column for each output."""
    if PLAIN in cells:
        return trained_on(arguments, cells[PLAIN])
    arguments_of = by_output(arguments)
    parts = dict[Any, list[pd.Series]]()
    per_row: dict[str, dict[str, Any]] = {name: {} for name in OF_Y}
    for output, output_arguments in arguments_of.items():
        rows = cells[output]
        trained = trained_on(output_arguments, replace(rows, ties=None))
        table = trained.data
        names = {trained.y: output}
        assert table is not None
        for quantity, by_name in per_row.items():
            value = getattr(trained, quantity)
            if isinstance(value, str) and value in table:
                # Limits written as text differ between outputs that share a column of flags.
                is_own = quantity == CENSORED or not is_column_name(
                    getattr(output_arguments, quantity), table
                )
                value = names.setdefault(value, f"{quantity}[{output}]" if is_own else value)
            by_name |= {} if value is None else {output: value}
        for name in table.columns:
            values = column(table, name, "y").set_axis(rows.positions)
            parts.setdefault(names.get(name, name), []).append(values)
    merged = {name: pd.concat(pieces) for name, pieces in parts.items()}
    whole = pd.DataFrame(
        {name: pieces[~pieces.index.duplicated()] for name, pieces in merged.items()}
    )
    whole = unlabelled(whole.sort_index().reset_index(drop=True))
    groups = _groups_by_row(cells)
    labels = None if groups is None else add_groups(whole, groups.with_names_for_all())
    units = [unit_of(parts[name][0]) if name in parts else None for name in whole.columns]
    data = with_units(whole, units)
    errors = next(iter(cells.values())).correlation  # which only a list of one output can have
    quantities: dict[str, Any] = {name: by_name or None for name, by_name in per_row.items()}
    return replace(
        arguments,
        data=data,
        x=trained.x,
        x_sd=trained.x_sd,
        y=list(arguments_of),
        groups=labels,
        noise_cov=errors,
        **quantities,
    )
