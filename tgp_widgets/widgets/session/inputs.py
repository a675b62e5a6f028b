"""Several inputs: the choice of slice and map."""

from typing import Any

import numpy as np

from tgp_widgets.data.observations import Observations
from tgp_widgets.panels.inputs import InputView


def describe_inputs(rows: Observations) -> list[dict[str, Any]]:
    """For the page's menus and sliders. Empty for one input."""
    return [
        {
            "name": name,
            "range": (float(values.min()), float(values.max())),
            "typical": float(np.quantile(values, 0.5, method="lower")),
            "whole": bool((values == np.rint(values)).all()),
        }
        for name, values in zip(rows.axis.inputs, rows.x.T, strict=False)
    ]


def read_view(sent: Any, inputs: int) -> InputView | None:
    """From the page or from a file."""
    match sent:
        case None:
            return None
        case {"along": int(along), "pair": [int(across), int(up)], "at": None | [*_] as at}:
            is_placed = at is None or (len(at) == inputs and np.isfinite(np.array(at, float)).all())
            if is_placed and across != up and {along, across, up} <= set(range(inputs)):
                return InputView(along, (across, up), at and tuple(map(float, at)))
    raise ValueError(f"The slice {sent!r} does not suit {inputs} inputs.")
