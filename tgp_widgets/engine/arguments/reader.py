"""Read inputs and held-out rows that arrive after training, by the training rows' rules.

That includes their `groups` and `noise_cov`, and the way back from checked rows to a table under
the names that they had in training.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._types import Floats
from tgp_widgets.data.alignment import aligned, first_index, namesake, unlabelled
from tgp_widgets.data.censoring import as_signs, as_words
from tgp_widgets.data.columns import (
    as_series,
    as_table,
    column,
    is_column_name,
    is_table,
    lists_columns,
    numbers,
    require_equal_lengths,
    row_label,
    with_units,
)
from tgp_widgets.data.components import Component
from tgp_widgets.data.headers import column_behind, header_of
from tgp_widgets.data.inputs import input_columns, is_unnamed, read_columns
from tgp_widgets.data.model_columns import later_inputs, named_x
from tgp_widgets.data.observations import (
    MAX_JOINT,
    Observations,
)
from tgp_widgets.data.per_row import CENSORED, FLAGS, NOISE_SD, X_SD, is_x_error, quantity_of
from tgp_widgets.data.reading import per_row_column, read_observations, require_positive
from tgp_widgets.data.ties import (
    BOTH_ERRORS,
    Correlation,
    Membership,
    aligned_covariance,
    check_correlation,
    read_covariance,
)
from tgp_widgets.data.x_errors import as_keywords, with_each_input
from tgp_widgets.engine.arguments.likelihood_choice import check_rows
from tgp_widgets.engine.arguments.record import Arguments, is_array_or_column
from tgp_widgets.engine.model.likelihoods import Likelihood


def _is_made_from_its_column(values: Any, table: pd.DataFrame | None) -> bool:
    """Return whether a Series has a column's name but other values, as `table.failed == 0` has."""
    if (column := namesake(values, table)) is None:
        return False
    ours, theirs = (series.to_numpy(dtype=object, na_value="") for series in (values, column))
    return bool((ours != theirs).any())


def column_names(arguments: Arguments, *parts: Observations) -> dict[str, Any]:
    """Return each data argument's name in training; for a bare array, the argument's own.

    Several inputs give a list, which ends with any carried columns. The y of the `parts` may have
    brought limits or error bars along.
    """
    sources = {"x": arguments.x, "y": arguments.y, **arguments.per_row}
    for name, value in arguments.per_row.items():
        if not is_array_or_column(value) or _is_made_from_its_column(value, arguments.data):
            sources[name] = None
    names = {
        argument: value if is_column_name(value, arguments.data) else getattr(value, "name", None)
        for argument, value in sources.items()
    }
    if isinstance(arguments.x, pd.DataFrame) or lists_columns(arguments.data, arguments.x):
        inputs = list(arguments.x)
        names["x"] = inputs if len(inputs) > 1 else inputs[0]
    named = names["x"] if isinstance(names["x"], list) else [names["x"] or "x"]
    if carried := arguments.of_model.not_among(named):
        names["x"] = [*named, *carried]
    for name in (NOISE_SD, CENSORED):
        if any(name in rows.per_row for rows in parts):
            names.setdefault(name, None)
    return {argument: argument if name is None else name for argument, name in names.items()}


def columns_of(rows: Observations, names: Mapping[str, Any]) -> dict[Any, Any]:
    """Return checked rows as the user's columns again, given their `column_names`."""
    values: dict[str, Any] = {"y": rows.y, **rows.per_row}
    if CENSORED in names:
        values[CENSORED] = as_words(rows.censored)
    columns = rows.input_columns(names["x"]) | {
        names[name]: quantity for name, quantity in values.items()
    }
    labels = rows.ties.columns() if isinstance(rows.ties, Membership) else {}
    return columns | {name: quantity for name, quantity in labels.items() if name not in columns}


def table_of(arguments: Arguments, rows: Observations) -> pd.DataFrame:
    """Return the rows as a table, under the names that they had in training."""
    names = column_names(arguments, rows)
    inputs = rows.input_columns(names["x"])
    if any(names[name] in inputs for name in ("y", *rows.per_row)):
        raise ValueError("x has the name of another data argument. Rename one of the columns.")
    others = dict.fromkeys(["y", *rows.per_row, *names.keys() & {CENSORED}])
    units = [*rows.input_units, *map(rows.units.get, others)]
    table = pd.DataFrame(columns_of(rows, names))
    return with_units(table, units + [None] * (table.shape[1] - len(units)))


