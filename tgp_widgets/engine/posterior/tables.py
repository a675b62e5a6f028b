"""A fit's results as DataFrames."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.per_row import NOISE_SD
from tgp_widgets.data.ties import Ties
from tgp_widgets.engine.numerics.tensors import array, tensor
from tgp_widgets.engine.posterior.marginals import LEVELS
from tgp_widgets.engine.posterior.mixture import Posterior
from tgp_widgets.engine.problem.domain import Region


def prediction_table(
    posterior: Posterior, x: Floats, per_row: Mapping[str, Floats], group: Ties | None = None
) -> pd.DataFrame:
    rows = None if group is None else posterior.problem.rows_at(x, group)
    at = posterior.marginals(x, rows)
    axis = posterior.problem.rows.axis
    (mean, variance), (lower, upper) = at.moments, at.band
    y_lower, y_upper = posterior.observation_band(at, per_row, group is not None)
    own_error = posterior.problem.own_error
    alone = posterior.of_discrepancy.marginals(x) if own_error and rows is None else at
    r_lower, r_upper = array(alone.r_at(tensor(special.ndtri(LEVELS))))
    columns: dict[str, Any] = {
        "model": at.model,
        "mean": mean,
        "sd": np.sqrt(variance),
        "lower": lower,
        "upper": upper,
        "y_lower": y_lower,
        "y_upper": y_upper,
        "discrepancy": alone.moments[0] - at.model,
        "discrepancy_lower": alone.band[0] - at.model,
        "discrepancy_upper": alone.band[1] - at.model,
        "r": array(alone.r_mean),
        "r_lower": r_lower,
        "r_upper": r_upper,
    }
    if own_error:
        columns["model_sd"] = own_error.sd(x)
    if posterior.problem.noise.varies:
        columns[NOISE_SD] = posterior.typical_settings(per_row, x)[NOISE_SD]
    names = [f"x.{name}" if name in columns else name for name in axis.inputs] or ["x"]
    return pd.DataFrame({**dict(zip(names, axis.columns(x), strict=True)), **columns})


def region_table(regions: Sequence[Region], axis: Axis) -> pd.DataFrame:
    def positions(field: str) -> dict[str, Any]:
        x = np.array([getattr(region, field) for region in regions])
        names = [f"{name}_{field}" for name in axis.inputs] or [field]
        return dict(zip(names, axis.columns(x), strict=True))

    columns = {name: [getattr(region, name) for region in regions] for name in ("sign", "size")}
    table = pd.DataFrame(positions("start") | positions("end") | columns | positions("peak"))
    return table.astype({"sign": int, "size": float})
