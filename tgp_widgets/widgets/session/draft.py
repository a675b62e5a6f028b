"""The start screen's choice so far: a table, and which of its columns play which part."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from tgp_widgets.data.columns import column, is_column_name
from tgp_widgets.data.files.cells import is_value, kinds_of
from tgp_widgets.data.headers import header_of
from tgp_widgets.data.per_row import PER_ROW, X_SD
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.formulas.declaration import declaration_of
from tgp_widgets.widgets.session.origin import EXAMPLES, Origin


@dataclass(frozen=True)
class Role:
    """A part that a column can play. Its key in ROLES is the argument of `tgp.fit`."""

    label: str
    help: str
    is_required: bool = False
    takes_labels: bool = False  # as well as numbers


_PER_ROW_HELP = {
    "noise_sd": "The standard deviation of each y, if you know it. Otherwise it is estimated.",
    "trials": "If y counts successes: how many tries each count is out of.",
    "exposure": "If y counts events: the time, area or population in which each was counted.",
    "x_sd": "If x was measured too, with an error: the standard deviation of each x.",
}
ROLES = {
    "x": Role("x", "What you set, or know: the input of your formula.", True, True),
    "y": Role("y", "What you measured: the quantity that your formula predicts.", True, True),
    "groups": Role(
        "Subjects",
        "If the same subject, animal or run was measured several times: the column that names it.",
        takes_labels=True,
    ),
    # Flags are left to the explorer's own menu, which words each way of reading them.
    **{
        name: Role(quantity.noun[0].upper() + quantity.noun[1:], _PER_ROW_HELP.get(name, ""))
        for name, quantity in PER_ROW.items()
        if not quantity.is_flag
    },
}

_JUDGED_ROWS = 200
# Words in a heading that tell what a column is. Of inputs, the earlier words are the surer.
_INPUT_WORDS = (
    "x",
    "dose dosis conc concentration konzentration substrate",
    "time t zeit temps age alter date datum year day days week hour hours minutes",
    "temp temperature distance wavelength frequency voltage pressure depth",
)
_OUTPUT_WORDS = "y response signal rate value outcome"
_OTHER_WORDS = (
    "sd se sem std stdev err error errors fehler sigma uncertainty dy dx yerr xerr "
    "id index no nr row unnamed subject patient participant animal run batch plate well sample "
    "replicate rep group trial trials tries total n exposure"
)


def _has_a_word(name: Hashable, words: str) -> bool:
    heading = re.sub(r"[(\[].*", "", str(name))  # a unit such as (N) or (days) is no such word
    return bool({*re.findall(r"[^\W\d_]+", heading.lower())} & {*words.split()})


def _holds_values(values: pd.Series) -> bool:
    """Return whether a column is mostly numbers or dates, though limits or slips may be text."""
    if values.dtype.kind in "fiubMm":
        return bool(values.notna().any())
    kinds = kinds_of(values.dropna().head(_JUDGED_ROWS).astype(str))
    return values.dtype != "category" and 2 * int(is_value(kinds).sum()) > len(kinds)


def _is_a_measure(name: Hashable, values: pd.Series) -> bool:
    """Return whether a column could be x or y, as an error bar, a label or a flag could not."""
    return values.nunique() > 2 and not _has_a_word(name, _OTHER_WORDS)


def _counts_the_rows(values: pd.Series) -> bool:
    return (
        values.dtype.kind in "iu"
        and values.iloc[0] in (0, 1)
        and bool((np.diff(values) == 1).all())
    )


def proposed(columns: Mapping[Hashable, pd.Series]) -> dict[str, Any]:
    """Return the likeliest x and y: by their headings, and else the first two that could be."""
    names = [name for name, values in columns.items() if _holds_values(values)]
    if len(measures := [name for name in names if _is_a_measure(name, columns[name])]) >= 2:
        names = measures
    by_words = (name for words in _INPUT_WORDS for name in names if _has_a_word(name, words))
    x = next(by_words, None)
    if x is None and len(names) > 2 and _counts_the_rows(columns[names[0]]):
        names = names[1:]
    if x is None:
        x = next((n for n in names if columns[n].dtype.kind in "Mm"), names[0] if names else None)
    others = [n for n in names if n != x and columns[n].dtype.kind not in "Mm"]
    later = [name for name in others if names.index(name) > names.index(x)]
    named = [name for name in others if _has_a_word(name, _OUTPUT_WORDS)]
    y = next(iter([*named, *later, *others, *(name for name in columns if name != x)]), None)
    return {"x": [] if x is None else [x], "y": y}


@dataclass(frozen=True, eq=False)
class Draft:
    """A table and its chosen columns. x is a list, and any other role has one column or none."""

    origin: Origin
    table: pd.DataFrame
    chosen: Mapping[str, Any]

    @classmethod
    def of(cls, origin: Origin, given: Arguments) -> Self:
        """Read a table and propose its columns, but for those that `given` names."""
        draft = cls(origin, origin.read(), {})
        if origin.kind == "example":
            draft = replace(draft, chosen=EXAMPLES[origin.name].columns)
        elif len(draft.table):
            draft = replace(draft, chosen=proposed(draft.columns))
        return draft.like(given)

    @cached_property
    def columns(self) -> dict[Hashable, pd.Series]:
        """The columns by name, after any named levels of the index."""
        table = self.table
        levels = [name for name in table.index.names if isinstance(name, str)]
        unique = table.columns[~table.columns.duplicated(keep=False)]
        names = [name for name in (*levels, *unique) if is_column_name(name, table)]
        return {name: column(table, name, "column") for name in names}

    def like(self, arguments: Arguments) -> Self:
        """Return the draft with each role that these arguments give to a column of its table."""
        chosen = dict(self.chosen)
        for role in ROLES:
            value = getattr(arguments, role)
            if role == X_SD and isinstance(value, Mapping) and [*value] == chosen.get("x", [])[:1]:
                (value,) = value.values()  # the menu is for the first input
            names = value if isinstance(value, list) else [value]
            is_named = all(is_column_name(name, self.table) for name in names)
            headers = [header_of(self.table, name) for name in names] if is_named else [None]
            if all(header in self.columns for header in headers) and (
                role == "x" or names[1:] == []
            ):
                chosen[role] = headers if role == "x" else headers[0]
        return replace(self, chosen=chosen)

    def options(self, role: str) -> list[Hashable]:
        """Return the columns that could play a role."""
        return [
            name
            for name, values in self.columns.items()
            if ROLES[role].takes_labels or values.dtype.kind in "fiu"
        ]

    def with_column(self, role: str, name: Hashable | None, place: int = 0) -> Self:
        """Return the draft with a column in a role, or with None for none. `place` counts inputs.

        A column has one role. x and y swap, if one takes the other's.
        """
        slots = {("x", index): each for index, each in enumerate(self.chosen.get("x", []))}
        slots |= {(other, 0): each for other, each in self.chosen.items() if other != "x"}
        before = slots.get((role, place))
        for slot, each in slots.items():
            if each == name:
                slots[slot] = before if {slot[0], role} <= {"x", "y"} else None
        slots[role, place] = name
        inputs = [each for slot, each in sorted(slots.items()) if slot[0] == "x"]
        chosen = {slot[0]: each for slot, each in slots.items()}
        return replace(self, chosen=chosen | {"x": [each for each in inputs if each is not None]})

    @property
    def named(self) -> dict[str, Any]:
        """The chosen columns, as arguments of `tgp.fit`. Raises ValueError without x and y."""
        inputs = self.chosen.get("x", [])
        if not inputs or self.chosen.get("y") is None:
            raise ValueError("Choose a column for x, and another for y.")
        named = {role: name for role, name in self.chosen.items() if name is not None}
        if X_SD in named and len(inputs) > 1:
            named[X_SD] = {inputs[0]: named[X_SD]}
        return named | {"x": inputs if len(inputs) > 1 else inputs[0]}

    def require_inputs_of(self, model: Any) -> None:
        """Refuse a typed formula that names a column which is no input, in the screen's words."""
        declaration = declaration_of(model)
        is_typed = declaration and declaration.function is None and not declaration.keywords
        if not (is_typed and declaration and declaration.expression):
            return
        known = {"x", *self.chosen.get("x", [])}
        for name in declaration.expression.names:
            if name in self.columns and name not in known:
                raise ValueError(
                    f"The column {name} is not an input. Choose it as x or as a further input; or, "
                    "if you mean a parameter, give that another name."
                )