def trained_on(arguments: Arguments, rows: Observations) -> Arguments:
    """Return the same arguments with other training rows."""
    names = column_names(arguments, rows)
    if isinstance(arguments.x, Component):
        del names["x"]
    else:
        names["x"] = named_x(names["x"], rows.axis)
    for name, source in arguments.per_row.items():
        if name != CENSORED and isinstance(source, Real) and (rows.per_row[name] == source).all():
            names[name] = source
    table = unlabelled(table_of(arguments, replace(rows, ties=None)))
    if CENSORED in names:  # as signs, because these flags have been checked already
        table[names[CENSORED]] = as_signs(rows.censored)
    if isinstance(rows.ties, Membership):
        names["groups"] = add_groups(table, rows.ties.with_names_for_all())
    elif rows.ties is not None:
        names["noise_cov"] = rows.ties
    return replace(arguments, data=table, **as_keywords(names))


def add_groups(table: pd.DataFrame, groups: Membership) -> Any:
    """Put the labels in the table, and return the argument `groups` that names them there.

    A table that replaces this one then brings its own labels.
    """
    labels = pd.DataFrame(groups.columns()).astype("category")
    for name in labels.columns.difference(table.columns, sort=False):
        table[name] = labels[name]
    # A column that is also an input holds other labels once a point is added as a new group.
    is_alike = (Membership.of(table[labels.columns]).keys == groups.keys).all()
    if not (is_alike and all(isinstance(name, str) for name in labels.columns)):
        return unlabelled(labels)
    return list(labels.columns) if labels.shape[1] > 1 else labels.columns[0]


def _groups(table: pd.DataFrame | None, given: Any, known: Membership) -> Any:
    if given is not None:
        return given
    if table is None or any(header_of(table, name) is None for name in known.names):
        raise ValueError(
            f"groups is missing: the training rows are in groups, by {known.name}, so held-out "
            "rows need the same. Pass groups=, as a column name, an array or one label. A label "
            "that is new stands for a new group."
        )
    return pd.DataFrame({name: column(table, name, "groups") for name in known.names})


def _errors(
    matrix: Any, size: int, training: Observations, known: Correlation, given_rows: int
) -> tuple[Any, Correlation]:
    sd, correlation = read_covariance(matrix)
    if len(correlation) != given_rows + size:
        return sd, correlation
    places = training.positions
    earlier = numbers(as_series(sd[places], NOISE_SD), NOISE_SD, training.units.get(NOISE_SD))
    later = correlation.after(known, places, given_rows)
    if later is None or not np.allclose(earlier, training.per_row[NOISE_SD], rtol=1e-4, atol=0):
        raise ValueError(
            "noise_cov has a row for each training and each held-out row, but does not begin with "
            "the training rows' own matrix. Put those rows first, in their order."
        )
    return sd[given_rows:], later


def later_ties(
    table: pd.DataFrame | None, given: dict[str, Any], training: Observations, given_rows: int
) -> Any:
    """Return the later rows' group labels or error correlation, or None if they have neither.

    It takes `groups` and `noise_cov` out of `given`, and puts in the error bars of a matrix.
    """
    known = training.ties
    offered = {n: given.pop(n, None) for n in ("groups", "noise_cov")}
    for name, value in offered.items():
        if value is not None and (known is None or known.argument != name):
            raise ValueError(f"{name} has no meaning for a fit that had none. Leave it out.")
    if isinstance(known, Membership):
        return _groups(table, offered["groups"], known)
    if not isinstance(known, Correlation):
        return None
    if offered["noise_cov"] is None:
        if NOISE_SD not in given:
            raise ValueError(
                "noise_cov is missing: the training rows have one, so held-out rows need their "
                "own. Pass noise_cov=, or noise_sd= if their errors are independent."
            )
        return None
    size = len(column(table, given.get("y"), "y"))
    given[NOISE_SD], correlation = _errors(offered["noise_cov"], size, training, known, given_rows)
    return correlation


def require_one_kind_of_errors(columns: dict[str, Any]) -> None:
    if columns.get("noise_cov") is not None and columns.get(NOISE_SD) is not None:
        raise ValueError(BOTH_ERRORS)


