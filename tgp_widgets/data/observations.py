"""Checked rows: what the engine is allowed to assume about its input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from tgp_widgets._notes import Notes
from tgp_widgets._text import labelled
from tgp_widgets._types import Floats, Indices, Mask
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.completion import Completion
from tgp_widgets.data.components import Combination
from tgp_widgets.data.per_row import CENSORED, FLAGS, SIZES, is_x_error, quantity_of
from tgp_widgets.data.spacing import Spacing
from tgp_widgets.data.ties import Correlation, Membership, Ties
from tgp_widgets.data.units import Unit, label_of

MAX_JOINT = 5_000  # points in one dense covariance matrix


@dataclass(frozen=True, eq=False)
class Observations:
    """Rows of finite float64 values, with their axis and units.

    `per_row` holds what else a likelihood needs, such as error bars. `ties` says which rows depend
    on each other, through groups or correlated errors, and is None if they are independent.
    """

    x: Floats  # (n,); or (n, d), for several inputs or for where a component reads f
    y: Floats
    covariates: Floats  # (n, a component's covariates)
    axis: Axis
    y_name: str
    positions: Indices  # among the rows that the user gave
    labels: pd.Index | None  # of those rows
    per_row: Mapping[str, Floats]
    notes: Notes
    units: Mapping[str, Unit | None]  # of y and of the per-row quantities
    ties: Ties | None = field(default=None, kw_only=True)
    # The same rows as the user gave them, if these were slid to their likeliest true x.
    before_sliding: Self | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def as_given(self) -> Self:
        """The rows with the user's own x, y and error bars."""
        return self if self.before_sliding is None else self.before_sliding

    @property
    def has_x_errors(self) -> bool:
        return any(map(is_x_error, self.per_row))

    @property
    def groups(self) -> Membership | None:
        """The group of each row, or None if the rows are not in groups."""
        return self.ties if isinstance(self.ties, Membership) else None

    @property
    def correlation(self) -> Correlation | None:
        """The correlation of the rows' errors, or None if they have no `noise_cov`."""
        return self.ties if isinstance(self.ties, Correlation) else None

    @property
    def component(self) -> Combination | None:
        return None

    @property
    def gives_log_odds(self) -> bool:
        """Whether a row combines f into the log-odds of its mean, and not the mean itself."""
        return False

    @property
    def own_parameters(self) -> Mapping[str, float]:
        """The parameters by which a row's mean follows from f, with their starting values."""
        return {}

    @cached_property
    def size(self) -> Floats:
        """Each row's trials or exposure, or else 1. The mean of y is size · f."""
        return next((self.per_row[n] for n in SIZES if n in self.per_row), np.ones(len(self)))

    @property
    def censored(self) -> Floats:
        """The side of y on which each true value lies: negative below, and 0 if measured."""
        return self.per_row.get(CENSORED, np.zeros(len(self)))

    @cached_property
    def is_censored(self) -> bool:
        """Whether any row is censored."""
        return CENSORED in self.per_row and bool(self.censored.any())

    def shortfall(self, rate: Floats) -> Floats:
        """Return the residuals, the observed rate less `rate`, shape (n,).

        A censored row's residual is zero where `rate` lies beyond its limit.
        """
        errors = self.rate - rate
        return np.where(errors * self.censored < 0, 0.0, errors) if self.is_censored else errors

    def measured_as(self, y: Floats) -> Self:
        """Return the same rows with these values of y, of which none is censored."""
        return replace(self, y=y, per_row={n: v for n, v in self.per_row.items() if n != CENSORED})

    @cached_property
    def rate(self) -> Floats:
        """y on the scale of its mean: a proportion for binomial counts."""
        return self.y / self.size if self.per_row else self.y

    @property
    def f_name(self) -> str:
        per = [name.removesuffix("s") for name in SIZES if name in self.per_row]
        return " per ".join([labelled(self.y_name, label_of(self.axis.y_unit)), *per])

    @cached_property
    def _medians(self) -> dict[str, float]:
        return {n: float(np.median(v)) for n, v in self.per_row.items() if n not in FLAGS}

    def typical(self) -> dict[str, float]:
        """Return the median of each per-row quantity but the flags, rounded if it must be whole."""
        medians = self.as_given._medians
        return {n: float(round(v)) if quantity_of(n).is_whole else v for n, v in medians.items()}

    def locate(self, row: int) -> str:
        """Return words that name a row in a message: by its label, or else by its x."""
        if self.labels is not None:
            return f" in row {self.labels[self.positions[row]]}"
        return self.position(row, " for the point at ")

    def position(self, row: int, preposition: str) -> str:
        """Return the row's x in words, after the preposition; or "" if it has no single x."""
        return preposition + self.axis.locate(self.as_given.x, row)

    @property
    def site_noun(self) -> str:
        return f"values of {self.axis.name}"

    def input_columns(self, names: Any) -> dict[Any, Any]:
        """Return x as the user's columns again, under the given name or list of names."""
        return dict(
            zip(
                names if isinstance(names, list) else [names],
                self.axis.columns(self.x),
                strict=True,
            )
        )

    @property
    def input_units(self) -> Sequence[Unit | None]:
        """The unit of each column of `input_columns`."""
        return self.axis.units

    @cached_property
    def _sites(self) -> tuple[Indices, Indices]:
        keys = self.x if self.is_plottable else np.column_stack([self.x, self.covariates])
        _, first, site = np.unique(
            keys, return_index=True, return_inverse=True, axis=0 if keys.ndim > 1 else None
        )
        return first, site.reshape(-1)

    def sites(self) -> tuple[Indices, Indices]:
        """Return the index of the first row at each site, and each row's site.

        A site is a distinct value of the inputs, which all the rows that have it share.
        """
        return self._sites

    @cached_property
    def _cells(self) -> tuple[Indices, Indices]:
        if self.ties is None:
            return self.sites()
        keys = self.sites()[1] * len(self) + self.ties.codes
        _, first, cell = np.unique(keys, return_index=True, return_inverse=True)
        return first, cell

    def cells(self) -> tuple[Indices, Indices]:
        """Return the index of the first row in each cell, and each row's cell.

        A cell is a set of replicates: the rows at one site and, with groups, in one group. With
        correlated errors each row is its own cell, and with independent rows the cells are the
        sites.
        """
        return self._cells

    @property
    def inputs(self) -> Floats:
        """Every place at which a row reads f, in the shape that the model takes."""
        return self.x

    def distinct_inputs(self) -> Floats:
        return self.x[self.sites()[0]]

    @cached_property
    def _without_carried(self) -> Self:
        x = self.axis.inputs.named_part(self.x).copy()
        before = None if self.before_sliding is None else self.before_sliding.named
        return replace(self, x=x, axis=self.axis.named, before_sliding=before)

    @property
    def named(self) -> Self:
        """The rows as the kernel sees them: without the columns that only the model reads."""
        return self._without_carried if self.axis.inputs.carried else self

    @cached_property
    def _completion(self) -> Completion:
        return Completion(self.distinct_inputs(), len(self.axis.named.parts))

    @property
    def copies(self) -> int:
        """How many points `completed` makes of each one."""
        return self._completion.copies if self.axis.inputs.carried else 1

    def completed(self, x: Floats, extrapolates: bool = False) -> Floats:
        """Return values of the named inputs as whole points, with `copies` in a row for each."""
        return self._completion(x, extrapolates) if self.axis.inputs.carried else x

    @cached_property
    def spacings(self) -> tuple[Spacing, ...]:
        """The spacing of the distinct values of each input."""
        x = self.distinct_inputs()
        return (Spacing(x),) if x.ndim == 1 else tuple(Spacing(np.unique(column)) for column in x.T)

    @property
    def is_plottable(self) -> bool:
        """Whether each row is a point in the plane of one x and y."""
        return self.x.ndim == 1

    @property
    def _conditions(self) -> list[Floats]:
        """The per-row quantities that do not depend on y, and any codes of `ties`."""
        conditions = [values for name, values in self.per_row.items() if name != CENSORED]
        return conditions + ([] if self.ties is None else [self.ties.codes.astype(np.float64)])

    def order(self) -> Indices:
        """Return indices that sort the rows into an order that does not depend on the user's."""
        first, site = self.sites()
        if len(first) == len(self):  # no two rows share a site, so they are sorted already
            return first.copy()
        sides = [self.censored] if self.is_censored else []
        return np.lexsort([*sides, self.y, *self._conditions, site])

    def order_without_y(self) -> Indices:
        """Return an order like that of `order`, for a statistic that must not see y.

        Rows that are otherwise equal keep the user's order.
        """
        return np.lexsort([*self._conditions, self.sites()[1]])

    def shuffled_order(self) -> Indices:
        """Return indices that sort the rows by site, and shuffle them within each.

        The order within a site follows neither y nor the user's order.
        """
        order = self.order()[np.random.default_rng(0).permutation(len(self))]
        return order[np.argsort(self.sites()[1][order], kind="stable")]

    def take(self, rows: Indices | Mask) -> Self:
        return replace(
            self,
            x=self.x[rows],
            y=self.y[rows],
            covariates=self.covariates[rows],
            positions=self.positions[rows],
            per_row={name: values[rows] for name, values in self.per_row.items()},
            ties=None if self.ties is None else self.ties.take(rows),
            before_sliding=None if self.before_sliding is None else self.before_sliding.take(rows),
        )

    def joined(self, other: Self) -> Self:
        per_row = {
            name: np.concatenate([r.per_row.get(name, np.zeros(len(r))) for r in (self, other)])
            for name in dict.fromkeys([*self.per_row, *(n for n in FLAGS if n in other.per_row)])
        }
        ties = None
        if (kind := other.ties if self.ties is None else self.ties) is not None:
            mine, theirs = (
                kind.untied(len(r)) if r.ties is None else r.ties for r in (self, other)
            )
            ties = mine.joined(theirs)
        return replace(
            self,
            ties=ties,
            x=np.concatenate([self.x, other.x]),
            y=np.append(self.y, other.y),
            covariates=np.concatenate([self.covariates, other.covariates]),
            positions=np.append(self.positions, other.positions),
            labels=None,
            per_row=per_row,
            notes=tuple(dict.fromkeys(self.notes + other.notes)),
        )


@dataclass(frozen=True, eq=False)
class ComponentObservations(Observations):
    """Rows that each read f at several x, and have covariates."""

    combination: Combination

    @property
    def component(self) -> Combination:
        return self.combination

    @property
    def gives_log_odds(self) -> bool:
        return self.combination.log_odds

    @property
    def own_parameters(self) -> Mapping[str, float]:
        return self.combination.parameters

    @property
    def f_name(self) -> str:
        return self.combination.f_name

    def position(self, row: int, preposition: str) -> str:
        return ""

    @property
    def site_noun(self) -> str:
        return "rows"

    def input_columns(self, names: Any) -> dict[Any, Any]:
        return dict(
            zip(self.combination.columns, np.hstack([self.x, self.covariates]).T, strict=True)
        )

    @property
    def input_units(self) -> Sequence[Unit | None]:
        combination = self.combination
        return [self.axis.units[0]] * len(combination.inputs) + [None] * len(combination.covariates)

    @property
    def inputs(self) -> Floats:
        return self.x.ravel()

    def distinct_inputs(self) -> Floats:
        return np.unique(self.x)
