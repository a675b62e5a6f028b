"""Choose rows to hold out."""

from numbers import Real
from typing import Any

import numpy as np

from tgp_widgets._types import Mask
from tgp_widgets.data.columns import as_series
from tgp_widgets.data.observations import Observations


def random_split(rows: Observations, fraction: float, random: np.random.Generator) -> Mask:
    if not 0 <= fraction < 1:
        raise ValueError(f"held_out must be a fraction from 0 to below 1, not {fraction!r}.")
    size = max(round(fraction * len(rows)), 1) if fraction else 0
    # Sorting first makes the same rows come out however the table is ordered.
    chosen = np.lexsort([rows.y, rows.x])[random.permutation(len(rows))[:size]]
    return np.isin(np.arange(len(rows)), chosen)


def read_split(
    held_out: Any, rows: Observations, given_rows: int, random: np.random.Generator
) -> Mask:
    """A mask over the complete rows, from a fraction or from a mask over the user's rows."""
    if isinstance(held_out, Real) and not isinstance(held_out, bool):
        return random_split(rows, float(held_out), random)
    mask = as_series(held_out, "held_out")
    if mask.dtype.kind != "b" or np.ndim(held_out) == 0:
        raise TypeError(
            "held_out must be a fraction, a mask of True and False, or a table with the same "
            f"columns, not {type(held_out).__name__} of {mask.dtype}."
        )
    if len(mask) != given_rows:
        raise ValueError(
            f"held_out has {len(mask):,} entries, but there are {given_rows:,} rows. Give one "
            "for each row."
        )
    return np.asarray(mask.to_numpy(dtype=bool, na_value=False)[rows.positions])
