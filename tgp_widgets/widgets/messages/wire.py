"""Values as they travel to the browser. js/src/protocol.ts is the other side."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tgp_widgets.panels.description import Panel


def encode(value: Any) -> Any:
    """JSON, with arrays as binary float64."""
    if isinstance(value, np.ndarray):
        return value.astype("<f8").tobytes() or None
    if dataclasses.is_dataclass(value):
        return {f.name: encode(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    return [encode(item) for item in value] if isinstance(value, list | tuple) else value


def pack(panels: Sequence[Panel]) -> bytes:
    """One buffer, since each costs time at every hop: a count, that many float64, and JSON.

    In the JSON, an array is its start and end among those numbers.
    """
    arrays, end = [np.empty(0)], 0

    def plain(value: Any) -> Any:
        nonlocal end
        if not isinstance(value, np.ndarray):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        arrays.append(value)
        end += len(value)
        return end - len(value), end

    text = json.dumps(panels, default=plain, allow_nan=False)
    return np.concatenate([[end], *arrays]).astype("<f8").tobytes() + text.encode()
