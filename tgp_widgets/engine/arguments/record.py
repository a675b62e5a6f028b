"""The arguments of `tgp.fit` as one value, which `Fit.replace` and the explorer vary."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from gpytorch.kernels import Kernel

from tgp_widgets._errors import reject_unknown
from tgp_widgets._refusals import refuse
from tgp_widgets._text import choice
from tgp_widgets._types import Indices
from tgp_widgets.data.alignment import aligned, first_index, is_labelled
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.columns import (
    as_series,
    as_table,
    column,
    holds_uncertain,
    lists_columns,
    renamed,
)
from tgp_widgets.data.components import Component
from tgp_widgets.data.inputs import as_input_table, input_columns
from tgp_widgets.data.model_columns import ModelColumns
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.outputs import output_columns, side_by_side
from tgp_widgets.data.per_row import NOISE_SD, PER_ROW
from tgp_widgets.data.reading import read_observations
from tgp_widgets.data.ties import BOTH_ERRORS, matrix_order, read_covariance, require_size
from tgp_widgets.data.x_errors import with_each_input
from tgp_widgets.engine.model.corrections import CORRECTIONS
from tgp_widgets.engine.model.group_kernel import states_covariance
from tgp_widgets.engine.model.parameters import stem_of
from tgp_widgets.engine.model.transforms import Transform
from tgp_widgets.formulas.declaration import columns_read_by, declaration_of

UNCOPIED = ("model", "transform", "envelope")
ROW_ARGUMENTS = ("x", "y", "groups", *PER_ROW)


def is_array_or_column(value: Any) -> bool:
    return isinstance(value, str | list | tuple) or np.ndim(value) > 0


def _says_varying(noise_sd: Any) -> bool:
    return isinstance(noise_sd, str) and noise_sd.strip().lower() == "varying"


@dataclass(frozen=True, eq=False)
class Arguments:
    data: pd.DataFrame | None = None
    x: Any = None
    y: Any = None
    model: Any = None
    transform: str | Transform | None = None
    limits: Any = None
    correction: str = "exact"
    kernel: str | Kernel = "rbf"
    kernel_params: Mapping[str, float | None] | None = None
    lengthscale: Any = None
    amplitude: Any = None
    noise_sd: Any = None
    likelihood: Any = None
    trials: Any = None
    exposure: Any = None
    censored: Any = None
    inverse_temperature: Any = None
    hyperparameters: str = "auto"
    inference: str = "auto"
    domain: Any = None
    seed: int = 0
    x_scale: Any = "linear"
    groups: Any = None
    noise_cov: Any = None  # kept as a `Correlation`, with the error bars in noise_sd
    envelope: Any = None
    coupling: Any = "estimate"
    x_sd: Any = None
    axis: Axis | None = None  # no argument: see `on_axis`

    def on_axis(self, axis: Axis) -> Self:
        """Return the arguments with a fixed axis, if that depends on the rows.

        A fit to some of the rows must place x as the rows that it is scored on do.
        """
        return replace(self, axis=axis) if axis.depends_on_rows else self

    def updated(self, function: str, **changes: Any) -> Self:
        """Return the arguments with these changes.

        It copies them, so that what the user edits later cannot reach a result.
        """
        reject_unknown(function, changes, ARGUMENTS)
        changes |= self._errors(changes)
        for name, value in changes.items():
            if name == "data":
                changes[name] = as_table(value)
            elif name == "x" and (inputs := as_input_table(value)) is not None:
                changes[name] = inputs
            elif name == "y" and holds_uncertain(value):
                changes[name] = copy.copy(value)  # a deep copy would lose their correlations
            elif hasattr(value, "detach"):
                changes[name] = value.detach().clone()
            elif name not in UNCOPIED:
                changes[name] = copy.deepcopy(value)
        if changes.keys() & {"data", "x", "y", "x_scale"} or (
            columns_read_by(changes.get("model", self.model)) != self.of_model
        ):
            changes["axis"] = None
        updated = replace(self, **changes)
        return updated._aligned() if changes.keys() & {"data", *ROW_ARGUMENTS} else updated

    def _aligned(self) -> Self:
        """Return these arguments with all their rows in one order."""
        by_name = {name: getattr(self, name) for name in ROW_ARGUMENTS}
        if self.noise_cov is None:
            return replace(self, **aligned(self.data, by_name))
        by_name["noise_cov"] = by_name.pop(NOISE_SD)  # the error bars have the matrix's labels
        moved = aligned(self.data, by_name)
        noise_sd = moved.pop("noise_cov")
        matrix = self.noise_cov
        if noise_sd is not self.noise_sd:
            matrix = matrix.take(matrix_order(self.noise_sd.index, noise_sd.index))
        return replace(self, **moved, noise_sd=noise_sd, noise_cov=matrix)

    def in_row_order(self, argument: str, value: Any) -> Any:
        """Return a further argument, such as held_out, with its rows in the order of these."""
        return aligned(self.data, {"x": self.x, "y": self.y, argument: value})[argument]

    @property
    def index(self) -> pd.Index | None:
        """The user's labels of the rows, if they have any."""
        return first_index(self.data, self.x, self.y)

    def _errors(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Return what the changes make of noise_cov, and of the error bars from its diagonal."""
        matrix = changes.get("noise_cov", self.noise_cov)
        had_one = self.noise_cov is not None
        noise_sd = changes.get(NOISE_SD, None if had_one else self.noise_sd)
        if matrix is None:
            return {NOISE_SD: noise_sd} if had_one else {}
        has_groups = changes.get("groups", self.groups) is not None
        refuse(noise_cov=True, groups=has_groups, varying=_says_varying(noise_sd))
        if noise_sd is not None:
            raise ValueError(BOTH_ERRORS)
        if matrix is self.noise_cov:
            return {NOISE_SD: self.noise_sd} if NOISE_SD in changes else {}
        noise_sd, correlation = read_covariance(matrix)
        if is_labelled(matrix):
            noise_sd = pd.Series(noise_sd, matrix.index)
        return {NOISE_SD: noise_sd, "noise_cov": correlation}

    @property
    def noise_varies(self) -> bool:
        if not _says_varying(self.noise_sd):
            return False
        if self.data is not None and self.noise_sd in self.data.columns:
            raise ValueError(
                f"noise_sd={self.noise_sd!r} is ambiguous, because a column has that name. "
                "Rename the column."
            )
        return True

    def shares_lengthscale(self, axis: Axis) -> bool:
        """Return whether there are several inputs, with one lengthscale between them."""
        lengthscale = self.lengthscale
        is_each = (
            lengthscale is None
            or isinstance(lengthscale, Mapping | list | tuple)
            or np.ndim(lengthscale)
        )
        return bool(axis.named.inputs) and not is_each

    @property
    def per_row(self) -> dict[str, Any]:
        """The quantities that were given for each row. A single noise_sd is a pin, and not data."""
        quantities = {name: getattr(self, name) for name in PER_ROW}
        if self.noise_varies or not is_array_or_column(self.noise_sd):
            del quantities[NOISE_SD]
        given = {name: value for name, value in quantities.items() if value is not None}
        return with_each_input(given, self._input_names)

    def _input_names(self) -> list[str]:
        refuse(x_errors=True, component=isinstance(self.x, Component))
        return ["x" if s.name is None else str(s.name) for s in input_columns(self.data, self.x)]

    @property
    def noise_pin(self) -> Any:
        """noise_sd, if it is one value for all the rows."""
        return None if is_array_or_column(self.noise_sd) else self.noise_sd

    def differing_from_default(self) -> list[str]:
        pairs = {name: (getattr(self, name), getattr(Arguments, name)) for name in ARGUMENTS}
        return [n for n, (a, b) in pairs.items() if not (type(a) is type(b) and a == b)]

    def require_no_coupling(self) -> None:
        if not (isinstance(self.coupling, str) and self.coupling == Arguments.coupling):
            raise ValueError("coupling is for several outputs, as y=[...] gives. Leave it out.")

    @property
    def states_group_covariance(self) -> bool:
        """Whether its pins give the groups' whole covariance, so that no other term is added."""
        declaration = declaration_of(self.model)
        if not isinstance(self.kernel_params, Mapping) or (
            declaration and declaration.roles.random
        ):
            return False
        pinned = {stem_of(str(n)): pin for n, pin in self.kernel_params.items() if pin is not None}
        return states_covariance(pinned)

    @property
    def of_model(self) -> ModelColumns:
        """The columns that the model reads through `by` and `covariates`."""
        return columns_read_by(self.model)

    def read_rows(self) -> Observations:
        self.require_no_coupling()
        ties = self.groups if self.noise_cov is None else self.noise_cov
        return read_observations(
            self.data,
            self.x,
            self.y,
            self.per_row,
            None,
            self.x_scale,
            self.axis,
            ties,
            self.of_model,
        )

    @property
    def given_rows(self) -> int:
        y = next(iter((output_columns(self.data, self.y) or {"": self.y}).values()))
        return len(column(self.data, y, "y"))

    def take(self, rows: Indices) -> Self:
        """Return the same arguments for some of the user's rows."""
        size = self.given_rows

        def taken(value: Any, name: str) -> Any:
            if isinstance(value, Mapping):  # by output, or by input
                return {output: taken(entry, name) for output, entry in value.items()}
            if not is_array_or_column(value) or isinstance(value, str):
                return value
            if lists_columns(self.data, value):
                return value
            if isinstance(value, pd.DataFrame):
                return value.iloc[rows] if len(value) == size else value
            if name != "x" and len(columns := side_by_side(value, name) or ()) > 1:
                return [renamed(entry, label).iloc[rows] for label, entry in columns]
            return as_series(value, name).iloc[rows] if len(value) == size else value

        arrays = {name: taken(getattr(self, name), name) for name in ROW_ARGUMENTS}
        if self.noise_cov is not None:
            require_size(self.noise_cov, size)
            arrays["noise_cov"] = self.noise_cov.take(rows)
        used = self.data is not None and len(self.data) == size
        data = self.data.iloc[rows] if self.data is not None and used else self.data
        return replace(self, data=data, **arrays)


ARGUMENTS = tuple(field.name for field in fields(Arguments) if field.name != "axis")


HYPERPARAMETERS = ("auto", "optimize", "average")
INFERENCE = ("auto", "exact", "mcmc")


def read_seed(seed: object) -> int:
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"seed must be a whole number, zero or more, not {seed!r}.")
    return int(seed)


def read_methods(arguments: Arguments) -> tuple[str, str]:
    """Return how the hyperparameters are treated, and the kind of inference."""
    treatment = choice("hyperparameters", arguments.hyperparameters, HYPERPARAMETERS)
    inference = choice("inference", arguments.inference, INFERENCE)
    if treatment == "average":
        requested = arguments.correction
        each = (
            list(requested.values()) if isinstance(requested, Mapping) else [requested]
        )  # by output
        corrections = [choice("correction", correction, CORRECTIONS) for correction in each]
        refuse(average=True, mcmc=inference == "mcmc", taylor="taylor" in corrections)
    return treatment, inference
