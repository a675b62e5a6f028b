"""Arguments with several outputs: ordinary ones for each, and the `coupling` between them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._refusals import refuse
from tgp_widgets._text import choice, count, listing, suggestion
from tgp_widgets._types import Floats
from tgp_widgets.data.columns import column, is_column_name, lists_columns
from tgp_widgets.data.components import Component
from tgp_widgets.data.outputs import PLAIN, output_columns, output_meant, side_by_side
from tgp_widgets.data.per_row import PER_ROW, X_SD
from tgp_widgets.engine.arguments.record import Arguments, is_array_or_column
from tgp_widgets.engine.model.group_kernel import role_of
from tgp_widgets.engine.model.parameters import indexed, split_name

OF_Y = tuple(name for name in PER_ROW if name != X_SD)
BY_OUTPUT = ("transform", "limits", "correction", "likelihood", "amplitude", *OF_Y)


def output_names(arguments: Arguments) -> tuple[str, ...]:
    """Return the outputs' names, which are none if y is one plain column."""
    return tuple(output_columns(arguments.data, arguments.y) or ())


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Add the output's name to the message of an error raised within, unless the name is empty."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if name and type(error) in (TypeError, ValueError):
            error.args = (f"For the output {name}: {error}",)
        raise


def _is_by_name(value: Any, names: Sequence[str]) -> bool:
    is_labelled = isinstance(value, pd.Series) and 0 < len(value) <= len(names)
    return isinstance(value, Mapping) or (is_labelled and set(map(str, value.index)) <= set(names))


def each_output(argument: str, value: Any, names: Sequence[str], default: Any = None) -> list[Any]:
    """Return an argument's value for each output, from one for all, a dict, or a column each."""
    if isinstance(value, pd.DataFrame) and value.shape[1] > 1:
        value = dict(side_by_side(value, argument) or ())
    if _is_by_name(value, names):
        entries = dict(value.dropna() if isinstance(value, pd.Series) else value)
        by_name = {output_meant(name, names): entry for name, entry in entries.items()}
        if len(by_name) < len(entries):
            raise ValueError(f"{argument} names one output twice. Give each once.")
        for name in by_name:
            if name not in names:
                raise ValueError(
                    f"{argument}: there is no output {name!r}. {suggestion(name, names)}"
                )
        return [by_name.get(name, default) for name in names]
    if argument in PER_ROW and len(columns := side_by_side(value, argument) or []) > 1:
        if len(columns) != len(names):
            raise ValueError(
                f"{argument} has {count(len(columns), 'column')}, for "
                f"{count(len(names), 'output')}. Give one for each, or a dict by output."
            )
        return [entry for _, entry in columns]
    is_list = isinstance(value, list | tuple | np.ndarray) and np.shape(value) == (len(names),)
    if is_list and argument != "limits" and len(names) > 1:
        raise ValueError(
            f"{argument} is a list. Give one value for all the outputs, or a dict by output: "
            f"{{{names[0]!r}: ..., {names[1]!r}: ...}}."
        )
    return [value] * len(names)


def is_an_outputs_own(name: str) -> bool:
    """Return whether each output has its own value of this entry of `kernel_params`."""
    return name.endswith(".amplitude") or role_of(name) == "group_size"


def each_kernel_params(given: Any, names: Sequence[str]) -> list[Any]:
    """Return each output's `kernel_params`.

    An output's own entry is given as "name[output]", as a dict, or as one value for all.
    """
    if not isinstance(given, Mapping):
        return [given] * len(names)
    pins_by_output: list[dict[Any, Any]] = [{} for _ in names]
    for name, value in given.items():
        stem, output = split_name(str(name))
        if not is_an_outputs_own(stem):
            values = [value] * len(names)
        else:
            name = stem
            values = each_output(stem, value if output is None else {output: value}, names)
        for pins, pin in zip(pins_by_output, values, strict=True):
            if pin is not None:
                pins[name] = pin
    return pins_by_output


def each_outputs_settings(arguments: Arguments, outputs: Iterable[str]) -> list[Arguments]:
    """Return the arguments with each output's own values in turn. y stays as it is."""
    if (names := list(outputs)) == [PLAIN]:
        return [arguments]
    values = {
        name: each_output(name, getattr(arguments, name), names, getattr(Arguments, name))
        for name in BY_OUTPUT
    }
    values["kernel_params"] = each_kernel_params(arguments.kernel_params, names)
    shared = replace(arguments, coupling=Arguments.coupling)
    return [
        replace(shared, **{name: by_position[index] for name, by_position in values.items()})
        for index in range(len(names))
    ]


