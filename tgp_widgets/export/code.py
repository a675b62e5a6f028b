"""Python that gives the explorer's present result with `tgp.fit`, for any number of outputs."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._text import number, printable
from tgp_widgets._types import Indices
from tgp_widgets.calibration.check import Calibration
from tgp_widgets.data.columns import is_column_name, lists_columns, unit_of
from tgp_widgets.data.components import Component
from tgp_widgets.data.inputs import reproducing_x_scale
from tgp_widgets.data.model_columns import named_x
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.outputs import PLAIN
from tgp_widgets.data.per_row import NOISE_SD, X_SD, is_x_error
from tgp_widgets.data.units import label_of
from tgp_widgets.data.x_errors import as_keywords
from tgp_widgets.engine.arguments.output_rows import Cells
from tgp_widgets.engine.arguments.outputs import OF_Y, by_output
from tgp_widgets.engine.arguments.reader import column_names
from tgp_widgets.engine.arguments.record import Arguments, is_array_or_column
from tgp_widgets.engine.curves.curve import function_of, reproducing_model
from tgp_widgets.engine.model.parameters import indexed
from tgp_widgets.engine.solution import AnySolution
from tgp_widgets.export.data_code import (
    Headers,
    covariance_code,
    declaration_lines,
    table_code,
    undeclared_levels,
)
from tgp_widgets.export.source import WIDTH, Source


@dataclass(frozen=True, eq=False)
class Division:
    """How the user's data were divided between training and the check."""

    arguments: Arguments  # for all the user's rows
    held_out: Cells  # each output's held-out points, including any that were added
    # The positions of the user's rows that are held out. It is None unless those are held out for
    # every output, and the fit trains on all the other rows and on nothing more.
    held_rows: Indices | None
    # What writes the call that gets the table, if it came from a file or from our data sets.
    reading: Callable[[Source], str] | None = None

    @property
    def has_added_points(self) -> bool:
        """Whether the check has any point besides those of `held_rows`."""
        positions = [points.positions for points in self.held_out.values()]
        rows = len(np.unique(np.concatenate(positions)) if len(positions) > 1 else positions[0])
        return self.held_rows is None or rows > len(self.held_rows)


def _as_argument(values: Mapping[str, Any]) -> Any:
    """Return each output's value as `tgp.fit` takes them: a dict, unless y is a plain column."""
    if PLAIN in values:
        return values[PLAIN]
    return {output: value for output, value in values.items() if value is not None}


def _data_arguments(arguments: Arguments) -> list[Any]:
    """Return the arguments that have a value for each row, with a list of columns taken apart."""
    by_row = []
    for output in by_output(arguments).values():
        quantities = output.per_row
        if output.noise_cov is not None:
            del quantities[NOISE_SD]  # those error bars come from the matrix
        by_row += [output.y, *filter(is_array_or_column, quantities.values())]
    for value in (arguments.x, arguments.groups):
        if value is not None and not isinstance(value, Component):
            by_row += value if lists_columns(arguments.data, value) else [value]
    return by_row


def _name_of_table(source: Source, division: Division, training: Observations) -> str | None:
    """Return the name of a table that still holds all the fit's data, or None.

    It is one in the notebook, or the one that the program is to read.
    """
    arguments = division.arguments
    data = arguments.data
    if data is None or division.held_rows is None:
        return None
    if not all(is_column_name(value, data) for value in _data_arguments(arguments)):
        return None
    is_complete = len(training) + len(division.held_rows) == arguments.given_rows
    if arguments.noise_cov is not None and not is_complete:
        return None  # the matrix in the code has only the complete rows
    if division.reading is not None:
        return source.fresh("table")

    def units(table: pd.DataFrame) -> list[str]:
        return [label_of(unit_of(values)) for _, values in table.items()]

    def is_same(other: Any) -> bool:
        is_equal = isinstance(other, pd.DataFrame) and other.equals(data)
        return is_equal and units(other) == units(data)

    return source.name_where(is_same)


