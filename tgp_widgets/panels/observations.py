"""Observations as layers of points."""

import numpy as np

from tgp_widgets._types import Floats
from tgp_widgets.data.observations import Observations
from tgp_widgets.panels.description import Layer

LABELS = {
    "training": "training data",
    "held-out": "held out",
    "simulated": "simulated",
    "hand": "placed by hand",
}


def point_layer(rows: Observations, role: str, ids: Floats | None = None) -> Layer:
    bars = rows.per_row.get("noise_sd")
    low, high = (np.empty(0),) * 2 if bars is None else (rows.y - bars, rows.y + bars)
    ids = np.empty(0) if ids is None else ids
    return Layer("points", role, LABELS[role], rows.x, rows.y, low, high, ids)