def by_output(arguments: Arguments) -> dict[str, Arguments]:
    """Return ordinary arguments for each output. A plain y is one output without a name.

    Each keeps the whole model, of which it is to take one column.
    """
    if not (columns := output_columns(arguments.data, arguments.y)):
        return {PLAIN: arguments}
    refuse(
        outputs=len(columns) > 1,
        noise_cov=arguments.noise_cov is not None,
        x_errors=arguments.x_sd is not None,
        component=isinstance(arguments.x, Component),
    )
    for y in columns.values():
        column(arguments.data, y, "y")
    settings = each_outputs_settings(arguments, list(columns))
    return {
        name: replace(output_arguments, y=y)
        for (name, y), output_arguments in zip(columns.items(), settings, strict=True)
    }


def side_by_side_kernel_params(outputs: Mapping[str, Any]) -> dict[str, float]:
    """Return one dict for all the outputs, which undoes `each_kernel_params`."""
    return {
        indexed(name, output) if is_an_outputs_own(name) else name: value
        for output, pins in outputs.items()
        for name, value in (pins or {}).items()
    }


def side_by_side_arguments(base: Arguments, outputs: Mapping[str, Arguments]) -> Arguments:
    """Return arguments for all the outputs, which undoes `by_output`.

    y and the coupling are those of `base`.
    """
    if PLAIN in outputs:
        return outputs[PLAIN]

    def together(name: str) -> Any:
        values = {output: getattr(entry, name) for output, entry in outputs.items()}
        first, *others = values.values()
        is_plain = name == "limits" or isinstance(first, str) or not is_array_or_column(first)
        if is_plain and all(type(entry) is type(first) and entry == first for entry in others):
            return first
        return {output: value for output, value in values.items() if value is not None}

    return replace(
        next(iter(outputs.values())),
        y=base.y,
        coupling=base.coupling,
        axis=base.axis,
        kernel_params=side_by_side_kernel_params({n: a.kernel_params for n, a in outputs.items()}),
        **{name: together(name) for name in BY_OUTPUT},
    )


def is_all_in_table(arguments: Arguments) -> bool:
    """Return whether every value that a row has is in a column of the table."""
    data, x = arguments.data, arguments.x
    needed = list(x) if lists_columns(data, x) else [x]
    if (groups := arguments.groups) is not None:
        needed += list(groups) if lists_columns(data, groups) else [groups]
    for output_arguments in by_output(arguments).values():
        needed += [
            output_arguments.y,
            *filter(is_array_or_column, output_arguments.per_row.values()),
        ]
    return data is not None and all(is_column_name(value, data) for value in needed)


COUPLINGS = ("estimate", "independent")
_SLACK = 1e-8


def _matrix(given: Any, names: Sequence[str]) -> Floats:
    if isinstance(given, pd.DataFrame):
        labelled = given.rename(index=str, columns=str)
        if sorted(labelled.index) == sorted(labelled.columns) == sorted(names):
            given = labelled.loc[list(names), list(names)]
        elif not isinstance(given.columns, pd.RangeIndex):
            raise ValueError(f"coupling must have {listing(names)} as its rows and its columns.")
    size = len(names)
    try:
        matrix = np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape != (size, size):
        raise ValueError(
            f"coupling must be 'estimate', 'independent', or a correlation matrix of shape "
            f"{size, size}, for {listing(names)}."
        )
    if not np.isfinite(matrix).all() or np.abs(matrix - matrix.T).max() > _SLACK:
        raise ValueError("coupling must be finite and symmetric.")
    if np.abs(matrix.diagonal() - 1).max() > _SLACK:
        raise ValueError(
            "coupling must be a correlation matrix, with ones on its diagonal. Give the outputs' "
            "sizes as amplitude={...}."
        )
    if np.linalg.eigvalsh(matrix)[0] < -_SLACK * size:
        raise ValueError(
            "coupling is not positive semi-definite: no outputs can have those correlations."
        )
    return np.asarray((matrix + matrix.T) / 2)


def read_coupling(given: Any, names: Sequence[str], terms: int) -> list[Floats] | None:
    """Return a correlation matrix for each term of the kernel, or None to estimate them."""
    if given is None or isinstance(given, str):
        is_estimated = given is None or choice("coupling", given, COUPLINGS) == "estimate"
        return None if is_estimated and len(names) > 1 else [np.eye(len(names))] * terms
    is_each = isinstance(given, list | tuple | np.ndarray) and np.ndim(given[:1]) == 3
    if is_each and len(given) != terms:
        raise ValueError(
            f"coupling has {count(len(given), 'matrix', 'matrices')}, and the kernel has "
            f"{count(terms, 'term')}. Give one matrix, or one for each term."
        )
    return [_matrix(matrix, names) for matrix in (given if is_each else [given] * terms)]


def is_uncoupled(coupling: Sequence[Floats] | None) -> bool:
    """Return whether the coupling is pinned so that no two outputs are correlated."""
    return bool(coupling and not np.triu(coupling, 1).any())