def _without_clashes(headers: dict[str, Any]) -> dict[str, Any]:
    """Return the headers of one output's data arguments, with none used twice.

    Several inputs keep their names, since lengthscales and domains may be given by them.
    """
    inputs = headers["x"] if isinstance(headers["x"], list) else [headers["x"]]
    others = {argument: header for argument, header in headers.items() if argument != "x"}
    if len({*inputs, *others.values()}) == len(inputs) + len(others):
        return headers
    if len(inputs) == 1:
        return {argument: argument for argument in headers}
    longest = max(len(str(header)) for header in inputs)
    return headers | {a: a.ljust(longest + 1, "_") if a in inputs else a for a in others}


def _headers(arguments: Arguments, *tables: Cells) -> Headers:
    """Return the headers under which to write the data, so that they suit all of `tables`."""
    each_output = by_output(arguments)
    headers = {}
    for output, output_arguments in each_output.items():
        parts = [cells[output] for cells in tables if output in cells]
        names = column_names(output_arguments, *parts)
        if output == PLAIN:
            return {PLAIN: _without_clashes(names)}
        # A listed output is known by its column, and the outputs share no per-row quantity.
        names |= {quantity: indexed(quantity, output) for quantity in names.keys() & OF_Y}
        if not is_column_name(output_arguments.y, arguments.data):
            names["y"] = output
        while isinstance(names["x"], str) and names["x"] in each_output:
            names["x"] += "_"
        headers[output] = names
    return headers


