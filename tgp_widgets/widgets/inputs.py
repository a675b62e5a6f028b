"""Several inputs: the choice of slice and map, and the observations on them."""

from typing import Any

import numpy as np

from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.problem import Problem
from tgp_widgets.panels.inputs import InputView, input_point_layers
from tgp_widgets.widgets.held_out import HeldOut
from tgp_widgets.widgets.request import Points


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


def point_layers(problem: Problem, held_out: HeldOut, view: InputView | None) -> Points:
    if view is None:
        return {}
    found: dict[str, Any] = {}
    for side, parts in enumerate((held_out.split.drawn, held_out.drawn)):
        for part in parts:
            layers = input_point_layers(problem, part.rows, view, part.role, part.ids)
            for name, layer in layers.items():
                found.setdefault(name, ([], []))[side].append(part.labelled(layer))
    return found
