"""Three inputs for the explorer's tests."""

import numpy as np
import pandas as pd


def plane(x):
    return x.sum(axis=1)


def ridge(size=160):
    """A plane with a wave along b, and no data where both a and b are large."""
    random = np.random.default_rng(0)
    # Off the round numbers at which the tests draw their boxes.
    x = (random.integers(0, 50, (size, 3)) + 0.5) / 50
    x = x[(x[:, 0] < 0.6) | (x[:, 1] < 0.6)]
    y = plane(x) + 0.6 * np.sin(2 * np.pi * x[:, 1]) + random.normal(0, 0.05, len(x))
    return pd.DataFrame(x, columns=["a", "b", "c"]).assign(y=y)