def _x_errors(headers: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keyword x_sd that names these columns, or nothing if none has errors in x."""
    return as_keywords({key: header for key, header in headers.items() if is_x_error(key)})


def _reading(headers: Headers, arguments: Arguments, training: Observations) -> Arguments:
    """Return the arguments that read a table which was written out under these headers."""
    each_output = by_output(arguments)
    first = next(iter(headers.values()))
    changes: dict[str, Any] = {
        "x": arguments.x
        if isinstance(arguments.x, Component)
        else named_x(first["x"], training.axis),
        "y": first["y"] if PLAIN in headers else [names["y"] for names in headers.values()],
    }
    for quantity in OF_Y:
        if any(quantity in names for names in headers.values()):
            values = {
                output: names.get(quantity, getattr(each_output[output], quantity))
                for output, names in headers.items()
            }
            changes[quantity] = _as_argument(values)
    changes |= _x_errors(first)
    if training.groups is not None:
        labels = list(training.groups.names)
        changes["groups"] = labels if len(labels) > 1 else labels[0]
    return replace(arguments, **changes)


def _setting_lines(source: Source, arguments: Arguments) -> list[str]:
    """Return a line `name=value,` for each argument that differs from its default."""
    lines = []
    for name in replace(arguments, data=None).differing_from_default():
        value = getattr(arguments, name)
        if isinstance(value, Mapping) and not value:
            continue
        text = source.of(value)
        missing = f"...,  # your {name}, which has no name in the notebook: put it here"
        lines.append(f"{name}={missing if text is None else f'{text},'}".replace("\n", "\n    "))
    return lines


class _Program:
    """A program that is written from top to bottom: the data, the fit, and then the check."""

    def __init__(self, solution: AnySolution, division: Division) -> None:
        self._solution = solution
        self._division = division
        self._training = {name: output.rows for name, output in solution.outputs.items()}
        self._first = next(iter(self._training.values()))  # it has what the outputs share
        self._arguments = solution.arguments  # as they are to be written
        self._source = Source(function_of(self._arguments.model), self._arguments.envelope)
        self._table = _name_of_table(self._source, division, self._first)
        self._trained_headers: Headers = {
            name: column_names(output.arguments) for name, output in solution.outputs.items()
        }
        self._lines: list[str] = []
        # What the calls take besides, as source by keyword.
        self._fit_keywords: dict[str, str] = {}
        self._check_keywords: dict[str, str] = {}

    def _assign(self, variable: str, text: str) -> str:
        """Write an assignment, and return the variable's name, which spares the user's own."""
        name = self._source.fresh(variable)
        self._lines.append(f"{name} = {text}")
        return name

    def write_training_rows(self) -> None:
        source = self._source
        table = self._table
        held_rows = self._division.held_rows
        headers = _headers(self._division.arguments, self._training)
        if table is not None and self._division.reading is not None:
            self._lines.append(f"{table} = {self._division.reading(source)}")
        if table is None or held_rows is None:
            self._arguments = _reading(headers, self._arguments, self._first)
            self._trained_headers = headers
            text = table_code(source, self._training, headers)
        elif len(held_rows):
            numpy = source.module("numpy")
            mask = f"{numpy}.isin({numpy}.arange(len({table})), {source.of(held_rows)})"
            text = f"{table}[~{self._assign('is_held_out', mask)}]"
        else:
            text = table
        name = self._assign("training_rows", text)
        levels = undeclared_levels(self._solution.rows, next(iter(headers.values()))["x"])
        self._lines += declaration_lines(source, name, levels)

    def write_held_out_rows(self) -> None:
        source = self._source
        division = self._division
        if self._table is not None and not division.has_added_points:
            self._assign("held_out_rows", f"{self._table}[{source.fresh('is_held_out')}]")
            return
        headers = _headers(division.arguments, self._training, division.held_out)
        self._assign("held_out_rows", table_code(source, division.held_out, headers))
        # Unless it is told otherwise, `validate` looks for the columns that training had.
        for quantity in OF_Y:
            columns = {
                output: headers[output][quantity]
                for output in division.held_out
                if quantity in headers[output]
                and headers[output][quantity] != self._trained_headers[output].get(quantity)
            }
            if columns:
                self._check_keywords[quantity] = str(source.of(_as_argument(columns)))
        if columns := _x_errors(next(iter(headers.values()))):
            self._check_keywords[X_SD] = str(source.of(columns[X_SD]))

    def write_covariance(self) -> None:
        """Write the covariance of all the rows' errors, if they are correlated."""
        if self._first.correlation is None:
            return
        rows = self._first
        for points in self._division.held_out.values():
            rows = rows.joined(points)
        assert rows.correlation is not None
        name = self._source.fresh("noise_cov")
        self._lines += covariance_code(self._source, name, rows, rows.correlation)
        self._arguments = replace(self._arguments, noise_sd=None, noise_cov=None)
        size = len(self._first)
        self._fit_keywords["noise_cov"] = f"{name}[:{size}, :{size}]" if len(rows) > size else name
        self._check_keywords.pop(NOISE_SD, None)
        self._check_keywords["noise_cov"] = name

    def write_fit(self) -> None:
        source = self._source
        rows = self._solution.rows
        held_out = self._division.held_out.values()
        arguments = replace(
            self._arguments,
            x_scale=reproducing_x_scale(self._division.arguments.x_scale, rows, *held_out),
            model=reproducing_model(self._arguments.model, rows),
        )
        settings = [f"{source.fresh('training_rows')},", *_setting_lines(source, arguments)]
        settings += [f"{keyword}={text}," for keyword, text in self._fit_keywords.items()]
        outputs = self._solution.outputs.values()
        delta = ", ".join(number(output.delta) for output in outputs)
        u_delta = ", ".join(number(output.u_delta) for output in outputs)
        self._lines.append("")
        self._assign("fit", f"{source.module('tgp_widgets')}.fit(")
        self._lines += [f"    {line}" for line in settings]
        self._lines.append(f")  # δ {delta}, u_δ {u_delta}")

    def write_check(self, check: Calibration, basis: str) -> None:
        source = self._source
        keywords = self._check_keywords | {"basis": repr(basis)}
        arguments = [source.fresh("held_out_rows"), *(f"{k}={v}" for k, v in keywords.items())]
        result = f"χ² {number(check.chi2)} on {check.dof}, {check.status}"
        self._assign("check", f"{source.fresh('fit')}.validate({', '.join(arguments)})  # {result}")

    def text(self, caveats: Sequence[str]) -> str:
        """Return the imports, the lines that the user must complete, the rest, and the caveats."""
        source = self._source
        # Wrapping also removes any line break in a user's text.
        comments = [
            f"# {line}"
            for caveat in caveats
            for line in textwrap.wrap(printable(caveat), WIDTH - 2)
        ]
        lines = [*sorted(source.imports), "", *sorted(source.gaps), *self._lines, *comments, ""]
        return "\n".join(lines)


def code(
    solution: AnySolution,
    check: Calibration | None,
    division: Division,
    basis: str,
    caveats: Sequence[str],
) -> str:
    """Return a program that reproduces the fit, and its check if it has one."""
    program = _Program(solution, division)
    program.write_training_rows()
    if check is not None:
        program.write_held_out_rows()
    program.write_covariance()
    program.write_fit()
    if check is not None:
        program.write_check(check, basis)
    return program.text(caveats)
