"""The arguments of `tgp.fit` as one value, which `Fit.replace` and the explorer vary."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from gpytorch.kernels import Kernel

from tgp_widgets._keywords import reject_unknown
from tgp_widgets._types import Mask
from tgp_widgets.data.columns import as_series, as_table, is_column_name
from tgp_widgets.data.observations import Observations, read_observations
from tgp_widgets.engine.transforms import Transform


def per_row_arguments(noise_sd: Any) -> dict[str, Any]:
    """A single number is a pinned hyperparameter; a column or an array is data."""
    is_data = isinstance(noise_sd, str | list | tuple) or np.ndim(noise_sd) > 0
    return {"noise_sd": noise_sd} if is_data else {}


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
    domain: Any = None
    seed: int = 0

    def updated(self, function: str, **changes: Any) -> Self:
        """Takes copies, so that what the user edits later cannot reach a result."""
        reject_unknown(function, changes, [field.name for field in fields(self)])
        for name, value in changes.items():
            if name == "data":
                changes[name] = as_table(value)
            elif hasattr(value, "detach"):
                changes[name] = value.detach().clone()
            elif name not in ("model", "transform"):
                changes[name] = copy.deepcopy(value)
        return replace(self, **changes)

    @property
    def per_row(self) -> dict[str, Any]:
        return per_row_arguments(self.noise_sd)

    def read_rows(self) -> Observations:
        return read_observations(self.data, self.x, self.y, self.per_row)

    def take(self, rows: Mask) -> Self:
        """The same arguments for some of the user's rows."""
        given = {"x": self.x, "y": self.y, **self.per_row}
        arrays = {
            name: as_series(value, name).iloc[np.flatnonzero(rows)]
            for name, value in given.items()
            if not is_column_name(value, self.data) and len(value) == len(rows)
        }
        used = self.data is not None and len(self.data) == len(rows)
        data = self.data[rows] if self.data is not None and used else self.data
        return replace(self, data=data, **arrays)  # type: ignore[arg-type]
