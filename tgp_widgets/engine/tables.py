"""A fit's results as DataFrames."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis
from tgp_widgets.engine.marginals import LEVELS
from tgp_widgets.engine.posterior import Posterior
from tgp_widgets.engine.regions import Region
from tgp_widgets.engine.tensors import array, tensor


def prediction_table(
    posterior: Posterior, x: Floats, per_row: Mapping[str, Floats]
) -> pd.DataFrame:
    at, axis = posterior.marginals(x), posterior.problem.rows.axis
    (mean, variance), (lower, upper) = at.moments, at.band
    y_lower, y_upper = posterior.observation_band(at, per_row)
    r_lower, r_upper = array(at.r_at(tensor(special.ndtri(LEVELS))))
    columns: dict[str, Any] = {
        "model": at.model,
        "mean": mean,
        "sd": np.sqrt(variance),
        "lower": lower,
        "upper": upper,
        "y_lower": y_lower,
        "y_upper": y_upper,
        "discrepancy": mean - at.model,
        "discrepancy_lower": lower - at.model,
        "discrepancy_upper": upper - at.model,
        "r": array(at.r_mean),
        "r_lower": r_lower,
        "r_upper": r_upper,
    }
    if posterior.problem.noise_shape:
        columns["noise_sd"] = posterior.typical_settings(per_row, x)["noise_sd"]
    if not axis.inputs:
        return pd.DataFrame({"x": axis.to_user(x), **columns})
    names = [f"x.{name}" if name in columns else name for name in axis.inputs]
    return pd.DataFrame({**dict(zip(names, x.T, strict=True)), **columns})


def region_table(regions: Sequence[Region], axis: Axis) -> pd.DataFrame:
    def positions(field: str) -> dict[str, Any]:
        x = np.array([getattr(region, field) for region in regions]).reshape(-1, len(axis.parts))
        if not axis.inputs:
            return {field: axis.to_user(x[:, 0])}
        return {f"{name}_{field}": values for name, values in zip(axis.inputs, x.T, strict=True)}

    found = {name: [getattr(region, name) for region in regions] for name in ("sign", "size")}
    table = pd.DataFrame(positions("start") | positions("end") | found | positions("peak"))
    return table.astype({"sign": int, "size": float})