def check_continuation(rows: Observations) -> None:
    """Refuse a joint covariance of training and later rows that is not positive definite.

    Each part of it may be so, though the whole is not.
    """
    if isinstance(rows.ties, Correlation) and rows.ties.follows:
        places = np.append(rows.ties.follows[1], rows.ties.index)
        check_correlation(Correlation.of(rows.ties.matrices[0]).take(places), places)


class MissingFlags(ValueError):
    """The error for later rows that have no censoring flags, where the training rows did."""


def _has_column(table: pd.DataFrame, name: Any) -> bool:
    return any(header_of(table, candidate) is not None for candidate in (name, column_behind(name)))


def _aligned(
    arguments: Arguments, table: pd.DataFrame | None, columns: dict[str, Any]
) -> dict[str, Any]:
    """Return the later rows' arguments in one order. A matrix may have the training rows too."""
    given = {"x": None, "y": None, **columns}
    matrix = given.pop("noise_cov", None)
    given = aligned(table, given)
    index = first_index(table, *given.values())
    if index is not None:
        matrix = aligned_covariance(matrix, index)
        if arguments.index is not None and matrix is not None:
            matrix = aligned_covariance(matrix, arguments.index.append(index))
    return given | {"noise_cov": matrix}


def _with_defaults(
    arguments: Arguments, table: pd.DataFrame | None, given: dict[str, Any]
) -> dict[str, Any]:
    """Return the arguments, with what was left out taken as in training.

    That is the same column, or the same single number.
    """
    supplied = {argument: value for argument, value in given.items() if value is not None}
    if table is not None:
        if isinstance(arguments.x, Component):
            supplied.setdefault("x", arguments.x)
        for argument, name in column_names(arguments).items():
            if isinstance(name, list) and argument not in supplied:
                supplied[argument] = [column(table, header, "x") for header in name]
            elif argument in ("x", "y") or _has_column(table, name):
                supplied.setdefault(argument, name)
    for argument, value in arguments.per_row.items():
        if not is_array_or_column(value) and argument not in FLAGS:
            supplied.setdefault(argument, value)
    return supplied


def _per_row(given: dict[str, Any], likelihood: Likelihood) -> dict[str, Any]:
    per_row = {name: value for name, value in given.items() if name not in ("x", "y")}
    for name in per_row:
        if name not in (likelihood.per_row, *FLAGS) and not is_x_error(name):
            raise ValueError(f"{name} has no meaning for a {likelihood.name} fit. Leave it out.")
    return per_row


def _dimensions(x: Any) -> int:
    """Return what np.ndim does, also for a list of quantities, which that refuses."""
    return 1 + _dimensions(x[0]) if isinstance(x, list | tuple) and x else int(np.ndim(x))


