"""Array types shared by every layer."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def totals(group: Indices, values: Floats) -> Floats:
    """np.bincount, whose stubs take the result for integers."""
    return np.asarray(np.bincount(group, values), dtype=np.float64)
