"""The cells of several outputs as one set of rows, so that they are held out as rows are."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from tgp_widgets._text import listing
from tgp_widgets._types import Floats, Indices, Mask
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.per_row import CENSORED, PER_ROW
from tgp_widgets.engine.arguments.output_rows import Cells, read_output_rows
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.arguments.tables import column_names


def _quantity(rows: Observations, name: str) -> Floats:
    """With a stand-in for an output that does not have it."""
    return rows.per_row.get(name, np.full(len(rows), float(name != CENSORED)))


@dataclass(frozen=True, eq=False)
class CellRows(Observations):
    """Each has its output's position as its covariate. Only `of` can be fitted or drawn."""

    patterns: Mapping[str, Observations]  # each output's rows, with none left
    in_common: tuple[str, ...]  # the per-row quantities of which outputs may share a column

    @classmethod
    def read(cls, arguments: Arguments) -> Self:
        read = read_output_rows(arguments)
        names = [column_names(own) for own in read.each.values()]
        named = {each: [str(own[each]) for own in names if each in own] for each in PER_ROW}
        nothing, kept = np.arange(0), dict[str, Any](labels=None, notes=())
        empty = replace(read.any.take(nothing), y_name=listing(list(read.rows)), **kept)
        cells = cls(
            **{name: getattr(empty, name) for name in Observations.__dataclass_fields__},
            patterns={name: replace(own.take(nothing), **kept) for name, own in read.rows.items()},
            in_common=tuple(
                n for n, own in named.items() if n == CENSORED or len({*own}) < len(own)
            ),
        )
        dropped = tuple(note for note in read.notes if note.code == "dropped_rows")
        return replace(cells.like(read.rows), notes=dropped)

    @property
    def outputs(self) -> list[str]:
        return list(self.patterns)

    @cached_property
    def output(self) -> Indices:
        return self.covariates[:, 0].astype(np.intp)

    def is_of(self, output: str) -> Mask:
        return np.asarray(self.output == self.outputs.index(output))

    def like(self, cells: Cells) -> Self:
        """Other cells of these outputs, one output after the other."""
        parts = [cells.get(name, pattern) for name, pattern in self.patterns.items()]
        given = [*parts, *self.patterns.values()]
        quantities = [name for name in PER_ROW if any(name in own.per_row for own in given)]
        return replace(
            self,
            x=np.concatenate([own.x for own in parts]),
            y=np.concatenate([own.y for own in parts]),
            covariates=np.repeat(np.arange(len(parts)), list(map(len, parts)))[:, None].astype(
                float
            ),
            positions=np.concatenate([own.positions for own in parts]),
            per_row={n: np.concatenate([_quantity(own, n) for own in parts]) for n in quantities},
            notes=tuple(dict.fromkeys(note for own in parts for note in own.notes)),
        )

    def of(self, output: str) -> Observations:
        own, pattern = self.take(self.is_of(output)), self.patterns[output]
        quantities = [*pattern.per_row, *[CENSORED] * own.is_censored]
        return replace(
            pattern,
            x=own.x,
            y=own.y,
            covariates=np.empty((len(own), 0)),
            positions=own.positions,
            per_row={name: _quantity(own, name) for name in quantities},
            notes=self.notes,
        )

    def in_rows(self, known: int = 0, apart: Any = ()) -> Self:
        """With positions that tell which cells share a row. The first `known` have theirs.

        The others share one where they can: at the same x, and alike in `apart`.
        """
        rest = self.take(np.arange(known, len(self)))
        columns = [*rest.x.reshape(len(rest), *self.x.shape[1:] or (1,)).T]
        columns += [rest.per_row[name] for name in self.in_common if name in rest.per_row]
        keys = pd.DataFrame(dict(enumerate([*columns, *([apart] if len(apart) else [])])))
        keys["repeat"] = keys.groupby([*keys.columns, rest.output]).cumcount()
        rows = keys.groupby(list(keys.columns), sort=False).ngroup().to_numpy()
        first = self.positions[:known].max(initial=-1) + 1
        return replace(self, positions=np.append(self.positions[:known], first + rows))

    def by_output(self) -> dict[str, Observations]:
        """Of those that have any cell."""
        return {name: own for name in self.patterns if len(own := self.of(name))}