@dataclass(frozen=True, eq=False)
class Reader:
    arguments: Arguments
    training: Observations
    likelihood: Likelihood

    @property
    def _would_name_flags(self) -> bool:
        """Whether a later table's column "censored" holds flags.

        The package's own tables have a column of that name. One that the fit ignored stays ignored.
        """
        data = self.arguments.data
        return CENSORED in self.training.per_row or data is None or CENSORED not in data

    def held_out(self, data: Any, **columns: Any) -> Observations:
        """Return checked held-out rows.

        `columns` are x, y, per-row quantities, `groups` and `noise_cov`; None is taken as in
        training.
        """
        table = as_table(data)
        if columns.get(X_SD) is not None and not self.training.has_x_errors:
            raise ValueError("x_sd has no meaning for a fit that had none. Give it to the fit too.")
        inputs = [part.name for part in self.training.axis.named.parts]
        given = with_each_input(_aligned(self.arguments, table, columns), lambda: inputs)
        supplied = _with_defaults(self.arguments, table, given)
        if table is not None and CENSORED in table and self._would_name_flags:
            supplied.setdefault(CENSORED, CENSORED)
        require_one_kind_of_errors(columns)
        ties = later_ties(table, supplied, self.training, self.arguments.given_rows)
        per_row = _per_row(supplied, self.likelihood)
        x = supplied.get("x")
        if self.training.component and not isinstance(x, Component):
            raise TypeError("The fit has a component as x, so give a table with its columns.")
        rows = read_observations(table, x, supplied.get("y"), per_row, self.training, ties=ties)
        self._require_quantities(rows)
        check_continuation(rows)
        check_rows(self.likelihood, rows)
        return rows

    def _require_quantities(self, rows: Observations) -> None:
        """Refuse later rows that lack a quantity which the training rows have."""
        _per_row(dict(rows.per_row), self.likelihood)  # y may have brought error bars along
        for name in self.training.typical():
            if name not in rows.per_row:
                raise ValueError(
                    f"{name} is missing: the training rows have "
                    f"{quantity_of(name).noun}, so held-out rows need the same. "
                    f"Pass {name.partition('[')[0]}=, as a column name, an array or one number."
                )
        flags = self.arguments.censored
        had_flags = isinstance(flags, str) or (flags is not None and self.training.is_censored)
        if had_flags and CENSORED not in rows.per_row:
            source = f" in the column {column_behind(flags)!r}" if isinstance(flags, str) else ""
            raise MissingFlags(
                f"censored is missing: the training rows have flags{source}, so held-out rows "
                "need the same. Pass censored=, as a column name or an array, or censored=False "
                "if all of them were measured."
            )

    def inputs(self, x: Any, **columns: Any) -> tuple[Floats, dict[str, Floats], pd.Index]:
        """Return x, the per-row quantities and an index, from values of x or a table of them."""
        axis = self.training.axis
        if isinstance(x, pd.Series) and axis.inputs and set(axis.inputs) <= set(map(str, x.index)):
            x = x.to_frame().T.infer_objects()  # one point, by input
        columns = aligned(None, {"x": x, **columns})
        x = columns.pop("x")
        table = as_table(x, "x") if is_table(x) else None
        by_position = (
            is_unnamed(list(axis.inputs))
            if axis.inputs
            else column_names(self.arguments)["x"] == "x"
        )
        if table is None or (table.shape[1] == len(axis.parts) and by_position):
            # One point may come without its brackets.
            is_point = table is None and _dimensions(x) == int(bool(axis.named.inputs))
            table = None
            columns = {**columns, "x": [x] if is_point else x}
        elif self.training.component:
            raise TypeError(
                f"x must be the values of {self.training.axis.name} to give f at, not a table."
            )
        supplied = _with_defaults(self.arguments, table, columns)
        series = later_inputs(table, input_columns(table, supplied["x"]), axis)
        inputs = read_columns(series, axis)
        if len(missing := np.nonzero(np.isnan(inputs))[0]):
            raise ValueError(f"x is missing in {row_label(series[0], missing[0])}. Drop it.")
        if not len(inputs):
            raise ValueError("x is empty. Give at least one value.")
        per_row = {}
        for name, value in _per_row(supplied, self.likelihood).items():
            if name in FLAGS or is_x_error(name):  # they describe a row that was seen
                continue
            extra = per_row_column(table, value, name, len(inputs))
            require_equal_lengths({"x": len(inputs), name: len(extra)})
            per_row[name] = numbers(extra, name, self.training.units.get(name))
            require_positive(per_row[name], extra, name)
            if np.isnan(per_row[name]).any() or (
                quantity_of(name).is_whole and (per_row[name] % 1).any()
            ):
                kind = "a whole number" if quantity_of(name).is_whole else "a number"
                raise ValueError(f"{name} must be {kind} for every x. Correct it, or leave it out.")
        return inputs, per_row, series[0].index

    def group(self, label: Any, size: int) -> Membership | None:
        """Return `size` rows' membership of the training group `label`; None without a label."""
        if label is None:
            return None
        if not isinstance(self.training.ties, Membership):
            raise ValueError("group: this fit has no groups. Leave it out, or fit with groups=.")
        return self.training.ties.one(label, size)

    def joint_inputs(self, x: Any) -> Floats:
        inputs, _, _ = self.inputs(x)
        if len(inputs) > MAX_JOINT:
            raise ValueError(
                f"x has {len(inputs):,} values; the limit for a joint distribution is "
                f"{MAX_JOINT:,}. Use fewer."
            )
        return inputs

    def alike(self, data: Any, **columns: Any) -> Observations:
        """Return rows that may join the training ones later, so have nothing that those lack."""
        rows = self.held_out(data, **columns)
        if isinstance(rows.ties, Correlation) and rows.ties.follows:
            raise ValueError(
                "noise_cov must be the matrix of these rows alone: rows that may join the training "
                "ones later count as independent of them."
            )
        for name in set(rows.per_row) - {*self.training.per_row, *FLAGS}:
            raise ValueError(
                f"{name}: the training rows have no {quantity_of(name).noun}, so rows that may "
                "join them cannot either. Leave it out, or use the fit's validate."
            )
        return rows
